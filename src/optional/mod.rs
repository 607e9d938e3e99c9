//! What each feature adds. Nothing outside this folder imports from it.

pub(crate) mod asset;
pub(crate) mod buffer;
#[allow(unsafe_code)]
pub(crate) mod keyed;
pub(crate) mod managed;

#[cfg(feature = "rayon")]
pub mod par;
pub(crate) mod registry;
