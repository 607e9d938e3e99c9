//! An object's life: its memory, the user's hooks, and the books that are kept on it.
//!
//! An object begins as a [`Permit`], which its pool gives out within `max_size`. The permit and the
//! value then go into a [`Node`], which never moves: caches and guards pass only its address. When the
//! node ends, the value is destroyed first and the permit dropped last, so the cap also counts objects
//! that are being made or destroyed.
//!
//! Nothing here knows the value's type. Whatever must, such as a reset or a drop, is a function in the
//! pool's [`Hooks`].

pub(crate) mod cell;
mod chunks;
mod hooks;
mod lifetime;
mod node;
mod share;

pub(crate) use hooks::{Check, Checks, Destructor, Hooks, Rejected};
pub(crate) use lifetime::Lifetimes;
pub(crate) use node::{Change, Claim, Node, Objects, Origin, Permit};
pub(crate) use share::Share;
