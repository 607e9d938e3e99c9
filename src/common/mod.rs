//! The small things that every layer uses: errors, counts, and the handling of panics.

pub(crate) mod error;
pub(crate) mod forward;
pub(crate) mod reset;
pub(crate) mod stats;
pub(crate) mod steps;
pub(crate) mod unwind;
