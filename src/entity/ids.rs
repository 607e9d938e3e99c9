//! Which slots are live, and which comes next. With the slots' versions, this is all that decides ids.
//!
//! Nothing here depends on where idle objects lie, or on how many there are. That is why a trim or a prewarm changes
//! no id, and why a snapshot or a save can leave the idle objects out.

use super::bits::Bits;
use super::id::Version;

/// So many slots share a floor. The floors of a million slots take 4 KiB, and a slot that has been reused very often
/// uses up the versions of only this many others.
const GROUP: usize = 1024;

#[derive(Default)]
pub(super) struct Ids {
    /// How many slots have been given out. Each of them is live, free or retired. Those beyond only store idle objects.
    opened: usize,
    live: Bits,
    /// The slots that spawns will use, the next one last. It has room for all, so a release never allocates.
    free: Vec<u32>,
    /// The slots that are out of use for good, having reached the last version.
    retired: Vec<u32>,
    /// For each group, the highest version of any slot that a shrink has closed. A slot that opens there starts with
    /// that version, which keeps the old ids stale.
    floors: Vec<Version>,
}

impl Ids {
    #[inline(always)]
    pub(super) fn opened(&self) -> usize {
        self.opened
    }

    /// How many slots are live.
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.opened - self.free.len() - self.retired.len()
    }

    #[inline(always)]
    pub(super) fn live(&self) -> &Bits {
        &self.live
    }

    #[inline(always)]
    pub(super) fn next_free(&self) -> Option<usize> {
        self.free.last().map(|&index| index as usize)
    }

    /// The slots that spawns will use, in that order. It never ends.
    pub(super) fn upcoming(&self) -> impl Iterator<Item = usize> {
        self.free.iter().rev().map(|&index| index as usize).chain(self.opened..)
    }

    /// Makes the next free slot live, which has this index.
    #[inline(always)]
    pub(super) fn spawn(&mut self, index: usize) {
        self.free.pop();
        self.live.insert(index);
    }

    #[inline(always)]
    pub(super) fn release(&mut self, index: usize) {
        self.live.remove(index);
        self.free.push(index as u32);
    }

    /// Takes the next free slot out of use.
    pub(super) fn retire(&mut self) {
        if let Some(index) = self.free.pop() {
            self.retired.push(index);
        }
    }

    /// Makes one more slot the next free one, and gives the version that it starts with.
    #[inline(always)]
    pub(super) fn open(&mut self) -> Version {
        let index = self.opened;
        self.opened += 1;
        self.live.extend_to(index);
        self.free.reserve(self.opened - self.free.len());
        self.free.push(index as u32);
        self.floors.get(index / GROUP).copied().unwrap_or(Version::FIRST)
    }

    /// How many slots must be open for so many to be live.
    pub(super) fn slots_for(&self, entities: usize) -> usize {
        entities.saturating_add(self.retired.len())
    }

    /// Allocates now what opening so many slots will need.
    pub(super) fn reserve_for(&mut self, slots: usize) {
        self.live.reserve_for(slots);
        self.free.reserve(slots.saturating_sub(self.free.len()));
    }

    /// Closes the slots beyond the last live one, and has spawns use the lowest of the others first.
    pub(super) fn shrink(&mut self, version_of: impl Fn(usize) -> Version) {
        // A floor at the last version would retire a whole group, so such a slot stays, like a live one.
        let last = (0..self.opened).rfind(|&index| !version_of(index).is_usable());
        let kept = last.map_or(0, |index| index + 1);

        self.floors.resize(self.floors.len().max(self.opened.div_ceil(GROUP)), Version::FIRST);
        for index in kept..self.opened {
            let floor = &mut self.floors[index / GROUP];
            *floor = version_of(index).max(*floor);
        }
        self.opened = kept;
        self.live.resize(kept);
        self.live.shrink_to_fit();
        self.free.retain(|&index| (index as usize) < kept);
        self.free.sort_unstable_by(|a, b| b.cmp(a));
        self.free.shrink_to(kept);
    }

    pub(super) fn copy_from(&mut self, source: &Self) {
        self.opened = source.opened;
        self.live.copy_from(&source.live);
        self.free.clone_from(&source.free);
        self.retired.clone_from(&source.retired);
        self.floors.clone_from(&source.floors);
        self.reserve_for(self.opened);
    }

    /// The free slots, the retired ones and the floors, for a save.
    #[cfg(feature = "serde")]
    pub(super) fn parts(&self) -> (&[u32], &[u32], &[Version]) {
        (&self.free, &self.retired, &self.floors)
    }

    /// The reverse of `parts`. Each of the `opened` slots must be in just one of the three sets.
    #[cfg(feature = "serde")]
    pub(super) fn from_parts(
        opened: usize,
        live: Bits,
        free: Vec<u32>,
        retired: Vec<u32>,
        floors: Vec<Version>,
    ) -> Self {
        Self { opened, live, free, retired, floors }
    }
}
