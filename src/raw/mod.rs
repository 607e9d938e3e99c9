//! The engine.

pub(crate) mod line;
#[allow(unsafe_code)]
pub(crate) mod threads;

pub(crate) mod cache;

pub(crate) mod object;
pub(crate) mod wait;
