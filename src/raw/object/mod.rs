//! An object's life: its memory, the user's hooks, and the books that are kept on it.
//!
//! An object begins as a *permit*, which the [`Ledger`] gives out within `max_size`. The permit and the
//! value then go into a [`Node`], which never moves: caches and guards pass only its address. When the
//! node ends, the value is destroyed first and the permit dropped last, so the cap also counts objects
//! that are being made or destroyed.

#[allow(unsafe_code)]
mod chunks;
#[allow(unsafe_code)]
mod hooks;
mod ledger;
mod lifetime;
#[allow(unsafe_code)]
mod node;

pub(crate) use hooks::{Action, Hooks, HooksBuilder, Rejected};
pub(crate) use ledger::Ledger;
pub(crate) use lifetime::Lifetimes;
pub(crate) use node::{Node, Objects, Origin, Permit};
