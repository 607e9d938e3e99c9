//! A fast, model-checked object pool.
//!
//! Each thread takes from and returns to a small stack of its own, a *magazine*, in front of a
//! global *depot*. The pool owns the magazines and any thread can steal from them, so caps, trims
//! and expiry reach every object.
//!
//! ```
//! use magpool::Pool;
//! use std::sync::Arc;
//!
//! let pool = Arc::new(Pool::builder(|| Vec::<u8>::with_capacity(4096), Vec::clear).max_size(2).build());
//! let workers: Vec<_> = (0..8)
//!     .map(|n| {
//!         let pool = Arc::clone(&pool);
//!         std::thread::spawn(move || pool.take().push(n))
//!     })
//!     .collect();
//! workers.into_iter().for_each(|worker| worker.join().unwrap());
//! assert!(pool.stats().created <= 2);
//! ```
//!
//! | You have | Use |
//! |---|---|
//! | Interchangeable objects: parsers, scratch space, blocking connections | [`Pool`] |
//! | Buffers of mixed sizes, under a budget in bytes | [`BufferPool`] |
//! | Connections that are opened and checked asynchronously | [`ManagedPool`] |
//! | Code that stores ids rather than guards | [`Handle`] |
//! | Scratch objects that all die at the end of a frame | [`FramePool`] |
//! | Objects of many kinds, found by key | [`KeyedPool`] |
//! | Shared, read-only data with dependencies | [`AssetCache`] |
//! | Many pools to sweep, trim and watch | [`Registry`] |
//!
//! Settings that name a time, such as `idle_timeout`, act by themselves. One *upkeep thread* does that for the
//! whole process, and runs only while some object can expire. A pool that you [sweep](Pool::sweep) yourself is
//! left to you.
//!
//! # Features
//!
//! - `membarrier` (default): on Linux and Windows, lets a thread use its magazine with no atomic
//!   read-modify-write. If a sandbox kills the process for calling `membarrier(2)`, turn it off or call
//!   [`avoid_membarrier`].
//! - `rayon`: the `par` module, `Pool::par_for_each` and `LiveMut::par_retain`.
//! - `bytes`: `BufMut` for [`Buffer`], and [`Reset`] for `BytesMut`.
//! - `tokio`: a [`ManagedPool`] spawns its own [`run`](ManagedPool::run), which keeps `min_idle`.
//! - `bb8`, `deadpool`: `Bb8` and `Deadpool`, which make a [`Manager`] of any driver for those pools. Both turn
//!   on `tokio`.
//! - `r2d2`: `Pool::r2d2_builder`, which does the like for blocking drivers.
//! - `loom`: together with `--cfg loom`, runs the crate on loom's types, so that you can
//!   model-check your own code over it. Either switch alone changes nothing.
//!
//! The package's `docs` folder has recipes, the guarantees and their limits, and the design.

#![deny(unsafe_code)]

// The layers, from the bottom. Each imports only from those listed before it, but that a pool's core
// holds the table of its handles.

mod steps;
mod sync;

mod error;
mod forward;
mod line;
mod reset;
mod stats;
mod unwind;

mod upkeep;

#[allow(unsafe_code)]
mod threads;

mod cache;

mod object;
mod wait;

mod pool;

mod asset;
mod buffer;
mod frame;
mod handle;
mod keyed;
mod managed;

#[cfg(feature = "rayon")]
pub mod par;
mod registry;

pub use asset::{
    Asset, AssetCache, AssetCacheBuilder, AssetRequest, Dependencies, InsertError, LoadError,
};
pub use buffer::{Buffer, BufferPool, BufferPoolBuilder};
pub use error::{BuildError, Full, NoFactory, ResizeError, TakeError};
pub use frame::FramePool;
pub use handle::{Handle, HandleError, LiveMut, LivePart, Ref, RefMut};
pub use keyed::{KeyedEntry, KeyedPool, KeyedPoolBuilder, KeyedPooled, KeyedVacantEntry};
#[cfg(feature = "bb8")]
pub use managed::Bb8;
#[cfg(feature = "deadpool")]
pub use managed::Deadpool;
pub use managed::{Holder, Managed, ManagedPool, ManagedPoolBuilder, Manager};
pub use pool::{Entry, OwnedPooled, Pool, PoolBuilder, Pooled, VacantEntry};
pub use registry::{Duplicate, Registrable, Registry, Sweeper, WrongType};
pub use reset::Reset;
pub use stats::Stats;
#[cfg(all(loom, feature = "loom"))]
pub use sync::deny_heavy_fence;

/// Keeps pools from ever calling `membarrier(2)`, as turning off the feature of that name would. It
/// is for a program whose sandbox forbids the call, when some other crate may turn the feature on.
/// Pools survive a sandbox that only refuses the call, but not one that kills the caller.
///
/// Call it before the first pool or [`Registry`] is built. It says whether it came in time, which it
/// always does where the call is not used. A pool keeps to the choice of the copy of the crate that
/// built it, so a plugin that builds pools of its own must call this too.
///
/// ```
/// assert!(magpool::avoid_membarrier());
/// let pool = magpool::Pool::<String>::default();
/// assert!(pool.take().is_empty());
/// ```
#[must_use = "if it came too late, pools still make the call"]
pub fn avoid_membarrier() -> bool {
    sync::HeavyFence::avoid()
}

/// Runs the code in the manual, and the programs that must not compile, as doctests.
#[cfg(all(doctest, feature = "rayon"))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/recipes.md")]
    struct Recipes;
    #[doc = include_str!("../tests/compile_fail.md")]
    struct CompileFail;
}
