//! The border between the user's type and the engine, which does not know it.
//!
//! One fact makes it sound: **a pool's values all have the type that its hooks were made for.** [`HooksBuilder`] makes
//! hooks for one type, and [`Typed`] is whatever holds a node, together with the knowledge of that type.
//! [`TypedCore`] ties the two together for a `Pool`. It gives a type only to its own nodes, so all of its
//! methods are safe.
//!
//! The engine is `Send` and `Sync` whatever it holds, so the types here state those bounds, and their variance.
//! `tests/compile_fail.md` checks them.

mod core;
mod hooks;
mod shared;
mod value;

pub(crate) use self::core::TypedCore;
pub(crate) use hooks::HooksBuilder;
pub(crate) use shared::Shared;
pub(crate) use value::{Reader, Typed, Writer};
