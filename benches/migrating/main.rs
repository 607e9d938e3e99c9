//! Runs the rows of `docs/migrating.md`, each with the other crate and with magpool.
//!
//! In every test `theirs` is the other crate's pool and `ours` is magpool's.

mod bb8;
mod deadpool_managed;
mod deadpool_unmanaged;
mod lockfree_object_pool;
mod object_pool;
mod opool;
mod poolshark;
mod r2d2;
mod server;
mod zeropool;
