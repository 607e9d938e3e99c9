//! What the scheduler is built on. Its loom model has a module of this name, with loom's types.

pub(super) use super::guest::{Guest, Kind, Patience, join};
pub(super) use crate::common::unwind::ignore;
pub(super) use std::sync::atomic::AtomicU8;
pub(super) use std::sync::{Mutex, MutexGuard};
pub(super) use std::thread::park_timeout;
