//! A lock-free object pool with exact caps.
//!
//! A pool keeps objects that are costly to make, such as buffers, parsers and connections, and lends them out again
//! and again. You *take* an object, and get a guard that derefs to it. When the guard drops, the object *returns*.
//!
//! ```
//! // One function makes an object, and the other cleans it for reuse.
//! let pool = magpool::Pool::new(|| Vec::<u8>::with_capacity(4096), Vec::clear);
//!
//! let mut buffer = pool.take();
//! buffer.extend_from_slice(b"hello");
//! drop(buffer);
//!
//! assert!(pool.take().is_empty());
//! assert_eq!(pool.stats().created, 1); // both takes got the same buffer
//! ```
//!
//! # Where to start
//!
//! | You have | Use | Recipe |
//! |---|---|---|
//! | Interchangeable objects: parsers, scratch space, blocking connections | [`Pool`] | [A capped pool](guide::recipes#a-capped-pool) |
//! | Buffers of mixed sizes, or a budget in bytes | [`BufferPool`] | [Buffers](guide::recipes#buffers-and-bytes) |
//! | Connections that open asynchronously | [`ManagedPool`] | [PostgreSQL](guide::recipes#postgresql) |
//! | Objects of many kinds, found by key | [`KeyedPool`] | [Connections for each host](guide::recipes#connections-for-each-host) |
//! | Entities that refer to each other by id | [`EntityPool`] | [A frame loop](guide::recipes#a-frame-loop) |
//! | Jobs or messages that threads share by id | A `Pool` with [`Handle`]s | |
//! | Scratch objects that all die at the end of a frame | [`FramePool`] | [A frame loop](guide::recipes#a-frame-loop) |
//! | Shared, read-only data with dependencies | [`AssetCache`] | [Assets](guide::recipes#loading-and-reloading-assets) |
//! | Many pools to sweep, trim and watch | [`Registry`] | |
//!
//! The [`guide`] is the manual. It helps with [choosing](guide::choosing) a pool and its settings, and has the
//! [guarantees and limits](guide::guarantees), the [performance](guide::performance) figures, a
//! [glossary](guide::glossary), and help in [moving over](guide::migrating) from another pool.
//!
//! # How it works
//!
#![doc = include_str!("../docs/design.svg")]
//!
//! Each thread has a small stack of idle objects, called a *magazine*. Nearly every take and return is *warm*: it uses
//! only that, so threads do not slow each other down. A magazine that is full or empty trades a batch with the *depot*,
//! which all threads share.
//!
//! The magazines belong to the pool, and any thread can *steal* from them. So no object is ever stranded on a thread that
//! has gone quiet: caps are exact, and trims and expiry reach every object.
//!
//! If you set a time, such as `idle_timeout`, a background thread destroys the objects that expire. This one *upkeep
//! thread* serves all pools, and runs only while some object can expire.
//!
//! # Features
//!
//! [`Pool`], its handles, [`EntityPool`] and [`FramePool`] are always built. If you need only those, write
//! `default-features = false, features = ["membarrier"]`.
//!
//! | Feature | What it adds |
//! |---|---|
//! | `buffers`, `keyed`, `managed`, `assets`, `registry` (default) | [`BufferPool`], [`KeyedPool`], [`ManagedPool`], [`AssetCache`] and [`Registry`] |
//! | `membarrier` (default) | The fastest takes and returns, on Linux and Windows. In a sandbox, see [`avoid_membarrier`] |
//! | `rayon` | The `par` module, `Pool::par_for_each`, and parallel passes over an [`EntityPool`] |
//! | `serde` | Saving and loading an [`EntityPool`] |
//! | `bytes` | `BufMut` for a [`BufferPool`]'s buffers, and [`Reset`] for `BytesMut` |
//! | `tokio` | A [`ManagedPool`] spawns its own background task, and lets objects expire inside the runtime's context. It turns on `managed` |
//! | `bb8`, `deadpool` | `Bb8` and `Deadpool`, which let a `ManagedPool` use any driver for those pools. Both turn on `tokio` |
//! | `r2d2` | `Pool::r2d2_builder`, which does the same for r2d2's blocking drivers |
//! | `loom` | With `--cfg loom`, lets you [model-check your own code](guide::recipes#model-checking-with-loom) over a pool |
//!
// A link to a kind that is turned off leads to the table above.
#![cfg_attr(not(feature = "assets"), doc = "[`AssetCache`]: #features")]
#![cfg_attr(not(feature = "buffers"), doc = "[`BufferPool`]: #features")]
#![cfg_attr(not(feature = "keyed"), doc = "[`KeyedPool`]: #features")]
#![cfg_attr(not(feature = "managed"), doc = "[`ManagedPool`]: #features")]
#![cfg_attr(not(feature = "registry"), doc = "[`Registry`]: #features")]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(unsafe_code)]
// Parts of the lower layers serve only the optional kinds. The default build finds what none uses.
#![cfg_attr(
    not(all(
        feature = "assets",
        feature = "buffers",
        feature = "keyed",
        feature = "managed",
        feature = "registry"
    )),
    allow(dead_code, unused_imports)
)]

// The layers, from the bottom. Each imports only from those listed before it, which `.ci/layers` checks.

// std's types, or loom's.
mod sync;

// Errors, counts, and the handling of panics.
mod common;

// The background threads.
mod upkeep;

// Caches, waiters, nodes and handle tables, with no user's type in them.
mod engine;

// The border, which gives the engine's objects their type.
#[allow(unsafe_code)]
mod typed;

// `Pool` and its handles, which are thin layers over those two.
mod pool;

mod handle;

// Two more that are always built. A `FramePool` uses only the engine's table of threads, and an `EntityPool` nothing of it.
mod entity;
mod frame;

// The kinds of pool that are behind features.
mod optional;

#[cfg(doc)]
pub mod guide;

#[cfg(all(test, not(loom)))]
mod tests;

pub use common::error::{BuildError, Full, NoFactory, ResizeError, TakeError};
pub use common::reset::Reset;
pub use common::stats::Stats;
pub use entity::{EntityChunk, EntityId, EntityPool};
pub use frame::FramePool;
pub use handle::{Handle, HandleError, Ref, RefMut};
#[cfg(feature = "assets")]
pub use optional::asset::{
    Asset, AssetCache, AssetCacheBuilder, AssetRequest, Dependencies, InsertError, LoadError,
};
#[cfg(feature = "buffers")]
pub use optional::buffer::{Buffer, BufferPool, BufferPoolBuilder};
#[cfg(feature = "keyed")]
pub use optional::keyed::{KeyedEntry, KeyedPool, KeyedPoolBuilder, KeyedPooled, KeyedVacantEntry};
#[cfg(feature = "bb8")]
pub use optional::managed::Bb8;
#[cfg(feature = "deadpool")]
pub use optional::managed::Deadpool;
#[cfg(feature = "managed")]
pub use optional::managed::{Holder, Managed, ManagedPool, ManagedPoolBuilder, Manager};
#[cfg(feature = "rayon")]
pub use optional::par;
#[cfg(feature = "registry")]
pub use optional::registry::{Duplicate, Registrable, Registry, Sweeper, WrongType};
pub use pool::{Entry, OwnedPooled, Pool, PoolBuilder, Pooled, SharedPooled, VacantEntry};
#[cfg(all(loom, feature = "loom"))]
pub use sync::deny_heavy_fence;

/// Keeps pools from calling `membarrier(2)`, for a program that enters a sandbox.
///
/// On Linux, pools use that system call to make takes and returns faster. A seccomp filter that does not allow it may
/// kill the process. Turning off the feature `membarrier` also avoids the call, but any other crate in your build can
/// turn that on again.
///
/// Call this before you build the first pool or `Registry`. It gives false if it came too late. A plugin has its own
/// copy of this crate, so one that builds pools must call it too.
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
