//! The engine. It never names the user's type, and so is compiled once, in this crate.
//!
//! It passes each object as a [node](object::Node), which is a pointer to a header. What needs the type is in a
//! pool's small [table of functions](object::Hooks). Where a part has a type parameter, that stands for one of the
//! crate's own types, such as a node or a buffer.
//!
//! A take or a return that uses only its own thread's magazine is *warm*. These are the ways through:
//!
//! ```text
//! warm take, warm return   core::loan ─▶ cache::magazine
//! any other take           core::request ─▶ wait ─▶ Core::find ─▶ Cache::take       the depot, or a steal
//!                                                └▶ Core::claim                    a permit, or else the queue
//! any other return         core::loan ─▶ Core::store ─▶ a waiter, or Cache::put    more room, or a spill
//! ```

// From the bottom. Each imports only from those listed before it.

#[allow(unsafe_code)]
pub(crate) mod erased;
pub(crate) mod line;
#[allow(unsafe_code)]
pub(crate) mod pointer;
#[allow(unsafe_code)]
pub(crate) mod threads;

#[allow(unsafe_code)]
pub(crate) mod cache;
#[allow(unsafe_code)]
pub(crate) mod object;
pub(crate) mod wait;

#[allow(unsafe_code)]
pub(crate) mod slots;

#[allow(unsafe_code)]
pub(crate) mod core;
