//! Saving and loading, through a text format and a binary one.

use crate::allocator;
use crate::{fill, numbers};
use magpool::{EntityId, EntityPool};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Saves of `sample()`, as 0.3.0 wrote them. Users have files like these, so never change them.
const TEXT: &str = include_str!("format-1.json");
const BINARY: &[u8] = include_bytes!("format-1.postcard");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Unit {
    name: String,
    target: Option<EntityId<Unit>>,
}

fn units() -> EntityPool<Unit> {
    EntityPool::new(Unit::default, |unit| *unit = Unit::default())
}

fn id(index: u64, version: u32) -> u64 {
    index << 32 | u64::from(version)
}

fn load_text(pool: &mut EntityPool<Unit>, text: &[u8]) -> Result<(), serde_json::Error> {
    pool.load(&mut serde_json::Deserializer::from_slice(text))
}

fn load_binary(pool: &mut EntityPool<Unit>, bytes: &[u8]) -> Result<(), postcard::Error> {
    pool.load(&mut postcard::Deserializer::from_bytes(bytes))
}

/// A pool with live, free, retired and closed slots.
fn sample() -> EntityPool<Unit> {
    let mut pool = units();
    let worn = json!({ "format": 1, "live": [], "free": [[0, u32::MAX - 1]], "retired": [], "floors": [] });
    pool.load(worn).unwrap();
    let ids = [(); 6].map(|()| pool.spawn().unwrap().0);
    pool[ids[0]] = Unit { name: "orc".into(), target: Some(ids[3]) };
    pool[ids[3]] = Unit { name: "élf".into(), target: Some(ids[5]) };
    pool.retain(|id, _| ![ids[1], ids[4], ids[5]].contains(&id));
    pool.shrink_to_fit();
    pool.release(ids[2]);
    pool
}

/// It spells out what the files mean, so that it does not follow a change in the code.
fn assert_is_sample(mut pool: EntityPool<Unit>) {
    let [orc, elf, gone] = [1, 4, 6].map(|index| EntityId::from_u64(id(index, 3)));
    let expected = [
        (orc, &Unit { name: "orc".into(), target: Some(elf) }),
        (elf, &Unit { name: "élf".into(), target: Some(gone) }),
    ];
    assert_eq!(pool.iter().collect::<Vec<_>>(), expected);
    let next = [(); 4].map(|()| pool.spawn().unwrap().0.to_u64());
    assert_eq!(next, [id(3, 5), id(2, 5), id(5, 5), id(6, 5)]);
}

// Promise: Every later release loads a save.
#[test]
fn the_saves_of_the_first_format_load() {
    let (mut from_text, mut from_binary) = (units(), units());
    load_text(&mut from_text, TEXT.as_bytes()).unwrap();
    load_binary(&mut from_binary, BINARY).unwrap();
    assert_is_sample(from_text);
    assert_is_sample(from_binary);
}

#[test]
fn a_save_is_written_in_that_format() {
    assert_is_sample(sample());
    assert_eq!(serde_json::to_string(&sample()).unwrap(), TEXT.trim_end());
    assert_eq!(postcard::to_allocvec(&sample()).unwrap(), BINARY);
}

/// Gives the error of a load, having checked that it left a pool as it was.
fn refusal<E: ToString>(load: impl FnOnce(&mut EntityPool<Unit>) -> Result<(), E>) -> String {
    let mut pool = sample().max_size(10);
    let stats = pool.stats();
    let error = load(&mut pool).expect_err("the save was loaded").to_string();
    assert_eq!(pool.stats(), stats);
    assert_is_sample(pool);
    error
}

// Promise: Every later release loads a save.
#[test]
fn a_save_that_is_cut_short_anywhere_is_refused() {
    for len in 0..TEXT.trim_end().len() {
        refusal(|pool| load_text(pool, &TEXT.as_bytes()[..len]));
    }
    for len in 0..BINARY.len() {
        refusal(|pool| load_binary(pool, &BINARY[..len]));
    }
}

// Promise: Every later release loads a save.
#[test]
fn a_save_that_contradicts_itself_is_refused_for_its_fault() {
    let live = |ids: &[u64]| ids.iter().map(|id| json!([id, Unit::default()])).collect::<Value>();
    let too_many: Vec<_> = [1, 4].into_iter().chain(5..14).map(|index| id(index, 3)).collect();
    let cases = [
        ("format", json!(2), "has format 2"),
        ("live", live(&[id(1, 3), id(1, 5)]), "lists slot 1 twice"),
        ("live", live(&[id(1, 3), id(1 << 31, 3)]), "names slot 2147483648, but has only 5"),
        ("live", live(&[id(1, 3), id(4, 4)]), "is not an entity's id"),
        ("live", live(&[id(1, 3), id(4, u32::MAX)]), "is not an entity's id"),
        ("live", live(&[id(1, 3), 0]), "0 is not an entity's id"),
        ("live", live(&too_many), "has 11 entities, which is above max_size(10)"),
        ("free", json!([[2, 4], [2, 4]]), "lists slot 2 twice"),
        ("free", json!([[2, 4], [4, 4]]), "lists slot 4 twice"),
        ("free", json!([[2, 4]]), "names slot 4, but has only 4"),
        ("free", json!([[2, 4], [3, 5]]), "free slot 3 has the version of a live one"),
        ("free", json!([[2, 4], [3, 0]]), "nonzero"),
        ("retired", json!([1]), "lists slot 1 twice"),
        ("retired", json!(0), "expected a list"),
        ("floors", json!([5]), "no new slot can start with the version 5"),
        ("floors", json!([u32::MAX - 1]), "no new slot can start with"),
    ];
    for (field, value, fault) in cases {
        let mut save: Value = serde_json::from_str(TEXT).unwrap();
        save[field] = value;
        let error = refusal(|pool| pool.load(save));
        assert!(error.contains(fault), "{error}");
    }
}

#[test]
fn a_save_with_any_byte_changed_is_refused_or_gives_a_pool_that_works() {
    let mut loaded = 0;
    for (at, byte) in (0..BINARY.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
        let (mut save, mut pool) = (BINARY.to_vec(), units());
        save[at] = byte;
        if load_binary(&mut pool, &save).is_ok() {
            loaded += 1;
            let mut ids: Vec<_> = pool.iter().map(|(id, _)| id).collect();
            ids.extend([(); 5].map(|()| pool.spawn().unwrap().0));
            assert!(ids.into_iter().all(|id| pool.release(id)) && pool.is_empty());
        }
    }
    assert!(loaded > BINARY.len());
}

#[test]
fn a_load_allocates_nothing_for_a_length_that_is_only_claimed() {
    for empty_lists in 0..4 {
        // The format, some empty lists, and a list of 100,000 whose first entry is no number.
        let mut save = [vec![1], vec![0; empty_lists], vec![0xa0, 0x8d, 0x06]].concat();
        save.resize(200_000, 0xff);
        let mut pool = units();
        let before = allocator::calls();
        assert!(load_binary(&mut pool, &save).is_err());
        assert_eq!(allocator::calls(), before);
    }
}

#[test]
fn a_load_replaces_objects_and_keeps_the_rest_of_a_prewarm() {
    let mut source = numbers();
    fill(&mut source, 100);
    source.retain(|id, _| id.index() >= 90);
    let mut pool = numbers();
    pool.prewarm(30);
    for _ in 0..3 {
        fill(&mut pool, 20);
        pool.load(serde_json::to_value(&source).unwrap()).unwrap();
        assert!(pool.iter().eq(source.iter()) && pool.stats().idle == 20);
    }
}

#[test]
fn a_slot_retires_rather_than_wrap_and_its_object_moves_on() {
    let mut pool = numbers().max_size(1);
    let worn =
        json!({ "format": 1, "live": [], "free": [], "retired": [], "floors": [u32::MAX - 5] });
    pool.load(worn).unwrap();
    let mut released = Vec::new();
    // The first shrink raises the floor, which leaves each later slot one entity.
    for index in [0, 0, 1, 2, 3] {
        let id = fill(&mut pool, 1)[0];
        assert!(id.index() == index && released.iter().all(|&old| !pool.contains(old)));
        pool.release(id);
        released.push(id);
        pool.shrink_to_fit();
    }
    assert_eq!(pool.stats().created, 1);
}
