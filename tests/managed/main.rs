//! `ManagedPool`, with a manager that fails, hangs and panics when it is told to.

#[path = "../common/mod.rs"]
mod common;

mod cancelling;
mod hanging;
mod operating;
mod outages;
mod random;
mod running;
mod runtime;
mod script;
mod taking;
mod timers;
mod upkeep;
