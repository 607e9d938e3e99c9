//! One value for each thread, which belongs to a container and not to the thread.
//!
//! `thread_local!` would not do: its values are out of every other thread's reach, and there is one
//! for each type, not for each pool. Here a thread finds its own value in a table, with no lock:
//!
//! ```text
//! thread's number & mask ──▶ entry { owner, value } ──▶ value
//! ```
//!
//! The table doubles until no two threads share an entry, so every thread's lookup takes the same
//! steps. Lookups announce nothing, so outgrown tables stay until the container drops; together
//! they are smaller than the newest.
//!
//! All else happens under one lock, through a [`Roster`]: adding a value, looking at other threads'
//! values, and removing those of threads that have exited. That is the whole proof that no value is
//! freed under a reader: a [`Local`] is used only by a thread that has not exited, and a [`Member`]
//! only under the lock.

mod identity;

pub(crate) use identity::{ExitJob, Thread, thread_number};

use crate::sync::{Acquire, AtomicPtr, AtomicUsize, Mutex, MutexGuard, Relaxed, Release};
use crate::sync::{capacity, global, load_own, unlikely};
use identity::{Name, THIS_COPY, Threads};
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::{array, iter};

/// The entries in a cache line.
const LINE: usize = 4;
/// Most programs have no more threads than this, and so never outgrow their first table.
const SHORTEST: usize = capacity(8, 2);

// In this order, and with the gap, so that writes to the lock stay off the line that lookups read.
#[repr(C)]
pub(crate) struct PerThread<V> {
    /// The head of the newest table.
    table: AtomicPtr<Entry<V>>,
    /// A copy of its mask, which can lag. It lets a lookup load both at once.
    mask: AtomicUsize,
    threads: &'static Threads,
    gap: [u8; 40],
    locked: Mutex<Locked<V>>,
    /// Gives the bounds of `OnceLock`: any thread may make a value, share it or drop it.
    bounds: PhantomData<std::sync::OnceLock<Box<V>>>,
}

struct Locked<V> {
    /// The newest is last.
    tables: Vec<Table<V>>,
    values: Vec<(Arc<Thread>, Owned<V>)>,
}

/// A place in a table. It lasts as long as its container, whoever comes to own it.
#[repr(C, align(16))]
pub(crate) struct Entry<V> {
    /// The address of a thread's record, or zero.
    owner: AtomicUsize,
    /// Only the owner reads this, having written it itself or received it with the table. So both
    /// fields are used with `Relaxed`.
    value: AtomicPtr<V>,
}

// A lookup counts in bytes from the head, so the entries must lie side by side, with no padding between lines.
const _: () = assert!(size_of::<Entry<()>>() == Name::STRIDE && Name::STRIDE.is_power_of_two());
const _: () = assert!(size_of::<OwnLines<[Entry<()>; LINE]>>() == LINE * Name::STRIDE);

/// A head, and then a power of two of entries. The head's `owner` is the mask: the offset of the last.
struct Table<V>(Vec<OwnLines<[Entry<V>; LINE]>>);

/// Keeps other data off a value's cache lines.
#[repr(C, align(64))]
struct OwnLines<V>(V);

/// Like a `Box`, but other pointers to the value stay valid when this moves.
struct Owned<V>(NonNull<OwnLines<V>>);

// SAFETY: it owns its value, as a `Box` does.
unsafe impl<V: Send> Send for Owned<V> {}

impl<V> Owned<V> {
    fn new(value: V) -> Self {
        Self(NonNull::from(Box::leak(Box::new(OwnLines(value)))))
    }

    fn get(&self) -> &V {
        // SAFETY: the value lives until `self` drops.
        unsafe { &self.0.as_ref().0 }
    }
}

impl<V> Drop for Owned<V> {
    fn drop(&mut self) {
        // SAFETY: the pointer is from a leaked `Box`. The value's thread has exited, or the container
        // is dropping, so no `Local` is left.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

// For a container that has no value yet.
global! { fn empty_table() -> Table<()> = Table::new(1); }

impl<V> Table<V> {
    fn new(length: usize) -> Self {
        assert!(length.is_power_of_two());
        let entry =
            |_| Entry { owner: AtomicUsize::new(0), value: AtomicPtr::new(ptr::null_mut()) };
        let lines = iter::repeat_with(|| OwnLines(array::from_fn(entry)));
        let table = Self(lines.take(length / LINE + 1).collect());
        table.mask_cell().store((length - 1) * Name::STRIDE, Relaxed);
        table
    }

    fn mask_cell(&self) -> &AtomicUsize {
        let OwnLines(first_line) = &self.0[0];
        &first_line[0].owner
    }

    fn mask(&self) -> usize {
        load_own(self.mask_cell())
    }

    fn head(&self) -> *mut Entry<V> {
        self.0.as_ptr().cast_mut().cast()
    }

    fn entry(&self, name: Name) -> &Entry<V> {
        // SAFETY: the table is borrowed for as long.
        unsafe { Entry::after(self.head(), name, None) }
    }

    /// False if another thread has the entry.
    ///
    /// # Safety
    ///
    /// The value stays until its thread has exited, and the entry is cleared before the record is let go.
    unsafe fn insert(&self, (thread, value): &(Arc<Thread>, Owned<V>)) -> bool {
        let entry = self.entry(thread.name());
        let is_free = entry.owner.load(Relaxed) == 0;
        if is_free {
            entry.value.store(value.0.as_ptr().cast(), Relaxed);
            entry.owner.store(thread.name().address, Relaxed);
        }
        is_free
    }
}

impl<V> Entry<V> {
    /// # Safety
    ///
    /// `head` is that of a table which lasts for `'a`. The mask, if given, is at most the table's own.
    #[inline(always)]
    unsafe fn after<'a>(head: *const Self, name: Name, mask: Option<usize>) -> &'a Self {
        // SAFETY: the table is there.
        let own_mask = || load_own(unsafe { &(*head).owner });
        debug_assert!(mask.is_none_or(|mask| mask <= own_mask()));
        // SAFETY: the offset is a multiple of an entry's size, and the mask keeps it in the table.
        unsafe { &*head.add(1).byte_add(name.offset & mask.unwrap_or_else(own_mask)) }
    }

    /// The value, if the entry is this thread's. In a plugin, no entry of its host's is.
    #[inline(always)]
    pub(crate) fn local(&self) -> Option<Local<'_, V>> {
        // SAFETY: it is this thread's name.
        unsafe { self.local_of(identity::name()) }
    }

    /// # Safety
    ///
    /// The name is the calling thread's, in any copy of the crate.
    #[inline(always)]
    unsafe fn local_of(&self, this_thread: Name) -> Option<Local<'_, V>> {
        if self.owner.load(Relaxed) != this_thread.address {
            unlikely();
            return None;
        }
        // SAFETY: an entry is cleared before its owner's record is let go, so the address stands for
        // this thread and no earlier one. A thread's value stays until it exits.
        Some(Local(unsafe { self.value.load(Relaxed).as_ref().unwrap_unchecked() }, PhantomData))
    }
}

impl<V> PerThread<V> {
    pub(crate) fn new() -> Self {
        Self {
            table: AtomicPtr::new(empty_table().head().cast()),
            mask: AtomicUsize::new(0),
            threads: &THIS_COPY,
            gap: [0; 40],
            locked: Mutex::new(Locked { tables: Vec::new(), values: Vec::new() }),
            bounds: PhantomData,
        }
    }

    #[inline(always)]
    fn head(&self) -> *const Entry<V> {
        // Acquire: pairs with the Release on `table` in `Roster::grow`; receives the table.
        self.table.load(Acquire)
    }

    /// Where this thread's value is, which the caller can keep to find it again. It can be the wrong
    /// entry while the table grows, and always is in a plugin.
    #[inline(always)]
    pub(crate) fn entry(&self) -> &Entry<V> {
        // Acquire: pairs with the Release on `mask` in `Roster::grow`; receives a table that long.
        let mask = self.mask.load(Acquire);
        // SAFETY: tables last as long as `self`. This one is the mask's, or a newer and longer one.
        unsafe { Entry::after(self.head(), identity::name(), Some(mask)) }
    }

    /// This thread's value, if it has one. It is wait-free.
    #[inline]
    pub(crate) fn local(&self) -> Option<Local<'_, V>> {
        let name = (self.threads.name)();
        // SAFETY: tables last as long as `self`, and it is this thread's name.
        unsafe { Entry::after(self.head(), name, None).local_of(name) }
    }

    /// This thread's value, as `Roster::local_or` gives it. It locks only to make one.
    pub(crate) fn local_or(
        &self,
        make: impl FnOnce() -> V,
        last_look: impl FnMut(Member<'_, V>),
    ) -> Option<Local<'_, V>> {
        self.local().or_else(|| self.lock().local_or(make, last_look))
    }

    pub(crate) fn lock(&self) -> Roster<'_, V> {
        Roster { container: self, locked: self.locked.lock() }
    }

    pub(crate) fn try_lock(&self) -> Option<Roster<'_, V>> {
        Some(Roster { container: self, locked: self.locked.try_lock()? })
    }
}

/// All threads' values, locked.
pub(crate) struct Roster<'a, V> {
    container: &'a PerThread<V>,
    locked: MutexGuard<'a, Locked<V>>,
}

impl<'a, V> Roster<'a, V> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = Member<'_, V>> + Clone {
        let threads = self.container.threads;
        let values = self.locked.values.iter();
        values.map(move |(thread, value)| Member { value: value.get(), thread, threads })
    }

    /// This thread's value, if it has one.
    pub(crate) fn local(&self) -> Option<Local<'a, V>> {
        self.container.local()
    }

    /// This thread's value, made on first use, after a `remove_exited`. `None` late in the thread's exit.
    pub(crate) fn local_or(
        &mut self,
        make: impl FnOnce() -> V,
        last_look: impl FnMut(Member<'_, V>),
    ) -> Option<Local<'a, V>> {
        if let Some(own) = self.local() {
            return Some(own);
        }
        let thread = (self.container.threads.current)()?;
        self.remove_exited(last_look);
        let value = Owned::new(make());
        let Locked { tables, values } = &mut *self.locked;
        values.push((thread, value));
        let fits = match tables.last() {
            // SAFETY: the value is in `values`, which only `remove_exited` takes it from.
            Some(table) => unsafe { table.insert(&values[values.len() - 1]) },
            None => false,
        };
        if !fits {
            self.grow();
        }
        self.local()
    }

    /// Doubles the table until each thread has an entry of its own. That ends, because the numbers of
    /// threads that have not exited differ.
    fn grow(&mut self) {
        let Locked { tables, values } = &mut *self.locked;
        let mut length = tables.last().map_or(SHORTEST, |old| 2 * (old.mask() / Name::STRIDE + 1));
        let table = loop {
            let table = Table::new(length);
            let mut all_fit = true;
            for value in values.iter() {
                // SAFETY: as in `local_or`.
                all_fit &= unsafe { table.insert(value) };
            }
            if all_fit {
                break table;
            }
            length *= 2;
        };
        let (head, mask) = (table.head(), table.mask());
        tables.push(table);
        // Release: pairs with the Acquire in `PerThread::head`; publishes the table.
        self.container.table.store(head, Release);
        // Release: pairs with the Acquire in `PerThread::entry`; publishes a table that long.
        self.container.mask.store(mask, Release);
    }

    /// Drops the values of threads that have exited, each after a `last_look`.
    pub(crate) fn remove_exited(&mut self, mut last_look: impl FnMut(Member<'_, V>)) {
        let (Locked { tables, values }, threads) = (&mut *self.locked, self.container.threads);
        for (thread, value) in values.extract_if(.., |(thread, _)| thread.has_exited()) {
            // Old tables too, since a guard can still point into one.
            for table in tables.iter() {
                let owner = &table.entry(thread.name()).owner;
                if owner.load(Relaxed) == thread.name().address {
                    owner.store(0, Relaxed);
                }
            }
            last_look(Member { value: value.get(), thread: &thread, threads });
        }
        values.shrink_to(4 * values.len().max(1));
    }
}

/// This thread's value. No other thread has one to the same value, since this is not `Send`.
pub(crate) struct Local<'a, V>(&'a V, PhantomData<*const ()>);

impl<'a, V> Local<'a, V> {
    #[inline(always)]
    pub(crate) fn get(self) -> &'a V {
        self.0
    }
}

impl<V> Clone for Local<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Local<'_, V> {}

impl<V> Deref for Local<'_, V> {
    type Target = V;

    #[inline(always)]
    fn deref(&self) -> &V {
        self.0
    }
}

/// Any thread's value, while this thread holds the lock.
pub(crate) struct Member<'a, V> {
    value: &'a V,
    thread: &'a Arc<Thread>,
    threads: &'static Threads,
}

impl<'a, V> Member<'a, V> {
    pub(crate) fn get(&self) -> &'a V {
        self.value
    }

    pub(crate) fn thread(&self) -> &'a Thread {
        self.thread
    }

    /// Whether its owner may be using it now. A thread is not if it is this one, or has exited.
    pub(crate) fn may_be_in_use(&self) -> bool {
        self.thread.name().address != (self.threads.name)().address && !self.thread.has_exited()
    }
}

impl<V> Clone for Member<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Member<'_, V> {}

impl<V> Deref for Member<'_, V> {
    type Target = V;

    fn deref(&self) -> &V {
        self.value
    }
}
