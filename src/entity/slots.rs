//! Where the objects lie, live and idle, and how many there are.

use super::bits::Bits;
use super::id::{EntityId, Version};
use crate::common::unwind;
use std::{mem, panic};

/// A live slot is always filled. Any other is filled if an idle object lies in it.
///
/// A filled slot has a whole id, although its index is known. For most objects that takes only what would be padding,
/// and it spares a pass the counting.
pub(super) enum Slot<T> {
    Filled { id: EntityId<T>, object: T },
    Empty { version: Version },
}

impl<T> Slot<T> {
    #[inline(always)]
    pub(super) fn version(&self) -> Version {
        let (Self::Filled { id: EntityId { version, .. }, .. } | Self::Empty { version }) = self;
        *version
    }

    #[inline(always)]
    pub(super) fn set_version(&mut self, new: Version) {
        let (Self::Filled { id: EntityId { version, .. }, .. } | Self::Empty { version }) = self;
        *version = new;
    }

    #[inline(always)]
    pub(super) fn is_filled(&self) -> bool {
        matches!(self, Self::Filled { .. })
    }

    #[inline(always)]
    pub(super) fn is_live(&self) -> bool {
        matches!(self, Self::Filled { id, .. } if id.version.is_live())
    }

    /// The id and the object of a filled slot.
    #[inline(always)]
    pub(super) fn entity(&self) -> (EntityId<T>, &T) {
        let Self::Filled { id, object } = self else { unreachable!("the slot has no object") };
        (*id, object)
    }

    #[inline(always)]
    pub(super) fn entity_mut(&mut self) -> (EntityId<T>, &mut T) {
        let (id, object) = self.parts_mut();
        (*id, object)
    }

    /// Makes the id of a live slot stale, and gives the object, which is now due for its reset.
    #[inline(always)]
    pub(super) fn release(&mut self) -> &mut T {
        let (id, object) = self.parts_mut();
        id.version = id.version.released();
        object
    }

    #[inline(always)]
    pub(super) fn parts_mut(&mut self) -> (&mut EntityId<T>, &mut T) {
        let Self::Filled { id, object } = self else { unreachable!("the slot has no object") };
        (id, object)
    }
}

pub(super) struct Slots<T> {
    all: Vec<Slot<T>>,
    filled: Bits,
    /// Where the last search for an idle object ended. The next one goes on from there, so that finding all of them
    /// takes one trip through `filled`.
    searched_to: usize,
    /// How many slots are filled.
    size: usize,
    created: u64,
}

impl<T> Slots<T> {
    pub(super) fn new() -> Self {
        Self {
            all: Vec::new(),
            filled: Bits::default(),
            searched_to: usize::MAX,
            size: 0,
            created: 0,
        }
    }

    #[inline(always)]
    pub(super) fn all(&self) -> &[Slot<T>] {
        &self.all
    }

    /// The caller must neither fill nor empty them.
    #[inline(always)]
    pub(super) fn all_mut(&mut self) -> &mut [Slot<T>] {
        &mut self.all
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn created(&self) -> u64 {
        self.created
    }

    /// Gives a slot the version that it starts with. If it is the first beyond the end, it is added.
    #[inline(always)]
    pub(super) fn open(&mut self, index: usize, version: Version) {
        match self.all.get_mut(index) {
            Some(slot) => slot.set_version(version),
            None => {
                self.all.push(Slot::Empty { version });
                self.filled.extend_to(index);
            }
        }
    }

    /// Adds empty slots until there are `len`.
    pub(super) fn grow_to(&mut self, len: usize) {
        if len > self.all.len() {
            self.all.resize_with(len, || Slot::Empty { version: Version::FIRST });
            self.filled.resize(len);
        }
    }

    /// Frees the slots from `len` on, as far as the others have room for their objects.
    pub(super) fn shrink_to(&mut self, len: usize) {
        let len = len.max(self.size);
        let mut to = 0;
        for from in len..self.all.len() {
            if let Some(object) = self.take(from) {
                while self.filled.contains(to) {
                    to += 1;
                }
                self.put(to, object);
            }
        }
        self.all.truncate(len);
        self.all.shrink_to_fit();
        self.filled.resize(len);
        self.filled.shrink_to_fit();
    }

    /// Puts a new object into an empty slot.
    #[inline(always)]
    pub(super) fn add(&mut self, index: usize, object: T) {
        self.put(index, object);
        self.size += 1;
        self.created += 1;
    }

    /// Destroys the slot's object, if it has one. The counts are right even if its drop panics.
    pub(super) fn destroy(&mut self, index: usize) {
        if let Some(object) = self.take(index) {
            self.size -= 1;
            drop(object);
        }
    }

    /// Destroys an object whose reset or copy has panicked, and passes that panic on.
    #[cold]
    #[inline(never)]
    pub(super) fn fail(&mut self, index: usize, payload: unwind::Payload) -> ! {
        unwind::ignore(|| self.destroy(index));
        panic::resume_unwind(payload)
    }

    /// A filled slot that is not among the `live` ones.
    pub(super) fn find_idle(&mut self, live: &Bits) -> Option<usize> {
        self.searched_to = self.filled.find_without(live, self.searched_to)?;
        Some(self.searched_to)
    }

    /// Gives the first slots the versions of `originals`, and copies the live objects of those. `live` says which they
    /// are. A slot whose copy panics is left not live, and is in the list that this gives, with its panic.
    pub(super) fn copy_from(
        &mut self,
        originals: &[Slot<T>],
        live: &Bits,
    ) -> Vec<(usize, unwind::Payload)>
    where
        T: Clone,
    {
        // An idle object has allocations to reuse, and one more object could be more than the cap allows.
        let mut to = usize::MAX;
        while let Some(empty) = live.find_without(&self.filled, to)
            && let Some(idle) = self.find_idle(live)
        {
            to = empty;
            self.move_object(idle, to);
        }

        let mut failures = Vec::new();
        for (slot, original) in self.all.iter_mut().zip(originals) {
            if !original.is_live() {
                slot.set_version(original.version());
                continue;
            }
            let (id, original) = original.entity();
            let copied = unwind::catch(|| match slot {
                Slot::Filled { id: own, object } => {
                    *own = id;
                    object.clone_from(original);
                }
                Slot::Empty { .. } => {
                    *slot = Slot::Filled { id, object: original.clone() };
                    self.filled.insert(id.index());
                    self.size += 1;
                    self.created += 1;
                }
            });
            if let Err(payload) = copied {
                slot.set_version(id.version.released());
                failures.push((id.index(), payload));
            }
        }
        failures
    }

    /// Moves a slot's object to an empty one, or leaves it if the two are the same.
    pub(super) fn move_object(&mut self, from: usize, to: usize) {
        if let Some(object) = self.take(from) {
            self.put(to, object);
        }
    }

    #[inline(always)]
    fn put(&mut self, index: usize, object: T) {
        let slot = &mut self.all[index];
        let Slot::Empty { version } = *slot else { unreachable!("the slot has two objects") };
        *slot = Slot::Filled { id: EntityId::new(index, version), object };
        self.filled.insert(index);
    }

    #[inline]
    fn take(&mut self, index: usize) -> Option<T> {
        let slot = &mut self.all[index];
        let empty = Slot::Empty { version: slot.version() };
        let Slot::Filled { object, .. } = mem::replace(slot, empty) else { return None };
        self.filled.remove(index);
        Some(object)
    }
}
