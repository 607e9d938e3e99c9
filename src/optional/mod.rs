//! What the features add: five more kinds of pool, and passes on rayon. Nothing outside this folder imports from it.

#[cfg(feature = "assets")]
pub(crate) mod asset;
#[cfg(feature = "buffers")]
pub(crate) mod buffer;
#[cfg(feature = "keyed")]
pub(crate) mod keyed;
#[cfg(feature = "managed")]
pub(crate) mod managed;
#[cfg(feature = "rayon")]
pub mod par;

// It imports from the others.
#[cfg(feature = "registry")]
pub(crate) mod registry;
