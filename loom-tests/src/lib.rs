//! Loom models over magpool's real source. Run `cargo test` in this folder.
//!
//! Under loom a magazine has one slot and grows to two, a batch has two objects, and a countdown two returns. A
//! table of threads starts with two entries, and the depot's `ArrayQueue` holds one batch. A chunk has two cells,
//! and is used from a pool's fourth object on. A page of handles has two slots.

#[cfg(not(loom))]
compile_error!(
    "these models need `--cfg loom`: run cargo inside loom-tests/, with RUSTFLAGS unset"
);

#[cfg(all(test, not(feature = "models")))]
compile_error!("these models need the `models` feature, which puts magpool on loom's types");

#[cfg(test)]
mod assets;
#[cfg(test)]
mod buffers;
#[cfg(test)]
mod caps;
#[cfg(test)]
mod chunks;
#[cfg(test)]
mod closing;
#[cfg(test)]
mod handles;
#[cfg(test)]
mod harness;
#[cfg(test)]
mod idle_room;
#[cfg(test)]
mod keyed;
#[cfg(test)]
mod magazines;
#[cfg(test)]
mod managed;
#[cfg(test)]
mod manual;
#[cfg(test)]
mod moving;
#[cfg(all(test, feature = "membarrier"))]
mod sandbox;
#[cfg(test)]
mod scheduler;
#[cfg(test)]
mod sharing;
#[cfg(test)]
mod shrinking;
#[cfg(test)]
mod sizing;
#[cfg(test)]
mod threads;
#[cfg(test)]
mod upkeep;
#[cfg(test)]
mod users;
#[cfg(test)]
mod waiting;
