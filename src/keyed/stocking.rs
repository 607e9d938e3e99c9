//! Adding objects that are idle from the start.

use super::KeyedPool;
use super::item::{self, Object, Refusal, Vacancy};
use super::take::named;
use crate::error::{Full, NoRoom};
use crate::sync::Arc;
use std::borrow::Borrow;
use std::hash::Hash;

const AT_MAX_IDLE: NoRoom = NoRoom::AtCap("max_idle_per_key");
const AT_MAX_SIZE_PER_KEY: NoRoom = NoRoom::AtCap("max_size_per_key");
const AT_MAX_SIZE: NoRoom = NoRoom::AtCap("max_size");

#[derive(Clone, Copy)]
enum AtMaxSize {
    EvictOthers,
    Stop,
}

impl<K, T> KeyedPool<K, T>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + 'static,
{
    /// Adds an object as if it were returning: `on_return`, `keep_if` and the reset apply to it.
    /// At `max_size` it destroys another key's idle object.
    ///
    /// # Errors
    ///
    /// Hands the value back if a cap leaves no room, or the pool is closed. It is untouched, unless
    /// that came about while its hooks ran.
    pub fn put(&self, key: K, value: T) -> Result<(), Full<T>> {
        let vacancy = match self.reserve_idle(&key, AtMaxSize::EvictOthers) {
            Ok(vacancy) => vacancy,
            Err(cause) => return Err(Full { value, cause }),
        };
        let Some(object) = vacancy.attach(value).check_in() else { return Ok(()) };
        let Err((object, refusal)) = item::shelve(object, None) else { return Ok(()) };
        let cause = match refusal {
            Refusal::Closed => NoRoom::Closed,
            Refusal::AtMaxIdle => AT_MAX_IDLE,
            Refusal::Removed => {
                object.destroy();
                return Ok(());
            }
        };
        Err(Full { value: item::disown(object), cause })
    }

    /// Makes objects until the key has `idle` of them idle, and says how many it made. It stops at
    /// any cap, and evicts nothing. No hook runs.
    ///
    /// It counts the idle objects once, so it does not chase takes that run meanwhile.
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
        let add_one = |_: &usize| {
            self.reserve_idle(key, AtMaxSize::Stop).is_ok_and(|vacancy| {
                let shelved = item::shelve(Self::make_for(vacancy, &mut make), None);
                shelved.map_err(|(object, _)| object.destroy()).is_ok()
            })
        };
        (0..missing).take_while(add_one).count()
    }

    /// Out of line, because its stack frame holds a whole `T`.
    #[inline(never)]
    fn make_for(vacancy: Vacancy<K, T>, make: impl FnOnce() -> T) -> Object<K, T> {
        vacancy.prewarm(make())
    }

    /// Capacity for an object that could be idle now. The error says what is in the way.
    fn reserve_idle<Q>(&self, name: &Q, full: AtMaxSize) -> Result<Vacancy<K, T>, NoRoom>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let (hashes, limits, mut freed) = (self.index.hashes(name), &self.index.limits, None);
        loop {
            let mut shard = self.index.lock(hashes.strong);
            let mut known = shard.find(hashes.strong, named(name));
            let has_room = match &mut known {
                Some((record, shelf)) => record.has_room(shelf, limits.max_idle),
                None => limits.max_idle > 0,
            };
            let record = known.map(|(record, _)| record);
            if self.index.is_closed() {
                return Err(NoRoom::Closed);
            } else if !has_room {
                return Err(AT_MAX_IDLE);
            } else if record.as_ref().is_some_and(|record| record.size >= limits.max_size) {
                return Err(AT_MAX_SIZE_PER_KEY);
            }
            if let Some(permit) = freed.take().or_else(|| self.core.reserve()) {
                return Ok(self.vacancy(&mut shard, (hashes, name), permit));
            }
            let spared = record.map(|record| Arc::clone(&record.key));
            drop(shard);
            freed = match full {
                AtMaxSize::EvictOthers => {
                    Some(self.make_room(spared.as_deref()).ok_or(AT_MAX_SIZE)?)
                }
                AtMaxSize::Stop => return Err(AT_MAX_SIZE),
            };
        }
    }
}
