//! What a save holds, and how to tell that one is whole.
//!
//! Users keep saves, so every later release must load this format. `tests/entities/format-1.*` holds it to that. A
//! change needs a new number, and code that still reads the old one.

use super::bits::Bits;
use super::id::{EntityId, MAX_SLOTS, Version};
use super::ids::Ids;
use super::pass::Pass;
use super::slots::Slot;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use std::fmt::{self, Formatter};
use std::marker::PhantomData;
use std::num::NonZeroU32;

const FORMAT: u32 = 1;

/// Each slot is in just one of the first three lists.
#[derive(Serialize, Deserialize)]
#[serde(rename = "EntityPool", bound(deserialize = "T: Deserialize<'de>"))]
pub(super) struct Save<T> {
    /// It comes first, so that a later format is refused by its number, and not for whatever has changed in it.
    #[serde(deserialize_with = "read_format")]
    format: u32,
    /// Each entity's id, as a number, and its object.
    #[serde(deserialize_with = "read_list")]
    live: Vec<(u64, T)>,
    /// The index and version of each free slot. The next spawn uses the last.
    #[serde(deserialize_with = "read_list")]
    free: Vec<(u32, NonZeroU32)>,
    /// The indexes of the slots that have used up their versions.
    #[serde(deserialize_with = "read_list")]
    retired: Vec<u32>,
    /// For each 1,024 slots, the version that a new one starts with. Where the list has ended, that is 2.
    #[serde(deserialize_with = "read_list")]
    floors: Vec<NonZeroU32>,
}

/// A save that has passed its checks.
pub(super) struct Loaded<T> {
    pub(super) ids: Ids,
    /// One for each slot.
    pub(super) versions: Vec<Version>,
    /// Each entity's id, as a number, and its object.
    pub(super) objects: Vec<(u64, T)>,
}

impl<'a, T> Save<&'a T> {
    pub(super) fn of(ids: &Ids, slots: &'a [Slot<T>]) -> Self {
        let (free, retired, floors) = ids.parts();
        let entities = Pass::new(slots, ids.live(), ids.len()).map(Slot::entity);
        Self {
            format: FORMAT,
            live: entities.map(|(id, object)| (id.to_u64(), object)).collect(),
            free: free.iter().map(|&index| (index, slots[index as usize].version().0)).collect(),
            retired: retired.to_vec(),
            floors: floors.iter().map(|floor| floor.0).collect(),
        }
    }
}

impl<T> Save<T> {
    /// The error says how the lists contradict each other.
    pub(super) fn check(self) -> Result<Loaded<T>, String> {
        let opened = self.live.len() + self.free.len() + self.retired.len();
        if opened > MAX_SLOTS {
            return Err(format!("it has {opened} slots, which is more than ids can tell apart"));
        }

        // There are as many entries as slots. So if none is out of range or listed twice, none is missing.
        let mut versions = vec![None; opened];
        let mut list = |index: usize, version: Version| match versions.get_mut(index) {
            None => Err(format!("it names slot {index}, but has only {opened}")),
            Some(Some(_)) => Err(format!("it lists slot {index} twice")),
            Some(unlisted) => {
                *unlisted = Some(version);
                Ok(())
            }
        };

        let mut live = Bits::default();
        live.resize(opened);
        for &(number, _) in &self.live {
            let id = EntityId::<T>::from_u64(number);
            if id.to_u64() != number || id.version > Version::LAST {
                return Err(format!("{number} is not an entity's id"));
            }
            list(id.index(), id.version)?;
            live.insert(id.index());
        }
        for &(index, version) in &self.free {
            if Version(version).is_live() {
                return Err(format!("the free slot {index} has the version of a live one"));
            }
            list(index as usize, Version(version))?;
        }
        for &index in &self.retired {
            list(index as usize, Version::LAST)?;
        }

        let floors: Vec<_> = self.floors.into_iter().map(Version).collect();
        if let Some(floor) = floors.iter().find(|floor| !floor.is_usable()) {
            return Err(format!("no new slot can start with the version {}", floor.0));
        }
        let free = self.free.into_iter().map(|(index, _)| index).collect();
        Ok(Loaded {
            ids: Ids::from_parts(opened, live, free, self.retired, floors),
            versions: versions.into_iter().flatten().collect(),
            objects: self.live,
        })
    }
}

fn read_format<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        FORMAT => Ok(FORMAT),
        other => Err(Error::custom(format_args!(
            "the save has format {other}, and this release of magpool reads only format {FORMAT}"
        ))),
    }
}

/// Like a `Vec`'s own `deserialize`, which however allocates ahead for the length that the input claims.
fn read_list<'de, D: Deserializer<'de>, V: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<V>, D::Error> {
    struct List<V>(PhantomData<V>);

    impl<'de, V: Deserialize<'de>> Visitor<'de> for List<V> {
        type Value = Vec<V>;

        fn expecting(&self, f: &mut Formatter<'_>) -> fmt::Result {
            f.write_str("a list")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Vec<V>, A::Error> {
            let mut list = Vec::new();
            while let Some(entry) = entries.next_element()? {
                list.push(entry);
            }
            Ok(list)
        }
    }

    deserializer.deserialize_seq(List(PhantomData))
}
