//! The objects that handles stand for.
//!
//! A slot's state is one word, so that every race on it has one winner:
//!
//! ```text
//! | generation: 32 | LIVE | WRITER | readers: 30 |
//! ```
//!
//! The slot owns its object while it is live or borrowed. Whoever clears the last of those takes
//! the object out. An object keeps its slot for life, so a warm handle needs no free list.

use super::{Engine, Node};
use crate::raw::{PerThread, Pointer, Queue, Segments, unique_number};
use crate::sync::{
    AcqRel, Acquire, AtomicPtr, AtomicU64, AtomicUsize, Relaxed, Release, capacity, load_own,
};
use std::marker::PhantomData;
use std::num::{NonZeroU32, NonZeroU64};
use std::ptr;

const LIVE: u64 = 1 << 31;
const WRITER: u64 = 1 << 30;
const BORROWS: u64 = LIVE - 1;

/// A thread claims this many slots at once, so that two threads seldom share a cache line.
const BLOCK: usize = capacity(16, 2);

/// What a handle holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id {
    pub(crate) table: NonZeroU64,
    pub(crate) index: u32,
    pub(crate) generation: u32,
}

pub(crate) enum Denied {
    Stale,
    Busy,
    WrongPool,
}

/// The sole right to fill a slot of the table of the node that holds it: the slot's index plus one.
pub(super) struct Claim(NonZeroU32);

pub(super) struct Table<T> {
    /// Tells this pool's handles from others'.
    id: NonZeroU64,
    slots: Segments<Slot<T>>,
    /// How many slots have been handed to threads.
    claimed: AtomicUsize,
    /// Each thread's next slot. At a multiple of `BLOCK`, it needs a new block.
    cursors: PerThread<AtomicUsize>,
    /// The slots of objects that are gone.
    vacated: Queue<Claim>,
}

struct Slot<T> {
    state: AtomicU64,
    /// Written by the holder of its `Claim` while the slot owns nothing; from `Box::into_raw`.
    node: AtomicPtr<()>,
    /// Gives the bounds of a mutex. Sharing needs `T: Sync` as well, which `borrow` demands.
    bounds: PhantomData<std::sync::Mutex<T>>,
}

#[inline]
fn generation(state: u64) -> u32 {
    (state >> 32) as u32
}

#[inline]
fn is_live(state: u64, id: Id) -> bool {
    state & !BORROWS == unborrowed(id.generation)
}

#[inline]
fn unborrowed(generation: u32) -> u64 {
    u64::from(generation) << 32 | LIVE
}

impl<T> Slot<T> {
    fn new() -> Self {
        Self {
            state: AtomicU64::new(0),
            node: AtomicPtr::new(ptr::null_mut()),
            bounds: PhantomData,
        }
    }

    /// Changes the state of a live handle's slot as `change` says, and gives the old state.
    #[inline(always)]
    fn update(&self, id: Id, change: impl Fn(u64) -> Option<u64>) -> Result<u64, Denied> {
        // Guessing the usual state is faster than loading it first.
        let mut state = unborrowed(id.generation);
        while is_live(state, id) {
            let new = change(state).ok_or(Denied::Busy)?;
            // Acquire: pairs with the Release in `Engine::issue` and `Borrow::end`; receives the
            // object.
            match self.state.compare_exchange(state, new, Acquire, Relaxed) {
                Ok(_) => return Ok(state),
                Err(actual) => state = actual,
            }
        }
        Err(Denied::Stale)
    }

    /// # Safety
    ///
    /// The caller has just, with `Acquire`, left the slot neither live nor borrowed.
    #[inline]
    unsafe fn take(&self) -> Node<T> {
        // SAFETY: the slot owned the box, and only one thread makes that transition.
        unsafe { Node::from_raw(self.node.load(Relaxed)) }
    }
}

impl<T> Table<T> {
    fn new() -> Self {
        Self {
            id: unique_number(),
            slots: Segments::new(),
            claimed: AtomicUsize::new(0),
            cursors: PerThread::new(),
            vacated: Queue::new(),
        }
    }

    pub(super) fn vacate(&self, slot: Claim) {
        self.vacated.push(slot);
    }

    #[cold]
    fn find_slot(&self) -> Claim {
        self.vacated.pop().unwrap_or_else(|| {
            let index = match self.cursors.local_or(|| AtomicUsize::new(0)) {
                Some(cursor) => {
                    let next = Some(load_own(&cursor)).filter(|next| next % BLOCK != 0);
                    let index = next.unwrap_or_else(|| self.claimed.fetch_add(BLOCK, Relaxed));
                    cursor.store(index + 1, Relaxed);
                    index
                }
                None => self.claimed.fetch_add(BLOCK, Relaxed),
            };
            let number = u32::try_from(index + 1).ok().and_then(NonZeroU32::new);
            Claim(number.expect("the pool has used all of its 2^32 - 1 handle slots"))
        })
    }

    #[inline]
    fn slot(&self, id: Id) -> Result<&Slot<T>, Denied> {
        if id.table != self.id {
            return Err(Denied::WrongPool);
        }
        self.slots.get(id.index as usize).ok_or(Denied::Stale)
    }
}

impl<T> Engine<T> {
    pub(super) fn give_up_slot(&self, node: &Node<T>) {
        if let Some(claim) = &node.claim {
            self.table().vacate(Claim(claim.0));
        }
    }

    #[inline]
    pub(super) fn table(&self) -> &Table<T> {
        self.table.get_or_init(Table::new)
    }

    #[inline]
    fn slot(&self, id: Id) -> Result<&Slot<T>, Denied> {
        self.table.get().ok_or(Denied::WrongPool)?.slot(id)
    }

    /// Puts an object of this engine's into its slot.
    #[inline]
    pub(crate) fn issue(&self, mut node: Node<T>) -> Id {
        assert!(ptr::eq(self, &*node.permit.engine), "the object is another pool's");
        let table = self.table();
        loop {
            let index = node.claim.get_or_insert_with(|| table.find_slot()).0.get() - 1;
            let slot = &table.slots.run(index as usize, Slot::new)[0];
            // A slot that has had its last generation is never used again.
            let Some(generation) = generation(slot.state.load(Relaxed)).checked_add(1) else {
                node.claim = None;
                continue;
            };
            slot.node.store(node.into_raw(), Relaxed);
            // Release: pairs with the Acquire in `Slot::update`; publishes the object. No one else
            // writes the state of a slot that is neither live nor borrowed.
            slot.state.store(unborrowed(generation), Release);
            return Id { table: table.id, index, generation };
        }
    }

    pub(crate) fn contains(&self, id: Id) -> bool {
        self.slot(id).is_ok_and(|slot| is_live(slot.state.load(Relaxed), id))
    }

    /// One more than the highest index in use.
    pub(crate) fn slot_count(&self) -> usize {
        self.table.get().map_or(0, |table| table.claimed.load(Relaxed))
    }

    /// The live handle at an index, if there is one.
    #[inline]
    pub(crate) fn id_at(&self, index: usize) -> Option<Id> {
        let table = self.table.get()?;
        let state = table.slots.get(index)?.state.load(Relaxed);
        let id = Id { table: table.id, index: index as u32, generation: generation(state) };
        is_live(state, id).then_some(id)
    }

    /// Makes the handle stale. Gives its object, unless that is borrowed.
    #[inline]
    pub(crate) fn release(&self, id: Id) -> Result<Option<Node<T>>, Denied> {
        let slot = self.slot(id)?;
        let before = slot.update(id, |state| Some(state & !LIVE))?;
        // SAFETY: this call cleared `LIVE`, and there was no borrow.
        Ok((before & BORROWS == 0).then(|| unsafe { slot.take() }))
    }

    /// Releases every live handle, gives the unborrowed objects to `f`, and counts the handles.
    pub(crate) fn release_all(&self, mut f: impl FnMut(Node<T>)) -> usize {
        let released =
            (0..self.slot_count()).filter_map(|index| self.release(self.id_at(index)?).ok());
        released.map(|node| node.map(&mut f)).count()
    }

    #[inline]
    fn lend<A: Access>(&self, id: Id) -> Result<Borrow<'_, T, A>, Denied> {
        let slot = self.slot(id)?;
        slot.update(id, |state| (state & BORROWS < A::BELOW).then(|| state + A::UNIT))?;
        Ok(Borrow { slot, node: slot.node.load(Relaxed), access: PhantomData })
    }

    #[inline]
    pub(crate) fn borrow(&self, id: Id) -> Result<Borrow<'_, T, Shared>, Denied>
    where
        T: Sync,
    {
        self.lend(id)
    }

    #[inline]
    pub(crate) fn borrow_mut(&self, id: Id) -> Result<Borrow<'_, T, Exclusive>, Denied> {
        self.lend(id)
    }
}

/// A kind of borrow.
pub(crate) trait Access {
    /// What it adds to the state.
    const UNIT: u64;
    /// It is admitted while the state's borrows are below this.
    const BELOW: u64;
}

pub(crate) enum Shared {}

impl Access for Shared {
    const UNIT: u64 = 1;
    const BELOW: u64 = WRITER - 1;
}

pub(crate) enum Exclusive {}

impl Access for Exclusive {
    const UNIT: u64 = WRITER;
    const BELOW: u64 = 1;
}

/// Access to a slot's object. If it is dropped without `end`, the object leaks.
pub(crate) struct Borrow<'a, T, A> {
    slot: &'a Slot<T>,
    /// Null once the borrow has ended.
    node: *mut (),
    access: PhantomData<A>,
}

// SAFETY: the thread that ends a borrow may get the object, which needs `T: Send`. A `Shared`
// borrow exists only where `T: Sync`.
unsafe impl<T: Send, A> Send for Borrow<'_, T, A> {}
// SAFETY: `&Borrow` gives `&T` and nothing else.
unsafe impl<T: Sync, A> Sync for Borrow<'_, T, A> {}

impl<T, A: Access> Borrow<'_, T, A> {
    #[inline]
    pub(crate) fn get(&self) -> &T {
        // SAFETY: while the state counts this borrow, the slot keeps the object and lends it to no
        // other writer.
        unsafe { Node::<T>::value_at(self.node).as_ref() }.expect("the borrow has ended")
    }

    /// Gives the object if its handle is stale and this was the last borrow.
    #[inline]
    pub(crate) fn end(&mut self) -> Option<Node<T>> {
        if std::mem::replace(&mut self.node, ptr::null_mut()).is_null() {
            return None;
        }
        // Release: pairs with the Acquire in `Slot::update` and here; publishes this borrow's
        // accesses. Acquire: pairs with the other readers' Release here, if this one is the last.
        let before = self.slot.state.fetch_sub(A::UNIT, AcqRel);
        // SAFETY: the slot was not live, and this was its only borrow.
        (before & (LIVE | BORROWS) == A::UNIT).then(|| unsafe { self.slot.take() })
    }
}

impl<T> Borrow<'_, T, Exclusive> {
    #[inline]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        // SAFETY: as in `get`, and there is no other borrow.
        unsafe { Node::<T>::value_at(self.node).as_mut() }.expect("the borrow has ended")
    }

    /// Makes the handle stale, ends the borrow, and gives the object.
    #[inline]
    pub(crate) fn evict(&mut self) -> Node<T> {
        assert!(!std::mem::replace(&mut self.node, ptr::null_mut()).is_null());
        // Relaxed: the object was received when the borrow began, and no one has had it since.
        self.slot.state.fetch_and(!(LIVE | WRITER), Relaxed);
        // SAFETY: this was the only borrow, and the slot is no longer live.
        unsafe { self.slot.take() }
    }
}

#[cfg(test)]
mod tests {
    use crate::{HandleError, Pool, Pooled};
    use std::sync::atomic::Ordering::Relaxed;

    #[test]
    fn a_slot_retires_rather_than_wrap() {
        let pool = Pool::<String>::default();
        let first = Pooled::into_handle(pool.take());
        pool.release(first).unwrap();
        let slot = pool.engine().table().slots.get(0).unwrap();
        slot.state.store(u64::from(u32::MAX - 2) << 32, Relaxed);

        let mut released = vec![first];
        for expected_index in [0, 0, 1, 1] {
            let handle = Pooled::into_handle(pool.take());
            assert!(pool.engine().id_at(expected_index).is_some());
            for &old in &released {
                assert_eq!(pool.get(old).unwrap_err(), HandleError::Stale);
            }
            pool.release(handle).unwrap();
            released.push(handle);
        }
        assert_eq!(pool.stats().created, 1);
    }

    #[test]
    fn the_reader_count_cannot_overflow() {
        let pool = Pool::<String>::default();
        let handle = Pooled::into_handle(pool.take());
        let state = &pool.engine().table().slots.get(0).unwrap().state;
        state.fetch_add(super::WRITER - 2, Relaxed);
        let last = pool.get(handle).unwrap();
        assert_eq!(pool.get(handle).unwrap_err(), HandleError::Busy);
        drop(last);
        state.fetch_sub(super::WRITER - 2, Relaxed);
    }
}
