//! Why a registry refused.

use std::error::Error;
use std::fmt::{self, Debug, Display, Formatter};

/// The error for a pool whose name or type a [`Registry`](crate::Registry) already has. It hands
/// the pool back.
///
/// ```
/// use magpool::{Pool, Registry};
///
/// let pools = Registry::new();
/// pools.insert("labels", Pool::<String>::default()).unwrap();
/// let error = pools.insert("labels", Pool::<Vec<u8>>::default()).unwrap_err();
/// assert_eq!(error.to_string(), "the registry already has a pool for \"labels\"");
/// let _mine_again: Pool<Vec<u8>> = error.into_inner();
/// ```
pub struct Duplicate<P> {
    pub(super) name: String,
    pub(super) pool: Box<P>,
}

impl<P> Duplicate<P> {
    /// Hands the pool back.
    pub fn into_inner(self) -> P {
        *self.pool
    }
}

impl<P> Debug for Duplicate<P> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Duplicate").field("name", &self.name).finish_non_exhaustive()
    }
}

impl<P> Display for Duplicate<P> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "the registry already has a pool for {:?}", self.name)
    }
}

impl<P> Error for Duplicate<P> {}

/// The error for a name that belongs to another type of pool than the one that you asked for.
///
/// ```
/// use magpool::{Pool, Registry};
///
/// let pools = Registry::new();
/// pools.get_or_insert_with("labels", Pool::<String>::default)?;
/// assert!(pools.get_or_insert_with("labels", Pool::<Vec<u8>>::default).is_err());
/// # Ok::<(), magpool::WrongType>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WrongType {
    pub(super) name: String,
    pub(super) found: &'static str,
    pub(super) wanted: &'static str,
}

impl Display for WrongType {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "the pool {:?} is a {}, not a {}", self.name, self.found, self.wanted)
    }
}

impl Error for WrongType {}
