//! `Pool`, promise by promise.

mod caps;
#[path = "../common/mod.rs"]
mod common;
mod expiry;
mod guards;
mod hooks;
mod large;
mod lifetime;
mod manual;
mod overtaking;
mod reference;
mod reset;
mod sharing;
mod shutdown;
mod sizing;
mod storage;
mod threads;
mod waiting;
