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
mod value;

pub(crate) use identity::{ExitJob, Thread, thread_number};
pub(crate) use value::{OwnLines, Value};

use crate::sync::{Acquire, AtomicPtr, AtomicUsize, Mutex, MutexGuard, Relaxed, Release};
use crate::sync::{Hint, capacity, global, load_own, unlikely};
use identity::{Name, THIS_COPY, Threads};
use std::marker::PhantomData;
use std::mem;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use value::Owned;

/// So many unused entries at each end of a table keep other data off its cache lines. To align it would cost a new
/// pool more time.
const MARGIN: usize = capacity(3, 0);
/// Most pools meet no more threads than this, and so never outgrow their first table.
const SHORTEST: usize = capacity(4, 2);

// In this order, and with the gap, so that writes to the lock stay off the line that lookups read.
#[repr(C)]
pub(crate) struct PerThread<V: ?Sized> {
    /// The head of the newest table.
    table: AtomicPtr<Entry<V>>,
    /// A copy of its mask, which can lag. It lets a lookup load both at once.
    mask: AtomicUsize,
    threads: &'static Threads,
    /// How many holders have not retired, to read without the lock.
    len: Hint,
    gap: [u8; 40],
    locked: Mutex<Locked<V>>,
    /// Gives the bounds of `OnceLock`: any thread may make a value, share it or drop it.
    bounds: PhantomData<std::sync::OnceLock<Box<V>>>,
}

struct Locked<V: ?Sized> {
    tables: Tables<V>,
    holders: Vec<Holder<V>>,
    /// So many holders at the end have exited, and only wait to be freed.
    retired: usize,
}

/// A thread and its value.
struct Holder<V: ?Sized> {
    thread: Arc<Thread>,
    value: Owned<V>,
    /// The value that it had before, which a `Local` may still point to.
    replaced: Option<Owned<V>>,
}

/// A place in a table. It lasts as long as its container, whoever comes to own it.
#[repr(C, align(16))]
pub(crate) struct Entry<V: ?Sized> {
    /// The address of a thread's record, or zero.
    owner: AtomicUsize,
    /// Only the owner reads this, having written it itself or received it with the table. So both
    /// fields are used with `Relaxed`.
    value: AtomicPtr<()>,
    of: PhantomData<fn(&V) -> &V>,
}

// A lookup counts in bytes from the head.
const _: () = assert!(size_of::<Entry<()>>() == Name::STRIDE && Name::STRIDE.is_power_of_two());

/// Between its margins, a head and then a power of two of entries. The head's `owner` is the mask: the offset of the last.
struct Table<V: ?Sized>(Vec<Entry<V>>);

// For a container that has no value yet.
global! { fn empty_table() -> Table<()> = Table::new(1); }

impl<V: ?Sized> Table<V> {
    fn new(length: usize) -> Self {
        assert!(length.is_power_of_two());
        let entry = |_| Entry {
            owner: AtomicUsize::new(0),
            value: AtomicPtr::new(ptr::null_mut()),
            of: PhantomData,
        };
        let table = Self((0..MARGIN + 1 + length + MARGIN).map(entry).collect());
        table.mask_cell().store((length - 1) * Name::STRIDE, Relaxed);
        table
    }

    fn mask_cell(&self) -> &AtomicUsize {
        &self.0[MARGIN].owner
    }

    fn mask(&self) -> usize {
        load_own(self.mask_cell())
    }

    fn head(&self) -> *mut Entry<V> {
        self.0.as_ptr().wrapping_add(MARGIN).cast_mut()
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
    unsafe fn insert(&self, Holder { thread, value, .. }: &Holder<V>) -> bool {
        let entry = self.entry(thread.name());
        let is_free = entry.owner.load(Relaxed) == 0;
        if is_free {
            entry.value.store(value.address(), Relaxed);
            entry.owner.store(thread.name().address, Relaxed);
        }
        is_free
    }
}

struct Tables<V: ?Sized> {
    newest: Option<Table<V>>,
    outgrown: Vec<Table<V>>,
}

impl<V: ?Sized> Tables<V> {
    /// The thread's entry in each table that has one. A guard can still point into an outgrown table.
    fn entries_of(&self, thread: &Arc<Thread>) -> impl Iterator<Item = &Entry<V>> {
        let name = thread.name();
        let entries = self.outgrown.iter().chain(&self.newest).map(move |table| table.entry(name));
        entries.filter(move |entry| entry.owner.load(Relaxed) == name.address)
    }
}

impl<V: ?Sized> Entry<V> {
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
        // this thread and no earlier one, and the entry has its value.
        Some(Local(unsafe { NonNull::new_unchecked(self.value.load(Relaxed)) }, PhantomData))
    }
}

impl<V: ?Sized> PerThread<V> {
    pub(crate) fn new() -> Self {
        Self {
            table: AtomicPtr::new(empty_table().head().cast()),
            mask: AtomicUsize::new(0),
            threads: &THIS_COPY,
            len: Hint::new(0),
            gap: [0; 40],
            locked: Mutex::new(Locked {
                tables: Tables { newest: None, outgrown: Vec::new() },
                holders: Vec::new(),
                retired: 0,
            }),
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
    ) -> Option<Local<'_, V>>
    where
        V: Sized,
    {
        self.local().or_else(|| self.lock().local_or(|| Box::new(OwnLines(make())), last_look))
    }

    /// How many values `Roster::iter` would give. It can miss one that another thread is adding.
    pub(crate) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    /// All the values, with no need to lock.
    pub(crate) fn values(&mut self) -> impl Iterator<Item = &V> {
        self.locked.get_mut().holders.iter().map(|holder| holder.value.get())
    }

    pub(crate) fn lock(&self) -> Roster<'_, V> {
        Roster { container: self, locked: self.locked.lock() }
    }

    pub(crate) fn try_lock(&self) -> Option<Roster<'_, V>> {
        Some(Roster { container: self, locked: self.locked.try_lock()? })
    }
}

/// All threads' values, locked.
pub(crate) struct Roster<'a, V: ?Sized> {
    container: &'a PerThread<V>,
    locked: MutexGuard<'a, Locked<V>>,
}

impl<'a, V: ?Sized> Roster<'a, V> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = Member<'_, V>> + Clone {
        let threads = self.container.threads;
        let Locked { holders, retired, .. } = &*self.locked;
        holders[..holders.len() - retired].iter().map(move |holder| Member { holder, threads })
    }

    /// This thread's value, if it has one.
    pub(crate) fn local(&self) -> Option<Local<'a, V>> {
        self.container.local()
    }

    /// This thread's value, made on first use, after a `remove_exited`. `None` late in the thread's exit.
    pub(crate) fn local_or(
        &mut self,
        make: impl FnOnce() -> Box<OwnLines<V>>,
        last_look: impl FnMut(Member<'_, V>),
    ) -> Option<Local<'a, V>> {
        if let Some(own) = self.local() {
            return Some(own);
        }
        let thread = (self.container.threads.current)()?;
        self.remove_exited(last_look);
        let value = Owned::new(make());
        let Locked { tables, holders, .. } = &mut *self.locked;
        if holders.is_empty() {
            // Many pools never meet a second thread.
            holders.reserve_exact(1);
        }
        holders.push(Holder { thread, value, replaced: None });
        self.container.len.store(holders.len(), Relaxed);
        let fits = match &tables.newest {
            // SAFETY: the value is in `holders`, which only `remove_exited` takes it from.
            Some(table) => unsafe { table.insert(&holders[holders.len() - 1]) },
            None => false,
        };
        if !fits {
            self.grow();
        }
        self.local()
    }

    /// Gives this thread another value in place of the one that it has. It can do so once.
    pub(crate) fn replace_local(&mut self, value: Box<OwnLines<V>>) {
        let name = (self.container.threads.name)();
        let Locked { tables, holders, .. } = &mut *self.locked;
        let holder = holders.iter_mut().find(|it| it.thread.name().address == name.address);
        let holder = holder.filter(|it| it.replaced.is_none()).expect("it has its first value");
        holder.replaced = Some(mem::replace(&mut holder.value, Owned::new(value)));
        for entry in tables.entries_of(&holder.thread) {
            entry.value.store(holder.value.address(), Relaxed);
        }
    }

    /// Doubles the table until each thread has an entry of its own. That ends, because the numbers of
    /// threads that have not exited differ.
    fn grow(&mut self) {
        let Locked { tables, holders, .. } = &mut *self.locked;
        let mut length =
            tables.newest.as_ref().map_or(SHORTEST, |old| 2 * (old.mask() / Name::STRIDE + 1));
        let table = loop {
            let table = Table::new(length);
            let mut all_fit = true;
            for holder in holders.iter() {
                // SAFETY: as in `local_or`.
                all_fit &= unsafe { table.insert(holder) };
            }
            if all_fit {
                break table;
            }
            length *= 2;
        };
        let (head, mask) = (table.head(), table.mask());
        tables.outgrown.extend(tables.newest.replace(table));
        // Release: pairs with the Acquire in `PerThread::head`; publishes the table.
        self.container.table.store(head, Release);
        // Release: pairs with the Acquire in `PerThread::entry`; publishes a table that long.
        self.container.mask.store(mask, Release);
    }

    /// Hides the values of threads that have exited from `iter`, each after a `last_look`. It frees nothing.
    pub(crate) fn retire_exited(&mut self, mut last_look: impl FnMut(Member<'_, V>)) {
        let (Locked { holders, retired, .. }, threads) =
            (&mut *self.locked, self.container.threads);
        for at in (0..holders.len() - *retired).rev() {
            let holder = &holders[at];
            if holder.thread.has_exited() {
                last_look(Member { holder, threads });
                *retired += 1;
                let first_retired = holders.len() - *retired;
                holders.swap(at, first_retired);
                self.container.len.store(first_retired, Relaxed);
            }
        }
    }

    /// Drops the values of threads that have exited, each after one `last_look` here or in `retire_exited`.
    #[inline]
    pub(crate) fn remove_exited(&mut self, last_look: impl FnMut(Member<'_, V>)) {
        self.retire_exited(last_look);
        if self.locked.retired > 0 {
            self.free_retired();
        }
    }

    fn free_retired(&mut self) {
        let Locked { tables, holders, retired } = &mut *self.locked;
        let first_retired = holders.len() - mem::take(retired);
        for holder in holders.drain(first_retired..) {
            for entry in tables.entries_of(&holder.thread) {
                entry.owner.store(0, Relaxed);
            }
        }
        holders.shrink_to(4 * holders.len().max(1));
    }
}

/// This thread's value. No other thread has one to the same value, since this is not `Send`.
pub(crate) struct Local<'a, V: ?Sized>(NonNull<()>, PhantomData<&'a V>);

impl<'a, V: Value + ?Sized> Local<'a, V> {
    #[inline(always)]
    pub(crate) fn get(self) -> &'a V {
        // SAFETY: it is the address of a value, and a thread's values stay until it exits.
        unsafe { V::at(self.0) }
    }
}

impl<V: ?Sized> Clone for Local<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V: ?Sized> Copy for Local<'_, V> {}

impl<V: Value + ?Sized> Deref for Local<'_, V> {
    type Target = V;

    #[inline(always)]
    fn deref(&self) -> &V {
        self.get()
    }
}

/// Any thread's value, while this thread holds the lock.
pub(crate) struct Member<'a, V: ?Sized> {
    holder: &'a Holder<V>,
    threads: &'static Threads,
}

impl<'a, V: ?Sized> Member<'a, V> {
    pub(crate) fn get(&self) -> &'a V {
        self.holder.value.get()
    }

    pub(crate) fn thread(&self) -> &'a Thread {
        &self.holder.thread
    }

    /// Whether its owner may be using it now. A thread is not if it is this one, or has exited.
    pub(crate) fn may_be_in_use(&self) -> bool {
        let owner = &self.holder.thread;
        owner.name().address != (self.threads.name)().address && !owner.has_exited()
    }
}

impl<V: ?Sized> Clone for Member<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V: ?Sized> Copy for Member<'_, V> {}

impl<V: ?Sized> Deref for Member<'_, V> {
    type Target = V;

    fn deref(&self) -> &V {
        self.get()
    }
}
