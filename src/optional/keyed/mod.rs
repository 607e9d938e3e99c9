//! Objects by key, under one overall cap.
//!
//! Idle objects wait in locked shards, where caps, order and waiting are plain code. A pool with no caps also
//! puts a small table, a *front*, before them for each thread.
//!
//! Only `typed`, the guards, the builder and the pool itself know the types of keys and values. The constructors are
//! beside the builder.

// From the bottom. Each imports only from those listed before it.

mod item;
#[allow(unsafe_code)]
mod latch;

mod front;
mod shard;

mod store;

#[allow(unsafe_code)]
mod core;

#[allow(unsafe_code)]
mod loan;
#[allow(unsafe_code)]
mod take;
mod upkeep;

#[allow(unsafe_code)]
mod guard;

#[allow(unsafe_code)]
mod typed;

mod builder;
#[cfg(all(test, not(loom)))]
mod tests;

pub use builder::KeyedPoolBuilder;
pub use guard::{KeyedEntry, KeyedPooled, KeyedVacantEntry};

use self::core::{Evict, Grant, Key, Refusal};
use crate::common::error::{Full, TakeError};
use crate::common::stats::Stats;
use crate::engine::object::Origin;
use crate::sync::Arc;
use crate::upkeep::Clock;
use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::{Duration, Instant};
use take::{Look, Purpose};
use typed::TypedCore;

/// Pools objects of many kinds, each kind under a key: prefabs by name, say, or connections by
/// host.
///
/// A take reuses an idle object of its own key. If there is none, you make one, so the pool has no
/// factory. It can cap each key, and all keys together. It forgets a key when that has no object
/// and no take left.
///
/// Only [`entry_timeout`](Self::entry_timeout) and [`entry_async`](Self::entry_async) wait at a
/// cap. Hooks and panics work as in a [`Pool`](crate::Pool). The key's own `Hash`, `Eq`, `Clone`
/// and `Drop` must not call the pool.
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
    core: TypedCore<K, T>,
}

impl<K, T> KeyedPool<K, T>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + 'static,
{
    /// Takes one of the key's idle objects, if it has any. It never makes one, and never waits.
    #[inline]
    pub fn take_idle<Q>(&self, key: &Q) -> Option<KeyedPooled<K, T>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.take_warm(key).or_else(|| self.find_idle(key))
    }

    /// Takes one of the key's idle objects, or else calls `make` for a new one. Never waits.
    ///
    /// ```
    /// let meshes = magpool::KeyedPool::<String, u32>::new(|_| ());
    /// drop(meshes.take_with("orc", || 1)?);
    /// assert_eq!(*meshes.take_with("orc", || 2)?, 1);
    /// assert_eq!(*meshes.take_with("troll", || 3)?, 3);
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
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

    /// Like [`take_with`](Self::take_with), but `make` can fail.
    ///
    /// ```
    /// use magpool::{KeyedPool, TakeError};
    /// use std::fs::File;
    ///
    /// let files = KeyedPool::<String, File>::new(|_| ());
    /// let file = files.try_take_with("no/such/file", || File::open("no/such/file"));
    /// assert!(matches!(file, Err(TakeError::Create(_))));
    /// ```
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
        if let Some(guard) = self.take_warm(key) {
            return Ok(guard);
        }
        match self.enter(key, None).map_err(TakeError::widen)? {
            KeyedEntry::Idle(guard) => Ok(guard),
            KeyedEntry::Vacant(vacant) => vacant.insert_with(make).map_err(TakeError::Create),
        }
    }

    /// Takes one of the key's idle objects, or else reserves a place for one that you make
    /// yourself, perhaps over several frames. Never waits. [`KeyedEntry`] has an example.
    ///
    /// At `max_size`, it makes room by destroying another key's idle object, roughly the longest
    /// unused first.
    ///
    /// # Errors
    ///
    /// [`Exhausted`](TakeError::Exhausted) if every object that `max_size_per_key` or `max_size`
    /// allows is in use, or other takes are waiting for them; or [`Closed`](TakeError::Closed).
    #[inline]
    pub fn try_entry<Q>(&self, key: &Q) -> Result<KeyedEntry<K, T>, TakeError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        match self.take_warm(key) {
            Some(guard) => Ok(KeyedEntry::Idle(guard)),
            None => self.enter(key, None),
        }
    }

    /// Like [`try_entry`](Self::try_entry), but at a cap it blocks for up to `timeout`.
    /// `Duration::MAX` waits for ever.
    ///
    /// Waiters are served in order of arrival, [as a rule](KeyedPoolBuilder::overtaking). A key
    /// that is at `max_size_per_key` holds up no other key.
    ///
    /// ```
    /// use magpool::{KeyedEntry, KeyedPool, TakeError};
    /// use std::time::Duration;
    ///
    /// let hosts = KeyedPool::<String, u32>::builder(|_| ()).max_size_per_key(1).build();
    /// let wait = Duration::from_millis(1);
    /// let _connection = match hosts.entry_timeout("a.example", wait)? {
    ///     KeyedEntry::Idle(connection) => connection,
    ///     KeyedEntry::Vacant(vacant) => vacant.insert(1),
    /// };
    /// assert_eq!(hosts.entry_timeout("a.example", wait).unwrap_err(), TakeError::TimedOut);
    /// assert!(hosts.entry_timeout("b.example", wait).is_ok());
    /// # Ok::<(), TakeError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`TimedOut`](TakeError::TimedOut) or [`Closed`](TakeError::Closed).
    #[inline]
    pub fn entry_timeout<Q>(
        &self,
        key: &Q,
        timeout: Duration,
    ) -> Result<KeyedEntry<K, T>, TakeError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        match self.take_warm(key) {
            Some(guard) => Ok(KeyedEntry::Idle(guard)),
            None => self.enter(key, Some(timeout)),
        }
    }

    /// Like [`try_entry`](Self::try_entry), but at a cap it waits, without blocking the thread. The
    /// [recipe for hosts](crate::guide::recipes#connections-for-each-host) uses it.
    ///
    /// The future is `Send`, runs on any executor, and joins the queue at its first poll. It is
    /// safe to cancel.
    ///
    /// # Errors
    ///
    /// [`Closed`](TakeError::Closed).
    pub async fn entry_async<Q>(&self, key: &Q) -> Result<KeyedEntry<K, T>, TakeError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(guard) = self.take_warm(key) {
            return Ok(KeyedEntry::Idle(guard));
        }
        let grant = match self.look(key, Purpose::Take) {
            Look::Idle(object) => Grant::Object(object),
            Look::Missed(take) => take.wait_async().await?,
        };
        Ok(self.lend(grant))
    }

    /// An object from this thread's front, with its checks run.
    #[inline(always)]
    fn take_warm<Q>(&self, key: &Q) -> Option<KeyedPooled<K, T>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let object = self.core.store.pop(key, self.core.is_named(key))?;
        let object = take::check_out(&self.core, object).ok()?;
        Some(self.core.guard(object))
    }

    /// An idle object from anywhere, with its checks run.
    #[inline(never)]
    fn find_idle<Q>(&self, key: &Q) -> Option<KeyedPooled<K, T>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        loop {
            let object = match self.core.look(key, Purpose::Take, |_| None)? {
                Look::Idle(object) => object,
                Look::Missed(take) => take.find_object()?,
            };
            if let Ok(object) = take::check_out(&self.core, object) {
                return Some(self.core.guard(object));
            }
        }
    }

    /// Looks in the key's shard, and adds the key if it is new.
    #[inline]
    fn look<Q>(&self, key: &Q, purpose: Purpose) -> Look
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        self.core.look(key, purpose, |key| Some(key.to_owned())).expect("it has the name")
    }

    /// With no timeout, it does not wait at all.
    #[inline(never)]
    fn enter<Q>(&self, key: &Q, timeout: Option<Duration>) -> Result<KeyedEntry<K, T>, TakeError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let grant = match self.look(key, Purpose::Take) {
            Look::Idle(object) => Grant::Object(object),
            Look::Missed(take) => take.wait(timeout)?,
        };
        Ok(self.lend(grant))
    }

    #[inline]
    fn lend(&self, grant: Grant) -> KeyedEntry<K, T> {
        match take::finish(&self.core, grant) {
            Ok(object) => KeyedEntry::Idle(self.core.guard(object)),
            Err(permit) => KeyedEntry::Vacant(self.core.vacant(permit)),
        }
    }

    /// Adds an object that was made elsewhere, as an idle one. It goes through `on_return`,
    /// `keep_if` and the reset, like any that returns. At `max_size`, another key's idle object
    /// makes room.
    ///
    /// ```
    /// let labels = magpool::KeyedPool::<u32, String>::new(String::clear);
    /// labels.put(12, "cleared on its way in".to_owned())?;
    /// assert!(labels.take_idle(&12).is_some_and(|label| label.is_empty()));
    /// # Ok::<(), magpool::Full<String>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Hands the value back if a cap leaves no room, or the pool is closed. It is untouched, unless
    /// that came about while its hooks ran.
    pub fn put(&self, key: K, value: T) -> Result<(), Full<T>> {
        let vacant = match self.reserve_idle(&key, Evict::OtherKeys) {
            Ok(vacant) => vacant,
            Err(refusal) => return Err(Full { value, cause: refusal.cause() }),
        };
        let Some(object) = vacant.fill(value, Origin::Attached).check_in() else { return Ok(()) };
        match core::shelve(object, None) {
            Ok(()) => Ok(()),
            // It counts as put just before the `remove`, which would have destroyed it.
            Err((object, Refusal::Removed)) => {
                object.destroy();
                Ok(())
            }
            Err((object, refusal)) => {
                let value = self.core.disown(object);
                Err(Full { value, cause: refusal.cause() })
            }
        }
    }

    /// Makes objects ahead of need, until the key has `idle` of them idle. Says how many it made.
    ///
    /// It stops at any cap, and destroys nothing to make room. No hook runs.
    ///
    /// ```
    /// let monsters = magpool::KeyedPool::<String, u32>::builder(|_| ()).max_size(40).build();
    /// assert_eq!(monsters.prewarm("orc", 32, || 100), 32);
    /// assert_eq!(monsters.prewarm("orc", 32, || 100), 0);
    /// assert_eq!(monsters.prewarm("troll", 32, || 400), 8);
    /// ```
    pub fn prewarm<Q>(&self, key: &Q, idle: usize, mut make: impl FnMut() -> T) -> usize
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let missing = idle.saturating_sub(self.stats_of(key).map_or(0, |stats| stats.idle));
        for made in 0..missing {
            let Ok(vacant) = self.reserve_idle(key, Evict::None) else { return made };
            if let Err((refused, _)) = core::shelve(vacant.fill_with(&mut make), None) {
                refused.destroy();
                return made;
            }
        }
        missing
    }

    /// A place for an object that could be idle now.
    fn reserve_idle<Q>(&self, key: &Q, evict: Evict) -> Result<KeyedVacantEntry<K, T>, Refusal>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let Look::Missed(take) = self.look(key, Purpose::Add) else {
            unreachable!("it asked for no object")
        };
        let permit = take.reserve_idle(evict)?;
        Ok(self.core.vacant(permit))
    }
}

/// # Upkeep
///
/// These reach the idle objects of all threads, including threads that are asleep or have ended.
impl<K: Hash + Eq, T> KeyedPool<K, T> {
    /// How many keys have an object, a vacant entry or a waiting take.
    pub fn key_count(&self) -> usize {
        self.core.key_count()
    }

    /// The keys that [`key_count`](Self::key_count) counts, in no set order.
    pub fn keys(&self) -> Vec<K>
    where
        K: Clone,
    {
        let mut keys = Vec::new();
        for shard in self.core.store.shards() {
            keys.extend(shard.lock().keys().map(|key| self.core.name_of(key).clone()));
        }
        keys
    }

    fn key<Q>(&self, name: &Q) -> Option<Arc<Key>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let hash = self.core.store.strong_hash(name);
        let is_key = self.core.is_named(name);
        Some(Arc::clone(&self.core.store.lock(hash).find(hash, is_key)?.key))
    }

    /// The counts of all keys together, those that have gone included.
    pub fn stats(&self) -> Stats {
        self.core.stats()
    }

    /// The counts of one key, or `None` if the pool does not have it. A key's totals start from
    /// zero again once it has been forgotten. `waits`, `wait_time` and `timeouts` are kept only for
    /// the whole pool.
    ///
    /// ```
    /// let monsters = magpool::KeyedPool::<String, u32>::new(|_| ());
    /// let _orc = monsters.take_with("orc", || 100)?;
    /// assert_eq!(monsters.stats_of("orc").map(|stats| stats.in_use), Some(1));
    /// assert_eq!(monsters.stats_of("troll"), None);
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    pub fn stats_of<Q>(&self, key: &Q) -> Option<Stats>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.key(key)?.stats()
    }

    /// Gets rid of all the key's objects, as when its host has failed. Says how many idle ones it
    /// destroyed.
    ///
    /// Those that are in use or being made are destroyed as they return, and count towards the caps
    /// until then. You can use the key afresh at once.
    ///
    /// ```
    /// let monsters = magpool::KeyedPool::<String, u32>::new(|_| ());
    /// monsters.prewarm("orc", 3, || 100);
    /// let fighting = monsters.take_idle("orc");
    /// assert_eq!(monsters.remove("orc"), 2);
    /// drop(fighting);
    /// assert_eq!(monsters.key_count(), 0);
    /// ```
    pub fn remove<Q>(&self, key: &Q) -> usize
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.key(key).map_or(0, |key| upkeep::remove(&self.core, &key))
    }

    /// Destroys the idle objects that fail the test, and says how many.
    ///
    /// With other threads quiet, it tests each once. Under `lazy_reset` it sees them before their
    /// reset. A test does not count as a use.
    ///
    /// ```
    /// let prefabs = magpool::KeyedPool::<String, u32>::new(|_| ());
    /// prefabs.prewarm("cave/bat", 2, || 10);
    /// prefabs.prewarm("town/guard", 3, || 100);
    /// assert_eq!(prefabs.retain(|key, _| key.starts_with("town/")), 2);
    /// assert_eq!(prefabs.keys(), ["town/guard"]);
    /// ```
    pub fn retain(&self, keep: impl FnMut(&K, &T) -> bool) -> usize {
        self.core.retain(keep)
    }

    /// Destroys idle objects, of any keys, until `keep` are left in all. Says how many. They go
    /// about in the order of their last use.
    pub fn trim(&self, keep: usize) -> usize {
        upkeep::trim(&self.core, keep)
    }

    /// Destroys the idle objects that have expired, of all keys, and says how many. It works as
    /// [`Pool::sweep`](crate::Pool::sweep) does: once you call it, the upkeep thread leaves the
    /// pool to you.
    pub fn sweep(&self) -> usize {
        self.sweep_by(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), but by a clock of your own, as in
    /// [`Pool::sweep_at`](crate::Pool::sweep_at).
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.sweep_by(Clock::At(now))
    }

    pub(crate) fn sweep_by(&self, clock: Clock) -> usize {
        upkeep::sweep(&self.core, clock, self.core.upkeep.take_over())
    }

    /// Closes the pool, as dropping it does. Idle objects are destroyed now, and the others as they
    /// return. Waiters and later takes get [`Closed`](TakeError::Closed), and `put` is refused.
    pub fn close(&self) {
        self.core.close();
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.core.is_closed()
    }
}

impl<K: Hash + Eq, T> Drop for KeyedPool<K, T> {
    fn drop(&mut self) {
        self.core.leave_and_close();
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
