//! What a pool does with handles when it is borrowed exclusively.

use super::Handle;
use super::table::{Table, View};
use crate::error::TakeError;
use crate::pool::Pool;
use crate::threads::Who;
use std::fmt::{self, Debug, Formatter};

/// # Handles in a pool that you own
///
/// These need `&mut self`, and are the fastest way to use handles.
impl<T, E> Pool<T, E> {
    /// Takes an object and gives it a handle, in one step. Never waits.
    ///
    /// A game that uses only this and [`live_mut`](Self::live_mut) gets the same handles on every run:
    /// see [Replay](LiveMut#replay).
    ///
    /// ```
    /// use magpool::{Pool, TakeError};
    ///
    /// let mut enemies = Pool::builder(String::new, String::clear).max_size(1).build();
    /// let (orc, name) = enemies.spawn()?;
    /// name.push_str("orc");
    /// assert_eq!(enemies.spawn().unwrap_err(), TakeError::Exhausted);
    ///
    /// assert!(enemies.live_mut().release(orc));
    /// assert_eq!(enemies.spawn()?.1, "");
    /// # Ok::<(), TakeError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`try_take`](Self::try_take).
    ///
    /// # Panics
    ///
    /// If the pool would need more than 2³² − 1 handle slots.
    #[inline(always)]
    pub fn spawn(&mut self) -> Result<(Handle<T>, &mut T), TakeError<E>> {
        // SAFETY: this has the pool by `&mut`.
        let who = unsafe { Who::exclusive() };
        let node = self.try_take_as(who)?;
        let object = node.address().cast();
        // SAFETY: the node is this pool's.
        let id = unsafe { self.core.handles().get_or_init(Table::new).fill(who, node) };
        // SAFETY: the object is a node's first field. Its slot keeps it, and nothing can reach that slot
        // while the pool is borrowed.
        Ok((Handle::new(id), unsafe { &mut *object }))
    }

    /// A view of every object that has a handle, through which you can read, change and release
    /// them. It costs next to nothing to make.
    ///
    /// `&mut self` proves that no one else is borrowing them, so the view needs no locks. Its
    /// passes cannot miss an object, even one whose borrow was leaked. If the pool is shared, get
    /// `&mut` from `Arc::get_mut` or a `RwLock`. Owned guards can go on returning meanwhile.
    ///
    /// ```
    /// let mut healths = magpool::Pool::new(|| 100, |health| *health = 100);
    /// let (orc, _) = healths.spawn()?;
    ///
    /// let mut live = healths.live_mut();
    /// live.iter_mut().for_each(|(_, health)| *health -= 10);
    /// assert_eq!(live.get(orc), Some(&90));
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    #[inline]
    pub fn live_mut(&mut self) -> LiveMut<'_, T> {
        // SAFETY: this has the pool by `&mut`.
        LiveMut(unsafe { View::new(&self.core) })
    }

    /// Frees the memory that the pool has kept for handles that are now released. Those handles
    /// stay stale, and live ones stay valid. It destroys no object: [`trim`](Self::trim) does that.
    ///
    /// Call it after a level or a burst, and not in every frame, since it looks at every handle's
    /// slot. Slots are freed in pages of 64, so each live handle can keep 1 KiB.
    ///
    /// ```
    /// use magpool::{Pool, Pooled};
    ///
    /// let mut pool = Pool::<String>::default();
    /// let burst: Vec<_> = (0..10_000).map(|_| Pooled::into_handle(pool.take())).collect();
    /// pool.release_all();
    /// pool.trim(100);
    /// pool.shrink_to_fit();
    ///
    /// let new = Pooled::into_handle(pool.take());
    /// assert!(pool.contains(new) && !pool.contains(burst[0]));
    /// ```
    pub fn shrink_to_fit(&mut self) {
        // SAFETY: every use of a handle, and every `Ref` and `RefMut`, borrows the pool.
        self.core.handles().get().inspect(|table| unsafe { table.shrink() });
    }
}

/// A view of all the objects that have handles, for a game's update loop. Get one from
/// [`Pool::live_mut`].
///
/// Its passes meet each object once, but not in the order of spawning.
///
/// ```
/// use magpool::{Pool, Pooled};
///
/// let mut timers = Pool::new(|| 3, |frames| *frames = 3);
/// let [early, late] = [(); 2].map(|()| Pooled::into_handle(timers.take()));
///
/// let mut live = timers.live_mut();
/// *live.get_mut(early).unwrap() = 1;
/// live.retain(|_, frames| {
///     *frames -= 1;
///     *frames > 0
/// });
/// assert_eq!(live.get(early), None);
/// assert_eq!(live.iter().collect::<Vec<_>>(), [(late, &2)]);
/// ```
///
/// # Replay
///
/// Lockstep play and replays need the same ids from the same calls. So if a pool's objects are taken only
/// by [`spawn`](Pool::spawn), and released only through this view, then each run gives the same
/// [`to_u64`](Handle::to_u64) values and the same order of passes. It does not matter which threads make the
/// calls, or how many workers `par_retain` has. In place of `spawn`, `take` and `into_handle` will do
/// if one fixed thread makes all of them.
///
/// Another version of this crate may give other values. And three things depend on timing, so they are outside the
/// promise:
///
/// - A [`LivePart`] releases at once, on its own thread. On a job system other than rayon, update in
///   [`chunks`](Self::chunks), and then call [`retain`](Self::retain).
/// - Expiry reorders the idle objects by the clock. With `idle_timeout`, set
///   [`manual_sweep`](crate::PoolBuilder::manual_sweep) and pass the game's own time to
///   [`sweep_at`](Pool::sweep_at). Do without `max_lifetime`.
/// - If the closure of `par_retain` panics, the pass has reached some objects and not others.
#[must_use]
pub struct LiveMut<'a, T>(View<'a, T>);

/// One share of the objects that have handles, which you can send to another thread. Get them from
/// [`LiveMut::chunks`].
///
/// ```
/// let mut ages = magpool::Pool::new(|| 0, |age| *age = 0);
/// (0..100).for_each(|age| *ages.spawn().unwrap().1 = age);
///
/// let mut live = ages.live_mut();
/// std::thread::scope(|scope| {
///     for mut part in live.chunks(2) {
///         scope.spawn(move || part.retain(|_, age| *age < 30));
///     }
/// });
/// assert_eq!(live.len(), 30);
/// ```
#[must_use]
pub struct LivePart<'a, T>(View<'a, T>);

impl<T> LiveMut<'_, T> {
    /// The handle's object, or `None` if the handle is stale or from another pool.
    #[inline]
    pub fn get(&self, handle: Handle<T>) -> Option<&T> {
        self.0.get(handle.id)
    }

    /// The handle's object, or `None` if the handle is stale or from another pool.
    #[inline]
    pub fn get_mut(&mut self, handle: Handle<T>) -> Option<&mut T> {
        self.0.get_mut(handle.id)
    }

    /// Several objects at once, as for a collision. `None` if a handle is stale or from another pool, or is given twice.
    ///
    /// ```
    /// let mut speeds = magpool::Pool::new(|| 0, |speed| *speed = 0);
    /// let (cue, ball) = (speeds.spawn()?.0, speeds.spawn()?.0);
    ///
    /// let mut live = speeds.live_mut();
    /// *live.get_mut(cue).unwrap() = 5;
    /// let [moving, resting] = live.get_disjoint_mut([cue, ball]).unwrap();
    /// std::mem::swap(moving, resting);
    /// assert_eq!(live.get(ball), Some(&5));
    /// assert_eq!(live.get_disjoint_mut([cue, cue]), None);
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    #[inline]
    pub fn get_disjoint_mut<const N: usize>(
        &mut self,
        handles: [Handle<T>; N],
    ) -> Option<[&mut T; N]> {
        self.0.get_disjoint_mut(handles.map(|handle| handle.id))
    }

    /// Makes the handle stale, and returns its object. False if it was stale already, or is from another pool.
    #[inline(always)]
    pub fn release(&mut self, handle: Handle<T>) -> bool {
        self.0.release(handle.id)
    }

    /// Splits the objects into at most `parts` parts, so that any job system can update them side
    /// by side.
    ///
    /// No part is empty. Small parts are of equal length, give or take one. Large ones get equal
    /// shares of the handles' slots, however many of those are in use.
    ///
    /// ```
    /// use magpool::{Pool, Pooled};
    ///
    /// let mut heights = Pool::new(|| 100, |height| *height = 100);
    /// (0..1000).for_each(|_| _ = Pooled::into_handle(heights.take()));
    ///
    /// let mut live = heights.live_mut();
    /// std::thread::scope(|scope| {
    ///     for mut part in live.chunks(4) {
    ///         scope.spawn(move || part.iter_mut().for_each(|(_, height)| *height -= 1));
    ///     }
    /// });
    /// assert!(live.iter().all(|(_, height)| *height == 99));
    /// ```
    ///
    /// # Panics
    ///
    /// If `parts` is zero.
    #[track_caller]
    pub fn chunks(&mut self, parts: usize) -> impl Iterator<Item = LivePart<'_, T>> {
        assert!(parts > 0, "chunks needs at least one part");
        self.0.parts(parts).map(LivePart)
    }

    /// Like [`retain`](Self::retain), but runs `keep` on rayon's threads. Needs the feature
    /// `rayon`.
    ///
    /// Once `keep` has seen every object, this thread releases the refused ones in a fixed order.
    /// So the result [replays](Self#replay) with any number of workers.
    ///
    /// ```
    /// let mut fuses = magpool::Pool::new(|| 0, |fuse| *fuse = 0);
    /// (1..=1000).for_each(|frames| *fuses.spawn().unwrap().1 = frames);
    ///
    /// fuses.live_mut().par_retain(|_, fuse| {
    ///     *fuse -= 1;
    ///     *fuse > 0
    /// });
    /// assert_eq!(fuses.stats().in_use, 999);
    /// ```
    #[cfg(feature = "rayon")]
    pub fn par_retain(&mut self, keep: impl Fn(Handle<T>, &mut T) -> bool + Sync)
    where
        T: Send,
    {
        self.0.par_retain(|id, object| keep(Handle::new(id), object));
    }
}

macro_rules! view {
    ($name:ident) => {
        impl<T> $name<'_, T> {
            /// How many objects there are. It counts them, in about half the time of a pass.
            pub fn len(&self) -> usize {
                self.0.len()
            }

            /// Whether there are no objects.
            pub fn is_empty(&self) -> bool {
                self.iter().next().is_none()
            }

            /// Each object, with its handle.
            #[inline]
            pub fn iter(&self) -> impl Iterator<Item = (Handle<T>, &T)> {
                self.0.iter().map(|(id, object)| (Handle::new(id), object))
            }

            /// Each object, with its handle.
            #[inline]
            pub fn iter_mut(&mut self) -> impl Iterator<Item = (Handle<T>, &mut T)> {
                self.0.iter_mut().map(|(id, object)| (Handle::new(id), object))
            }

            /// Gives each object to `keep`, and releases those for which it says false.
            ///
            /// If `keep` panics, the objects that it has not refused stay live. If a hook does, the
            /// panic goes on after the pass.
            #[inline]
            pub fn retain(&mut self, mut keep: impl FnMut(Handle<T>, &mut T) -> bool) {
                self.0.retain(|id, object| keep(Handle::new(id), object));
            }
        }

        impl<T> Debug for $name<'_, T> {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).field("len", &self.len()).finish()
            }
        }
    };
}

view!(LiveMut);
view!(LivePart);
