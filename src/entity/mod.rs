//! A pool for one owner, whose objects lie side by side and are found by id.
//!
//! ```text
//! slots   [ 3 orc | 6 idle | 4 empty | 9 elf ]     a version each, and perhaps an object
//! live      1       0        0         1           lets a pass skip what is not live
//! free    [ 2, 1 ]                                 a spawn pops, and a release pushes
//! ```
//!
//! An id is a slot's index and version. A release raises the version, and resets the object where it lies, so the
//! spawn that pops that slot next finds an object ready. After a trim, a copy or a panic the slot can be empty.
//! The spawn then moves in an idle object from any other slot, and makes one only if there is none. That keeps the cap
//! exact, and it keeps the ids independent of the idle objects.
//!
//! There is no `unsafe` here, and nothing of the engine that the shared pools run on.

mod bits;
mod id;
mod ids;
mod pass;
#[cfg(feature = "serde")]
mod save;
mod slots;

pub use id::EntityId;
pub use pass::EntityChunk;

use crate::common::error::{BuildError, TakeError};
use crate::common::reset::Reset;
use crate::common::stats::Stats;
use crate::common::unwind::{self, Deferred};
use id::{MAX_SLOTS, Version};
use ids::Ids;
use pass::Pass;
#[cfg(feature = "rayon")]
use rayon::iter::ParallelIterator;
use slots::{Slot, Slots};
use std::convert::Infallible;
use std::fmt::{self, Debug, Formatter};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

/// Holds a game's entities, finds them by id, and reuses their objects.
///
/// You [`spawn`](Self::spawn) an entity, and get an [`EntityId`] for it. When you [`release`](Self::release) it, the
/// id goes stale, and the object is reset and kept for a later spawn, with all its allocations.
///
/// The pool has one owner, like a `Vec`: reading needs `&self`, and changing needs `&mut self`. If threads must spawn
/// and release side by side, use a [`Pool`](crate::Pool) with [`Handle`](crate::Handle)s.
///
/// | To | Use |
/// |---|---|
/// | Find an entity | [`get`](Self::get), [`get_mut`](Self::get_mut), [`get_disjoint_mut`](Self::get_disjoint_mut), `pool[id]` |
/// | Make a *pass* over all of them | [`iter`](Self::iter), [`iter_mut`](Self::iter_mut), [`retain`](Self::retain) |
/// | Do that on several threads | [`chunks`](Self::chunks), or with the feature `rayon`, `par_iter`, `par_iter_mut` and `par_retain` |
/// | Take a snapshot, or roll back | [`clone_from`](Self::clone_from) |
/// | Save and load | With the feature `serde`, `Serialize` and `load` |
/// | Look after its memory | [`prewarm`](Self::prewarm), [`trim`](Self::trim), [`shrink_to_fit`](Self::shrink_to_fit), [`stats`](Self::stats) |
///
/// ```
/// let mut names = magpool::EntityPool::new(String::new, String::clear);
/// let (orc, name) = names.spawn()?;
/// name.push_str("orc");
/// assert_eq!(names[orc], "orc");
///
/// names.release(orc);
/// let (_, name) = names.spawn()?;
/// assert!(name.is_empty() && name.capacity() >= 3); // the same string, cleared
/// assert_eq!(names.get(orc), None);
/// # Ok::<(), magpool::TakeError>(())
/// ```
///
/// # Replay
///
/// The same calls give the same ids, and the same order of passes. That holds on any threads, and also after a clone,
/// a rollback, or a save and load. `trim` and `prewarm` change no id, so they may differ from run to run, but
/// `shrink_to_fit` counts among the calls. The objects replay too, if an object that has been reset is the same
/// as a new one.
///
/// A pass goes in the order of [`EntityId::index`], which is not the order of spawning.
///
/// # Panics in your code
///
/// The pool stays usable. If the factory panics, nothing is spawned. If the reset does, the entity is released all
/// the same, and its object is destroyed. A call that resets or destroys several objects gets through all of them,
/// and then passes one of the panics on.
pub struct EntityPool<T> {
    slots: Slots<T>,
    ids: Ids,
    /// Clones share them.
    functions: Arc<Functions<T>>,
    max_size: usize,
    /// The slots that the workers of `par_retain` have released. It is kept so that a warm pass allocates nothing.
    #[cfg(feature = "rayon")]
    refused: bits::SharedBits,
}

struct Functions<T> {
    create: Box<dyn Fn() -> T + Send + Sync>,
    reset: Box<dyn Fn(&mut T) + Send + Sync>,
}

impl<T> EntityPool<T> {
    /// An empty pool. `create` makes an object, and `reset` cleans one when its entity is released.
    ///
    /// The reset should touch nothing but its object, since a snapshot also runs it, on its own copies.
    pub fn new(
        create: impl Fn() -> T + Send + Sync + 'static,
        reset: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> Self {
        Self::with(Arc::new(Functions { create: Box::new(create), reset: Box::new(reset) }))
    }

    fn with(functions: Arc<Functions<T>>) -> Self {
        Self {
            slots: Slots::new(),
            ids: Ids::default(),
            functions,
            max_size: MAX_SLOTS,
            #[cfg(feature = "rayon")]
            refused: bits::SharedBits::default(),
        }
    }

    /// Caps the objects, live and idle together. A spawn fails once that many are live.
    ///
    /// ```
    /// use magpool::{EntityPool, TakeError};
    ///
    /// let mut bosses = EntityPool::<String>::default().max_size(1);
    /// assert!(bosses.spawn().is_ok());
    /// assert_eq!(bosses.spawn().unwrap_err(), TakeError::Exhausted);
    /// ```
    ///
    /// # Panics
    ///
    /// If `objects` is zero, or more entities than that are live already.
    #[must_use]
    #[track_caller]
    pub fn max_size(mut self, objects: usize) -> Self {
        let checked = BuildError::<Infallible>::check_cap("max_size", Some(objects))
            .and(BuildError::check_fits(("len", self.len()), ("max_size", Some(objects))));
        BuildError::or_panic(checked);
        self.max_size = objects.min(MAX_SLOTS);
        self.trim(self.max_size - self.len());
        self
    }

    /// Adds an entity, and gives its id and its object. That is a new object, or one that has been reset.
    ///
    /// # Errors
    ///
    /// [`Exhausted`](TakeError::Exhausted), if `max_size` entities are live, or all 2³² − 1 slots are in use.
    #[inline(always)]
    pub fn spawn(&mut self) -> Result<(EntityId<T>, &mut T), TakeError> {
        // An idle object counts towards the cap already, so reusing one needs no check of that.
        if let Some(index) = self.ids.next_free()
            && let Slot::Filled { id, .. } = self.slots.all()[index]
            && id.version != Version::LAST
        {
            return Ok(self.make_live(index));
        }
        self.spawn_slowly().ok_or(TakeError::Exhausted)
    }

    /// Ends a spawn, once the next free slot has an object.
    #[inline(always)]
    fn make_live(&mut self, index: usize) -> (EntityId<T>, &mut T) {
        let (id, object) = self.slots.all_mut()[index].parts_mut();
        let spawned = EntityId::new(index, id.version.spawned());
        self.ids.spawn(index);
        id.version = spawned.version;
        (spawned, object)
    }

    /// The rest of `spawn`, for when there is no free slot, or the next one has no object or no version left.
    #[inline(never)]
    fn spawn_slowly(&mut self) -> Option<(EntityId<T>, &mut T)> {
        if self.len() == self.max_size {
            return None;
        }
        // The factory runs before anything changes, so that its panic leaves no trace.
        let new = if self.idle() == 0 { Some((self.functions.create)()) } else { None };
        let index = loop {
            let index = match self.ids.next_free() {
                Some(index) => index,
                None => self.open_slot()?,
            };
            if self.slots.all()[index].version().is_usable() {
                break index;
            }
            self.ids.retire();
        };
        match new {
            Some(object) => self.slots.add(index, object),
            None => {
                let idle = self.find_idle();
                self.slots.move_object(idle, index);
            }
        }
        Some(self.make_live(index))
    }

    /// Adds a free slot. `None` if ids have no index left for one.
    #[inline]
    fn open_slot(&mut self) -> Option<usize> {
        let index = self.ids.opened();
        if index == MAX_SLOTS {
            return None;
        }
        self.slots.open(index, self.ids.open());
        Some(index)
    }

    fn idle(&self) -> usize {
        self.slots.size() - self.len()
    }

    /// The slot of an idle object, which there must be. The next free slot is the likeliest, and needs no search.
    fn find_idle(&mut self) -> usize {
        if let Some(next) = self.ids.next_free()
            && self.slots.all()[next].is_filled()
        {
            return next;
        }
        self.slots.find_idle(self.ids.live()).expect("an object is idle")
    }

    /// Ends an entity: its id goes stale, and its object is reset where it lies. False if the id was stale already.
    #[inline(always)]
    pub fn release(&mut self, id: EntityId<T>) -> bool {
        if !self.contains(id) {
            return false;
        }
        self.release_at(id.index());
        true
    }

    #[inline(always)]
    fn release_at(&mut self, index: usize) {
        let object = self.slots.all_mut()[index].release();
        self.ids.release(index);
        if let Err(payload) = unwind::catch(|| (self.functions.reset)(object)) {
            self.slots.fail(index, payload);
        }
    }

    /// Releases every entity. Their objects stay, as idle ones.
    pub fn clear(&mut self) {
        self.retain(|_, _| false);
    }

    /// The entity's object, or `None` if the id is stale.
    #[inline(always)]
    pub fn get(&self, id: EntityId<T>) -> Option<&T> {
        match self.slots.all().get(id.index())? {
            Slot::Filled { id: own, object } if own.version == id.version => Some(object),
            _ => None,
        }
    }

    /// The entity's object, or `None` if the id is stale.
    #[inline(always)]
    pub fn get_mut(&mut self, id: EntityId<T>) -> Option<&mut T> {
        match self.slots.all_mut().get_mut(id.index())? {
            Slot::Filled { id: own, object } if own.version == id.version => Some(object),
            _ => None,
        }
    }

    /// Several objects at once, as for a collision. `None` if an id is stale, or is given twice.
    ///
    /// ```
    /// let mut speeds = magpool::EntityPool::new(|| 0, |speed| *speed = 0);
    /// let (cue, ball) = (speeds.spawn()?.0, speeds.spawn()?.0);
    /// speeds[cue] = 5;
    ///
    /// let [moving, resting] = speeds.get_disjoint_mut([cue, ball]).unwrap();
    /// std::mem::swap(moving, resting);
    /// assert_eq!(speeds[ball], 5);
    /// assert_eq!(speeds.get_disjoint_mut([cue, cue]), None);
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    #[inline]
    pub fn get_disjoint_mut<const N: usize>(
        &mut self,
        ids: [EntityId<T>; N],
    ) -> Option<[&mut T; N]> {
        if !ids.iter().all(|&id| self.contains(id)) {
            return None;
        }
        let slots = self.slots.all_mut().get_disjoint_mut(ids.map(EntityId::index)).ok()?;
        Some(slots.map(|slot| slot.entity_mut().1))
    }

    /// Whether the id's entity is live.
    #[inline(always)]
    pub fn contains(&self, id: EntityId<T>) -> bool {
        self.get(id).is_some()
    }

    /// How many entities are live.
    #[inline]
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether no entity is live.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each entity's id and object.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (EntityId<T>, &T)> + Clone {
        self.pass().map(Slot::entity)
    }

    /// Each entity's id, and its object to change.
    #[inline]
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = (EntityId<T>, &mut T)> {
        EntityChunk(self.pass_mut())
    }

    #[inline]
    fn pass(&self) -> Pass<'_, &[Slot<T>]> {
        Pass::new(self.slots.all(), self.ids.live(), self.ids.len())
    }

    #[inline]
    fn pass_mut(&mut self) -> Pass<'_, &mut [Slot<T>]> {
        Pass::new(self.slots.all_mut(), self.ids.live(), self.ids.len())
    }

    /// Gives each entity to `keep`, and releases those for which it says false.
    ///
    /// If `keep` panics, the pass ends there, and the entities that it has not refused stay live.
    ///
    /// ```
    /// let mut fuses = magpool::EntityPool::new(|| 0, |frames| *frames = 0);
    /// for frames in [1, 5] {
    ///     *fuses.spawn()?.1 = frames;
    /// }
    /// fuses.retain(|_, frames| {
    ///     *frames -= 1;
    ///     *frames > 0
    /// });
    /// assert_eq!(fuses.len(), 1);
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    #[inline]
    pub fn retain(&mut self, mut keep: impl FnMut(EntityId<T>, &mut T) -> bool) {
        let mut panics = Deferred::default();
        let mut index = 0;
        while let Some(slot) = self.slots.all_mut().get_mut(index) {
            if !slot.is_live() {
                index = self.ids.live().first_in(index..usize::MAX);
                continue;
            }
            let (id, object) = slot.entity_mut();
            if !keep(id, object) {
                panics.run(|| self.release_at(index));
            }
            index += 1;
        }
        panics.resume();
    }

    /// Divides a pass into at most `parts` chunks, so that any job system can run them side by side. None is empty,
    /// and their lengths differ by one at most.
    ///
    /// A chunk cannot release. Have the jobs mark what is to go, and then call [`retain`](Self::retain).
    ///
    /// ```
    /// let mut heights = magpool::EntityPool::new(|| 100, |height| *height = 100);
    /// for _ in 0..1000 {
    ///     heights.spawn()?;
    /// }
    /// std::thread::scope(|scope| {
    ///     for chunk in heights.chunks(4) {
    ///         scope.spawn(|| chunk.for_each(|(_, height)| *height -= 1));
    ///     }
    /// });
    /// assert!(heights.iter().all(|(_, height)| *height == 99));
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If `parts` is zero.
    #[track_caller]
    pub fn chunks(&mut self, parts: usize) -> impl ExactSizeIterator<Item = EntityChunk<'_, T>> {
        assert!(parts > 0, "chunks needs at least one part");
        let mut rest = self.pass_mut();
        let parts = parts.min(rest.len());
        (0..parts).map(move |done| EntityChunk(rest.split_off_front(rest.len() / (parts - done))))
    }

    /// Makes objects until `idle` of them are idle, or the pool is at `max_size`, and says how many it made. The
    /// spawns that use the idle objects then allocate nothing.
    ///
    /// ```
    /// let mut names = magpool::EntityPool::<String>::default().max_size(10);
    /// assert_eq!(names.prewarm(4), 4);
    /// assert_eq!(names.prewarm(100), 6);
    /// ```
    pub fn prewarm(&mut self, idle: usize) -> usize {
        let size = self.len().saturating_add(idle).min(self.max_size);
        let slots = self.ids.slots_for(size);
        self.slots.grow_to(slots);
        self.ids.reserve_for(slots);

        let missing = size.saturating_sub(self.slots.size());
        let mut upcoming = self.ids.upcoming();
        while self.slots.size() < size
            && let Some(index) = upcoming.next()
        {
            if !self.slots.all()[index].is_filled() {
                self.slots.add(index, (self.functions.create)());
            }
        }
        missing
    }

    /// Destroys idle objects until `keep` are left, and says how many it destroyed. Their slots stay, until you call
    /// [`shrink_to_fit`](Self::shrink_to_fit).
    pub fn trim(&mut self, keep: usize) -> usize {
        let surplus = self.idle().saturating_sub(keep);
        Deferred::scope(|panics| {
            for _ in 0..surplus {
                let index = self.find_idle();
                panics.run(|| self.slots.destroy(index));
            }
        });
        surplus
    }

    /// Frees the slots beyond the last live entity, as far as no idle object needs them. It destroys no object, so
    /// call [`trim`](Self::trim) first. Stale ids stay stale, and live ones stay valid.
    ///
    /// Later spawns then use the lowest free slots first. So if live entities are in the way after a burst, a second
    /// call frees their slots once they have been replaced. This changes the ids to come: in a lockstep game, every
    /// peer must call it at the same point.
    ///
    /// ```
    /// let mut names = magpool::EntityPool::<String>::default();
    /// let burst: Vec<_> = (0..10_000).map(|_| names.spawn().unwrap().0).collect();
    /// names.clear();
    /// names.trim(100);
    /// names.shrink_to_fit();
    ///
    /// let (new, _) = names.spawn()?;
    /// assert!(new.index() == 0 && !names.contains(burst[0]));
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    pub fn shrink_to_fit(&mut self) {
        self.ids.shrink(|index| self.slots.all()[index].version());
        self.slots.shrink_to(self.ids.opened());
        #[cfg(feature = "rayon")]
        {
            self.refused = bits::SharedBits::default();
        }
    }

    /// The pool's counts. The live entities are `in_use`. The totals are this pool's own, so a rollback does not turn
    /// them back, and an object that a clone or a load brings in counts as created.
    pub fn stats(&self) -> Stats {
        let (size, created) = (self.slots.size(), self.slots.created());
        let destroyed = created - size as u64;
        Stats { size, created, destroyed, ..Stats::default() }.with_idle(self.idle())
    }

    /// The first half of a rollback or a load. It releases each entity whose slot is not live in `ids`, and then
    /// makes the pool's own ids a copy of those. The caller must give every open slot its version, and every live one its object.
    fn adopt(&mut self, ids: &Ids, panics: &mut Deferred) {
        self.slots.grow_to(ids.opened());
        let mut at = usize::MAX;
        while let Some(index) = self.ids.live().find_without(ids.live(), at) {
            at = index;
            panics.run(|| self.release_at(index));
        }
        self.ids.copy_from(ids);
    }
}

/// # Passes on rayon
///
/// These need the feature `rayon`.
#[cfg(feature = "rayon")]
impl<T> EntityPool<T> {
    /// Like [`iter`](Self::iter), on rayon's threads. Collecting it keeps the order of a pass.
    pub fn par_iter(&self) -> impl ParallelIterator<Item = (EntityId<T>, &T)>
    where
        T: Sync,
    {
        self.pass().into_shares().flat_map_iter(|share| share.map(Slot::entity))
    }

    /// Like [`iter_mut`](Self::iter_mut), on rayon's threads. Collecting it keeps the order of a pass.
    pub fn par_iter_mut(&mut self) -> impl ParallelIterator<Item = (EntityId<T>, &mut T)>
    where
        T: Send,
    {
        self.pass_mut().into_shares().flat_map_iter(EntityChunk)
    }

    /// Like [`retain`](Self::retain), but runs `keep` and the resets on rayon's threads. It leaves the pool just as
    /// `retain` would, so it [replays](Self#replay) with any number of workers.
    ///
    /// If `keep` panics, the entities that it has refused are released. Which of them it has reached then depends on
    /// timing.
    ///
    /// ```
    /// let mut fuses = magpool::EntityPool::new(|| 0, |frames| *frames = 0);
    /// for frames in 1..=1000 {
    ///     *fuses.spawn()?.1 = frames;
    /// }
    /// fuses.par_retain(|_, frames| {
    ///     *frames -= 1;
    ///     *frames > 0
    /// });
    /// assert_eq!(fuses.len(), 999);
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    pub fn par_retain(&mut self, keep: impl Fn(EntityId<T>, &mut T) -> bool + Sync)
    where
        T: Send,
    {
        use std::sync::{Mutex, PoisonError};

        self.refused.resize(self.ids.opened());
        let (refused, reset) = (&self.refused, &self.functions.reset);
        let failures = Mutex::new(Vec::new());
        let judge = |slot: &mut Slot<T>| {
            let (id, object) = slot.entity_mut();
            if keep(id, object) {
                return;
            }
            refused.insert(id.index());
            let object = slot.release();
            if let Err(payload) = unwind::catch(|| reset(object)) {
                failures.lock().unwrap_or_else(PoisonError::into_inner).push((id.index(), payload));
            }
        };
        let pass = Pass::new(self.slots.all_mut(), self.ids.live(), self.ids.len());
        let mut panics = Deferred::default();
        panics.run(|| pass.into_shares().for_each(|share| share.for_each(judge)));

        // If the workers freed the slots, the next ids would depend on their timing.
        for index in self.refused.drain() {
            self.ids.release(index);
        }
        let mut failures = failures.into_inner().unwrap_or_else(PoisonError::into_inner);
        failures.sort_unstable_by_key(|&(index, _)| index);
        for (index, payload) in failures {
            panics.run(|| self.slots.fail(index, payload));
        }
        panics.resume();
    }
}

/// # Saves
///
/// These need the feature `serde`.
#[cfg(feature = "serde")]
impl<T> EntityPool<T> {
    /// Replaces the entities with those of a save, which is what serializing a pool gives. Their ids work again, and
    /// later spawns give the ids that the saved pool would have given. This pool keeps its factory, reset and cap.
    ///
    /// A save names the version of its format, and every later release of this crate will load it. Keeping your own
    /// `T` readable is up to you.
    ///
    /// ```
    /// use magpool::EntityPool;
    ///
    /// let mut names = EntityPool::<String>::default();
    /// let (orc, name) = names.spawn()?;
    /// name.push_str("orc");
    /// let save = serde_json::to_string(&names)?;
    ///
    /// let mut loaded = EntityPool::<String>::default();
    /// loaded.load(&mut serde_json::Deserializer::from_str(&save))?;
    /// assert_eq!(loaded[orc], "orc");
    /// assert_eq!(loaded.spawn()?.0, names.spawn()?.0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the save is cut short, contradicts itself, has a later format, or has more entities than `max_size`. The
    /// pool is then as it was. It allocates only for the entries that it has read, whatever length a save claims.
    pub fn load<'de, D: serde::Deserializer<'de>>(&mut self, save: D) -> Result<(), D::Error>
    where
        T: serde::Deserialize<'de>,
    {
        use serde::{Deserialize, de::Error};

        let loaded = save::Save::<T>::deserialize(save)?.check();
        let save::Loaded { ids, versions, objects } = loaded
            .map_err(|fault| Error::custom(format_args!("the save is inconsistent: {fault}")))?;
        if ids.len() > self.max_size {
            let (len, cap) = (ids.len(), self.max_size);
            let fault = format!("the save has {len} entities, which is above max_size({cap})");
            return Err(Error::custom(fault));
        }

        let size = self.slots.size();
        Deferred::scope(|panics| {
            self.adopt(&ids, panics);
            for (slot, version) in self.slots.all_mut().iter_mut().zip(versions) {
                slot.set_version(version);
            }
            for (number, object) in objects {
                let index = EntityId::<T>::from_u64(number).index();
                panics.run(|| self.slots.destroy(index));
                self.slots.add(index, object);
            }
            // The loaded objects replace old ones. If they came on top, each load would add to the idle objects.
            panics.run(|| self.trim(size.saturating_sub(self.len())));
        });
        Ok(())
    }
}

/// Saves the live entities, and what decides the next ids. Pools that have had the same calls give the same save.
/// [`load`](EntityPool::load) reads it back.
#[cfg(feature = "serde")]
impl<T: serde::Serialize> serde::Serialize for EntityPool<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        save::Save::of(&self.ids, self.slots.all()).serialize(serializer)
    }
}

impl<T: Clone> Clone for EntityPool<T> {
    /// A pool with the same entities, ids to come, factory, reset and cap. It has no idle objects.
    fn clone(&self) -> Self {
        let mut clone = Self::with(Arc::clone(&self.functions));
        clone.clone_from(self);
        clone
    }

    /// Makes this pool a clone of `source`, in the objects that it already has. So `saved.clone_from(&units)` takes
    /// a snapshot, and `units.clone_from(&saved)` rolls back.
    ///
    /// It copies each object with `T::clone_from`. `#[derive(Clone)]` makes that allocate anew, so write it out, as
    /// [the recipe](crate::guide::recipes#saves-and-rollback) does. The same goes for a struct that holds the pool. Once
    /// warm, a snapshot then allocates nothing.
    ///
    /// The objects that are left over stay as idle ones, if one pool is a clone of the other, or both are clones of a
    /// third. Otherwise they are destroyed. To free what a snapshot has kept of a burst, replace it with a new clone.
    ///
    /// After a rollback, the ids that were live at the snapshot work again, and those issued since will be issued
    /// again. If cloning an object panics, that entity is released, and the panic goes on once the others are copied.
    fn clone_from(&mut self, source: &Self) {
        let mut panics = Deferred::default();
        let has_same_reset = Arc::ptr_eq(&self.functions, &source.functions);
        if !has_same_reset {
            self.functions = Arc::clone(&source.functions);
        }
        self.max_size = source.max_size;
        self.adopt(&source.ids, &mut panics);

        let originals = &source.slots.all()[..source.ids.opened()];
        for (index, payload) in self.slots.copy_from(originals, source.ids.live()) {
            self.ids.release(index);
            panics.run(|| self.slots.fail(index, payload));
        }
        // What another factory or reset has left must not reach a spawn.
        let keep = if has_same_reset { self.max_size - self.len() } else { 0 };
        panics.run(|| self.trim(keep));
        panics.resume();
    }
}

impl<T: Default + Reset + 'static> Default for EntityPool<T> {
    /// An empty pool, which uses `T`'s own `default` and `reset`.
    fn default() -> Self {
        Self::new(T::default, T::reset)
    }
}

/// Like [`get`](EntityPool::get), but panics if the id is stale.
impl<T> Index<EntityId<T>> for EntityPool<T> {
    type Output = T;

    #[inline(always)]
    #[track_caller]
    fn index(&self, id: EntityId<T>) -> &T {
        let Some(object) = self.get(id) else { not_live(id) };
        object
    }
}

/// Like [`get_mut`](EntityPool::get_mut), but panics if the id is stale.
impl<T> IndexMut<EntityId<T>> for EntityPool<T> {
    #[inline(always)]
    #[track_caller]
    fn index_mut(&mut self, id: EntityId<T>) -> &mut T {
        let Some(object) = self.get_mut(id) else { not_live(id) };
        object
    }
}

#[cold]
#[track_caller]
fn not_live<T>(id: EntityId<T>) -> ! {
    panic!("{id:?} has been released, or is not from this pool")
}

impl<T> Debug for EntityPool<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("EntityPool").field("len", &self.len()).field("idle", &self.idle()).finish()
    }
}
