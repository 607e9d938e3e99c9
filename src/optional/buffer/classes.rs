//! A cache for each capacity that is in use.

use super::sizes::{Ask, CLASSES};
use crate::engine::cache::{Age, Cache, Patience, Refused};
use crate::engine::pointer::Pointer;
use crate::engine::threads::ExitJob;
use crate::sync::{Hint, MODEL, Mutex, OnceBox, Relaxed};
use crate::upkeep::HAS_CLOCK;
use std::array;
use std::time::{Duration, Instant};

/// A class is *short* if so many of its takes must steal or borrow within `SHORT_TIME`. They then take a few
/// thousandths of a core, and no load that fills large buffers can reach that rate.
const SHORT_MISSES: usize = 16;
const SHORT_TIME: Duration = Duration::from_millis(1);

/// The idle buffers of one capacity.
pub(super) struct Class<N: Pointer> {
    pub(super) cache: Cache<N>,
    pub(super) capacity: usize,
    /// What each buffer takes.
    pub(super) bytes: usize,
    misses: Hint,
    /// When the misses last came to a multiple of `SHORT_MISSES`.
    counted_at: Mutex<Option<Instant>>,
}

impl<N: Pointer> Class<N> {
    pub(super) fn new(cache: Cache<N>, capacity: usize, bytes: usize) -> Self {
        Self { cache, capacity, bytes, misses: Hint::new(0), counted_at: Mutex::new(None) }
    }

    /// Counts a take that was not warm, and says whether the class is short. The take then makes a buffer, rather
    /// than look for one.
    ///
    /// Stealing and borrowing save memory. But without this, two busy threads could pass one buffer back and
    /// forth for ever, and a size that always borrows would never be warm.
    pub(super) fn count_miss(&self) -> bool {
        // A model must not depend on the clock.
        let is_miss = HAS_CLOCK && !MODEL && self.cache.is_dry();
        if !is_miss {
            return false;
        }
        let misses = self.misses.fetch_add(1, Relaxed);
        if !misses.is_multiple_of(SHORT_MISSES) {
            return false;
        }
        let before = self.counted_at.lock().replace(Instant::now());
        before.is_some_and(|before| before.elapsed() < SHORT_TIME)
    }

    /// Makes the buffer idle. Gives it back if there is no room, or the class is suspended.
    pub(super) fn put(&self, buffer: N) -> Result<(), N> {
        // A class has no reserve, so its size does not matter.
        self.cache.put(buffer, &|| usize::MAX).map_err(Refused::into_object)
    }

    /// Removes any idle buffer.
    fn evict(&self) -> Option<N> {
        if self.cache.is_suspended() {
            self.take_set_aside(&[Age::Stale, Age::Fresh])
        } else {
            self.cache.take(Patience::Endless)
        }
    }

    /// A buffer that a suspended cache has set aside.
    fn take_set_aside(&self, ages: &[Age]) -> Option<N> {
        let has_any = self.cache.is_suspended() && self.cache.len_in_reach() > 0;
        if has_any { self.cache.remove(ages) } else { None }
    }
}

pub(super) struct Classes<N: Pointer> {
    all: [OnceBox<Class<N>>; CLASSES],
    /// The lowest and the highest that are open, which spares each pass the rest.
    lowest: Hint,
    highest: Hint,
}

impl<N: Pointer> Classes<N> {
    pub(super) fn new() -> Self {
        Self {
            all: array::from_fn(|_| OnceBox::new()),
            lowest: Hint::new(CLASSES),
            highest: Hint::new(0),
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, class: usize) -> Option<&Class<N>> {
        self.all.get(class)?.get()
    }

    /// The largest comes first. It can miss a new one, but not under the pool's lock.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Class<N>> + Clone {
        let (lowest, highest) = (self.lowest.load(Relaxed), self.highest.load(Relaxed));
        (lowest..highest + 1).rev().filter_map(|class| self.get(class))
    }

    fn that_will_do(&self, ask: Ask) -> impl Iterator<Item = &Class<N>> {
        let open = ask.classes().filter_map(|class| self.get(class));
        open.filter(move |class| ask.will_do(class.capacity))
    }

    /// An idle buffer that will do, unless a waiter has a prior claim. If the take's own class has none, it
    /// *borrows* from the next three. `suspend_again` is for what `Cache::prepare_own` brings to light.
    pub(super) fn find(&self, ask: Ask, suspend_again: impl Fn()) -> Option<N> {
        for class in self.that_will_do(ask) {
            let was_out_of_reach = class.cache.prepare_own();
            if was_out_of_reach {
                suspend_again();
            }
            if let Some(buffer) = class.cache.take(Patience::Brief) {
                return Some(buffer);
            }
        }
        None
    }

    /// It is exact when the pool is quiet.
    pub(super) fn idle_bytes(&self) -> usize {
        let each = self.iter().map(|class| class.bytes.saturating_mul(class.cache.len()));
        each.fold(0, usize::saturating_add)
    }
}

/// These need the pool's lock, which keeps the classes from being suspended or resumed meanwhile.
impl<N: Pointer> Classes<N> {
    pub(super) fn open(&self, class: usize, new: impl FnOnce() -> Class<N>) -> &Class<N> {
        self.lowest.fetch_min(class, Relaxed);
        self.highest.fetch_max(class, Relaxed);
        self.all[class].get_or_init(new)
    }

    /// A buffer that will do, from the suspended classes, which `find` passes over.
    pub(super) fn take_set_aside_for(&self, ask: Ask) -> Option<N> {
        self.that_will_do(ask).find_map(|class| class.take_set_aside(&[Age::Fresh, Age::Stale]))
    }

    /// Whether the idle buffers come to so many bytes.
    pub(super) fn have_idle(&self, bytes: u128) -> bool {
        let mut sum = 0;
        for class in self.iter() {
            sum += class.bytes as u128 * class.cache.len_in_reach() as u128;
            if sum >= bytes {
                return true;
            }
        }
        false
    }

    /// Removes idle buffers, from one class after another. Each `turn` begins with a different one, so a
    /// class that is out of use is soon empty.
    pub(super) fn victims(&self, turn: usize) -> impl Iterator<Item = N> {
        let count = self.iter().count();
        let classes = self.iter().cycle().skip(turn % count.max(1)).take(count);
        classes.flat_map(|class| std::iter::from_fn(|| class.evict()))
    }

    /// Suspends the classes that are not, and says whether there were any.
    pub(super) fn suspend(&self, at_exit: impl Fn() -> ExitJob) -> bool {
        let mut were_any = false;
        for class in self.iter().filter(|class| !class.cache.is_suspended()) {
            class.cache.suspend(None, &at_exit);
            were_any = true;
        }
        were_any
    }

    /// Sets aside what has been left in the magazines of suspended classes.
    pub(super) fn suspend_again(&self, at_exit: impl Fn() -> ExitJob) {
        for class in self.iter().filter(|class| class.cache.is_suspended()) {
            class.cache.suspend(None, &at_exit);
        }
    }

    pub(super) fn resume_for(&self, ask: Ask) {
        for class in self.that_will_do(ask).filter(|class| class.cache.is_suspended()) {
            class.cache.resume();
        }
    }
}
