//! A pool whose objects all come back at once.

#[allow(unsafe_code)]
mod arena;
mod segments;

use crate::common::reset::Reset;
use crate::common::stats::{Counts, Stats};
use crate::common::unwind::{self, Deferred};
use crate::sync::Relaxed;
use arena::Arena;
use std::{fmt, mem, panic};

/// Lends scratch objects that last until the end of a frame.
///
/// Any thread can [`take`](Self::take) through `&self`, and gets a plain `&mut T` with no guard. At
/// the end of the frame, [`reset`](Self::reset) gets all the objects back at once. It needs
/// `&mut self`, so the compiler checks that none is still in use.
///
/// Objects belong to no thread, so it does not matter how the work is spread from frame to frame.
/// The pool keeps at most a quarter more objects than its busiest frame took, and at most 63 more
/// for each thread.
///
/// ```
/// let mut frame = magpool::FramePool::new(Vec::<u32>::new, Vec::clear);
/// for _ in 0..3 {
///     let (visible, hidden) = (frame.take(), frame.take());
///     assert!(visible.is_empty());
///     visible.push(7);
///     hidden.push(8);
///     frame.reset();
/// }
/// assert_eq!(frame.size(), 2);
/// ```
pub struct FramePool<T> {
    cells: Arena<Cell<T>>,
    create: Box<dyn Fn() -> T + Send + Sync>,
    reset: Cleaner<T>,
    keep_if: Option<Keep<T>>,
    counts: Counts,
}

type Cleaner<T> = Box<dyn Fn(&mut T) + Send + Sync>;
type Keep<T> = Box<dyn Fn(&T) -> bool + Send + Sync>;

#[derive(Default)]
enum Cell<T> {
    /// Its object has been lent before, and needs a reset at its next take.
    Used(T),
    /// Its object is from `prewarm`, and needs no reset.
    New(T),
    #[default]
    Empty,
}

impl<T: Send + 'static> FramePool<T> {
    /// An empty pool. `create` makes an object, and `reset` cleans one when a later frame takes it.
    pub fn new(
        create: impl Fn() -> T + Send + Sync + 'static,
        reset: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> Self {
        let (create, reset) = (Box::new(create), Box::new(reset));
        Self { cells: Arena::new(), create, reset, keep_if: None, counts: Counts::new() }
    }

    /// Tests each object when a later frame takes it, before the reset. One that fails is destroyed
    /// and made anew. Without this, every `Vec` of a pool grows to the largest size sooner or later.
    ///
    /// ```
    /// let mut frame = magpool::FramePool::<Vec<u8>>::default().keep_if(|v| v.capacity() <= 4096);
    /// frame.take().reserve(1 << 20);
    /// frame.reset();
    /// assert_eq!(frame.take().capacity(), 0);
    /// ```
    #[must_use]
    pub fn keep_if(mut self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.keep_if = Some(Box::new(test));
        self
    }
}

impl<T> FramePool<T> {
    /// Lends an object until the next [`reset`](Self::reset).
    ///
    /// # Panics
    ///
    /// If one of the closures does. An object whose test or reset panics is destroyed.
    #[inline]
    #[must_use]
    #[allow(clippy::mut_from_ref, reason = "each call gives a different object")]
    pub fn take(&self) -> &mut T {
        let cell = self.cells.next();
        if let Cell::Used(value) = cell {
            let reuse = || {
                let is_kept = self.keep_if.as_ref().is_none_or(|test| test(value));
                if is_kept {
                    (self.reset)(value);
                }
                is_kept
            };
            match unwind::catch(reuse) {
                Ok(true) => {}
                Ok(false) => self.fill(cell),
                Err(payload) => self.fail(cell, payload),
            }
        } else {
            self.fill(cell);
        }
        match cell {
            Cell::Used(value) | Cell::New(value) => value,
            Cell::Empty => unreachable!("the cell has just been filled"),
        }
    }

    /// Gives the cell an object that has never been used. It is out of line, as is `fail`, because its
    /// stack frame holds a whole `T`.
    #[cold]
    #[inline(never)]
    fn fill(&self, cell: &mut Cell<T>) {
        let fill = || {
            *cell = Cell::Used(match mem::take(cell) {
                Cell::New(value) => value,
                old => {
                    self.destroy(old);
                    self.make()
                }
            });
        };
        if let Err(payload) = unwind::catch(fill) {
            self.fail(cell, payload);
        }
    }

    fn make(&self) -> T {
        let value = (self.create)();
        self.counts.created.fetch_add(1, Relaxed);
        value
    }

    /// Drops the cell's object, if it has one. It counts the object first, since the drop can panic.
    fn destroy(&self, cell: Cell<T>) {
        let has_object = !matches!(cell, Cell::Empty);
        self.counts.destroyed.fetch_add(u64::from(has_object), Relaxed);
    }

    /// Ends a take whose closure has panicked.
    #[cold]
    #[inline(never)]
    fn fail(&self, cell: &mut Cell<T>, payload: unwind::Payload) -> ! {
        self.cells.count_failure();
        unwind::ignore(|| self.destroy(mem::take(cell)));
        panic::resume_unwind(payload)
    }

    /// The objects that have been taken in this frame, so that it can submit what its jobs have recorded.
    ///
    /// Those of one thread come in the order of its takes. The order between threads depends on their timing, so if it
    /// matters, keep a key in each object.
    ///
    /// ```
    /// let mut lists = magpool::FramePool::<Vec<&str>>::default();
    /// std::thread::scope(|jobs| {
    ///     jobs.spawn(|| lists.take().push("draw the sky"));
    ///     jobs.spawn(|| lists.take().extend(["draw a tree", "draw a rock"]));
    /// });
    /// assert_eq!(lists.iter_mut().flatten().count(), 3);
    /// lists.reset();
    /// assert_eq!(lists.iter_mut().count(), 0);
    /// ```
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.cells.lent_mut().filter_map(|cell| match cell {
            Cell::Used(value) => Some(value),
            // Its take has failed.
            Cell::New(_) | Cell::Empty => None,
        })
    }

    /// Ends the frame, so that every object is idle again. It touches none of them, so its time
    /// does not depend on how many there are.
    ///
    /// So an object keeps what it holds until its next take. If that is another pool's guard, let go of it first:
    ///
    /// ```
    /// let buffers = magpool::Pool::<Vec<u8>>::default();
    /// let mut uploads = magpool::FramePool::new(Vec::new, Vec::clear);
    /// uploads.take().push(buffers.take_owned());
    ///
    /// uploads.iter_mut().for_each(Vec::clear);
    /// uploads.reset();
    /// assert_eq!(buffers.stats().in_use, 0);
    /// ```
    pub fn reset(&mut self) {
        self.cells.rewind();
    }

    /// How many objects exist.
    pub fn size(&self) -> usize {
        self.counts.alive() as usize
    }

    /// The pool's counts. An object is in use from its take until the frame ends.
    pub fn stats(&self) -> Stats {
        let size = self.size();
        self.counts.stats(size, size.saturating_sub(self.cells.lent()), Stats::default())
    }

    /// Ends the frame, and makes objects until there are `size`, so that the next frame need not.
    /// Their first take skips the reset.
    ///
    /// ```
    /// let mut frame = magpool::FramePool::<String>::default();
    /// frame.prewarm(100);
    /// frame.take().push('a');
    /// assert_eq!((frame.stats().in_use, frame.stats().idle), (1, 99));
    /// ```
    pub fn prewarm(&mut self, size: usize) {
        let mut objects = self.remove_all();
        let missing = size.saturating_sub(objects.len());
        Deferred::scope(|panics| {
            panics.run(|| {
                for _ in 0..missing {
                    objects.push(Cell::New(self.make()));
                }
            });
            self.cells.replace(objects);
        });
    }

    /// Ends the frame, and destroys objects until `keep` are left. Says how many it destroyed.
    ///
    /// ```
    /// let mut frame = magpool::FramePool::<String>::default();
    /// for _ in 0..100 {
    ///     frame.take().push('a');
    /// }
    /// assert_eq!(frame.trim(10), 90);
    /// ```
    pub fn trim(&mut self, keep: usize) -> usize {
        self.reset();
        let surplus = self.size().saturating_sub(keep);
        if surplus > 0 {
            let mut objects = self.remove_all();
            self.cells.replace(objects.drain(..keep));
            Deferred::scope(|panics| {
                for object in objects {
                    panics.run(|| self.destroy(object));
                }
            });
        }
        surplus
    }

    fn remove_all(&mut self) -> Vec<Cell<T>> {
        let mut objects = Vec::new();
        for cell in self.cells.iter_mut() {
            if !matches!(cell, Cell::Empty) {
                objects.push(mem::take(cell));
            }
        }
        objects
    }
}

impl<T: Default + Reset + Send + 'static> Default for FramePool<T> {
    /// An empty pool, which uses `T`'s own `default` and `reset`.
    fn default() -> Self {
        Self::new(T::default, T::reset)
    }
}

impl<T> Drop for FramePool<T> {
    fn drop(&mut self) {
        Deferred::scope(|panics| {
            for cell in self.cells.iter_mut() {
                panics.run(|| *cell = Cell::Empty);
            }
        });
    }
}

impl<T> fmt::Debug for FramePool<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FramePool").field("size", &self.size()).finish()
    }
}
