//! A pool for each key, under one overall cap.

mod bucket;
mod builder;
mod capacity;
mod guard;

pub use builder::KeyedPoolBuilder;
pub use guard::{KeyedEntry, KeyedPooled, KeyedVacantEntry};

use crate::engine::{Engine, Found, Need, Node};
use crate::period::{Clock, Period, Progress};
use crate::store::Place;
use crate::sync::{Arc, Relaxed};
use crate::unwind::Deferred;
use crate::{Full, Stats, TakeError};
use bucket::{Claim, Item, Shared};
use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Instant;

/// Pools objects by key, such as a prefab's name. The caller makes the objects.
///
/// A key exists for as long as it has an object, idle or in use, or a vacant entry. Looking one up
/// allocates nothing. No take waits for an object. Hooks and panics work as in a
/// [`Pool`](crate::Pool); the key's own `Hash`, `Eq`, `Clone` and `Drop` must not call
/// the pool.
///
/// ```
/// use magpool::KeyedPool;
///
/// let ui = KeyedPool::<String, Vec<&str>>::builder(Vec::clear).max_size(100).build();
/// let mut menu = ui.take_with("menu", || Vec::with_capacity(16))?;
/// menu.push("Quit");
/// drop(menu);
///
/// assert!(ui.take_idle("menu").is_some_and(|menu| menu.is_empty()));
/// assert!(ui.take_idle("tooltip").is_none());
/// # Ok::<(), magpool::TakeError>(())
/// ```
pub struct KeyedPool<K: Hash + Eq, T> {
    shared: Arc<Shared<K, T>>,
    period: Period,
}

impl<K, T> KeyedPool<K, T>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + 'static,
{
    /// A pool with no caps. `reset` runs on each object as it returns.
    pub fn new(reset: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        Self::builder(reset).build()
    }

    /// Starts on a pool with caps, hooks or expiry.
    pub fn builder(reset: impl Fn(&mut T) + Send + Sync + 'static) -> KeyedPoolBuilder<K, T> {
        KeyedPoolBuilder::new(Box::new(reset))
    }

    /// Takes one of the key's idle objects.
    #[inline]
    pub fn take_idle<Q>(&self, key: &Q) -> Option<KeyedPooled<K, T>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.shared.capacity.yield_to_search();
        let node = self.shared.keys.with(key, |bucket| {
            bucket.engine().take_inline().or_else(|| bucket.engine().take_idle())
        });
        node.flatten().map(KeyedPooled::new)
    }

    /// Takes one of the key's idle objects, or else adds the one that `make` gives.
    ///
    /// # Errors
    ///
    /// As for [`try_entry`](Self::try_entry). `make` has not run.
    #[inline]
    pub fn take_with<Q>(
        &self,
        key: &Q,
        make: impl FnOnce() -> T,
    ) -> Result<KeyedPooled<K, T>, TakeError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        self.try_take_with(key, || Ok(make()))
    }

    /// Like [`take_with`](Self::take_with), where making the object can fail.
    ///
    /// # Errors
    ///
    /// As for [`try_entry`](Self::try_entry), or [`Create`](TakeError::Create) with `make`'s error.
    #[inline]
    pub fn try_take_with<Q, E>(
        &self,
        key: &Q,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<KeyedPooled<K, T>, TakeError<E>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        match self.try_entry(key).map_err(TakeError::widen)? {
            KeyedEntry::Idle(guard) => Ok(guard),
            KeyedEntry::Vacant(vacant) => vacant.insert_with(make).map_err(TakeError::Create),
        }
    }

    /// Takes one of the key's idle objects, or reserves capacity for one that the caller makes,
    /// perhaps over several frames. At `max_size` it destroys another key's idle object.
    ///
    /// # Errors
    ///
    /// [`Exhausted`](TakeError::Exhausted) if every object that `max_size_per_key` or `max_size`
    /// allows is in use.
    #[inline]
    pub fn try_entry<Q>(&self, key: &Q) -> Result<KeyedEntry<K, T>, TakeError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        match self.take_idle(key) {
            Some(guard) => Ok(KeyedEntry::Idle(guard)),
            None => Self::enter(Claim::on(&self.shared, key)),
        }
    }

    #[cold]
    fn enter(mut claim: Claim<K, T>) -> Result<KeyedEntry<K, T>, TakeError> {
        loop {
            claim = match Engine::try_find(claim.bucket.engine(), Need::ObjectOrCapacity)? {
                Found::Object(node) => return Ok(KeyedEntry::Idle(KeyedPooled::new(node))),
                Found::Capacity(permit) => match claim.reserve() {
                    Ok(unit) => return Ok(KeyedEntry::Vacant(KeyedVacantEntry { permit, unit })),
                    Err(claim) => claim,
                },
            };
            if !claim.make_room(|_| true) {
                return Err(TakeError::Exhausted);
            }
        }
    }

    /// Adds an object as if it were returning: `on_return`, `keep_if` and the reset apply to it.
    /// At `max_size` it destroys another key's idle object.
    ///
    /// # Errors
    ///
    /// Hands the value back if a cap leaves no room. It is untouched, unless another thread took
    /// the last of `max_idle_per_key` while its hooks ran.
    pub fn put(&self, key: K, value: T) -> Result<(), Full<T>> {
        self.shared.capacity.yield_to_search();
        let mut claim = Claim::on(&self.shared, &key);
        let bucket = Arc::clone(&claim.bucket);
        let engine = bucket.engine();
        if !engine.has_idle_room() {
            return Err(Full { value, cause: "at max_idle_per_key" });
        }
        let (permit, unit) = loop {
            claim = match Engine::reserve(engine) {
                None => return Err(Full { value, cause: "at max_size_per_key" }),
                Some(permit) => match claim.reserve() {
                    Ok(unit) => break (permit, unit),
                    Err(claim) => claim,
                },
            };
            if !claim.make_room(|victim| !Arc::ptr_eq(victim, &bucket)) {
                return Err(Full { value, cause: "at max_size" });
            }
        };
        self.shared.counts.attached.fetch_add(1, Relaxed);
        let Some(node) = permit.adopt(Item { value, unit }).recycle() else { return Ok(()) };
        engine.try_store(node, Place::Magazine).map_err(|node| {
            self.shared.counts.attached.fetch_sub(1, Relaxed);
            Full { value: Node::detach(node).value, cause: "at max_idle_per_key" }
        })
    }
}

impl<K: Hash + Eq, T> KeyedPool<K, T> {
    /// How many keys have an object or a vacant entry. It looks at each.
    pub fn key_count(&self) -> usize {
        self.shared.buckets().count()
    }

    /// The counts of all keys together.
    pub fn stats(&self) -> Stats {
        self.shared.counts.stats(self.shared.capacity.size(), self.idle(), Stats::default())
    }

    fn idle(&self) -> usize {
        self.shared.buckets().map(|bucket| bucket.engine().idle()).sum()
    }

    /// Destroys idle objects, of any keys, until `keep` are left in all. Says how many.
    pub fn trim(&self, keep: usize) -> usize {
        let surplus = self.idle().saturating_sub(keep);
        Deferred::scope(|panics| {
            let buckets = self.shared.buckets();
            buckets.fold(0, |done, bucket| done + bucket.engine().shed(surplus - done, panics))
        })
    }

    /// Does for each key what [`Pool::sweep`](crate::Pool::sweep) does. All keys share one period.
    pub fn sweep(&self) -> usize {
        self.sweep_by(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), on the caller's clock.
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.sweep_by(Clock::At(now))
    }

    pub(crate) fn sweep_by(&self, clock: Clock) -> usize {
        let mut destroyed = 0;
        Deferred::scope(|panics| {
            self.period.sweep(clock, || {
                let buckets = self.shared.buckets();
                destroyed = buckets.map(|bucket| bucket.engine().turn_period(panics)).sum();
                Progress::Finished
            });
        });
        destroyed
    }
}

impl<K: Hash + Eq, T> Drop for KeyedPool<K, T> {
    fn drop(&mut self) {
        Deferred::scope(|panics| {
            for bucket in self.shared.buckets() {
                panics.run(|| bucket.engine().close());
            }
        });
    }
}

impl<K: Hash + Eq, T> fmt::Debug for KeyedPool<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedPool")
            .field("keys", &self.key_count())
            .field("stats", &self.stats())
            .finish()
    }
}

impl<K: Hash + Eq, T> UnwindSafe for KeyedPool<K, T> {}
impl<K: Hash + Eq, T> RefUnwindSafe for KeyedPool<K, T> {}
