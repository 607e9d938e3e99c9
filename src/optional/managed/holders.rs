//! Who holds a managed pool's objects.

use crate::sync::Mutex;
use crate::upkeep::Moment;
use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

/// Says where a guard was taken, and how long ago.
/// [`ManagedPool::holders`](crate::ManagedPool::holders) lists these, so that you can find the code
/// that keeps connections too long.
///
/// It prints as `src/orders.rs:41:27, for 93.2s`.
///
/// ```
#[doc = include_str!("example.md")]
/// let pool = ManagedPool::builder(Sessions).track_holders().build();
/// let _forgotten = pool.take().await?;
/// for holder in pool.holders() {
///     println!("held at {holder}");
/// }
/// assert_eq!(pool.holders().len(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// Where `take` or `take_until` was called.
    pub location: &'static Location<'static>,
    /// How long ago it got its object.
    pub held_for: Duration,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, for {:.1?}", self.location, self.held_for)
    }
}

/// By a number that rises with each take.
type List = BTreeMap<u64, (&'static Location<'static>, Moment)>;

#[derive(Clone)]
pub(super) struct Holders(Arc<Mutex<List>>);

impl Holders {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(List::new())))
    }

    #[cold]
    pub(super) fn add(&self, location: &'static Location<'static>) -> Entry {
        let mut list = self.0.lock();
        let number = list.last_key_value().map_or(0, |(last, _)| last + 1);
        list.insert(number, (location, Moment::now()));
        Entry(self.clone(), number)
    }

    pub(super) fn list(&self) -> Vec<Holder> {
        let (list, now) = (self.0.lock(), Moment::now());
        list.values().map(|&(location, at)| Holder { location, held_for: now.since(at) }).collect()
    }
}

/// One holder's place in the list, until it drops.
pub(super) struct Entry(Holders, u64);

impl Drop for Entry {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}
