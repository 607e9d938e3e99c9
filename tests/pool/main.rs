//! `Pool`, promise by promise.

mod caps;
#[path = "../common/mod.rs"]
mod common;
mod expiry;
mod guards;
mod hooks;
mod reference;
mod threads;
mod waiting;
