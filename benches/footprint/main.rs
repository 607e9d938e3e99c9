//! Memory per pool, thread, object and key, and how time and memory scale.
//!
//! `cargo bench -p magpool-benches --bench footprint` rewrites its tables in `benches/results.md`.
//! It is apart from `compare` because counting allocations would slow the contenders that allocate.
//! Resident memory is read as Linux reports it.

#[path = "../../tests/common/allocator.rs"]
mod allocator;
#[path = "../common/page.rs"]
mod page;
mod process;
mod scaling;
#[path = "../workloads/sources.rs"]
mod sources;
mod streaming;
mod sweeps;
mod trace;
#[allow(dead_code, reason = "only `compare` times them")]
#[path = "../workloads/worlds.rs"]
mod worlds;

use allocator::bytes_kept;
use magpool::{EntityPool, Pool};
use process::{resident_bytes, run_again};
use std::hint::black_box;
use std::sync::{Barrier, Mutex};
use std::{env, io, thread};
use worlds::{Container, Plain, Slab, Slots, World};

/// The objects are empty `Vec`s, so that every byte counted is the pool's.
fn memory() -> String {
    const OBJECTS: isize = 100_000;
    drop(Pool::<Vec<u8>>::default().take());
    let (pool, per_pool) = bytes_kept(|| Box::new(Pool::<Vec<u8>>::default()));
    let ((), objects) = bytes_kept(|| drop((0..OBJECTS).map(|_| pool.take()).collect::<Vec<_>>()));
    let (_, freed) = bytes_kept(|| pool.trim(0));
    format!(
        "| Memory | Bytes |\n|---|--:|\n| An empty pool | {per_pool} |\n\
         | Each idle object, with its 24-byte `Vec` header | {} |\n\
         | Left of {OBJECTS} objects after `trim(0)` | {} |\n",
        objects / OBJECTS,
        objects + freed
    )
}

/// The bytes of a pool and of its objects, once each of so many threads has used it in turn, and while they all live.
fn used_by<P: Sync>(threads: usize, new: fn() -> P, use_once: fn(&P)) -> isize {
    let ((pool, empty), all_done) = (bytes_kept(|| Box::new(new())), &Barrier::new(threads));
    let turn = Mutex::new(());
    let work = || {
        // A thread's own record is for all pools.
        use_once(&new());
        let my_turn = turn.lock();
        let ((), bytes) = bytes_kept(|| (0..3).for_each(|_| use_once(&pool)));
        drop(my_turn);
        all_done.wait();
        bytes
    };
    thread::scope(|scope| {
        let users: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        empty + users.into_iter().map(|user| user.join().unwrap()).sum::<isize>()
    })
}

fn small_pools() -> String {
    fn object() -> Vec<u8> {
        Vec::with_capacity(256)
    }
    type Regex = regex_automata::util::pool::Pool<Vec<u8>>;
    let mut table =
        "| Threads that have used it | magpool, bytes | regex-automata |\n|--:|--:|--:|\n"
            .to_owned();
    for threads in [1, 24, 64] {
        let ours = used_by(threads, || Pool::new(object, Vec::clear), |pool| drop(pool.take()));
        let theirs = used_by(threads, || Regex::new(object), |pool| drop(pool.get()));
        table += &format!("| {threads} | {ours} | {theirs} |\n");
    }
    table
}

/// Resident bytes for each entity, after a churn.
fn resident<C: Container>(entities: usize) -> io::Result<usize> {
    // The list of ids is the game's, so it is made resident first.
    let mut ids = vec![C::with_room_for(1).insert(); entities];
    black_box(&mut ids).clear();
    let before = resident_bytes("VmRSS")?;
    let _world = black_box(World::<C>::churned(entities, ids));
    Ok((resident_bytes("VmRSS")? - before) / entities)
}

type Measure = fn(usize) -> io::Result<usize>;

const CONTAINERS: [(&str, Measure); 4] = [
    ("`EntityPool`", resident::<EntityPool<Plain>>),
    ("`Pool` with handles", resident::<Pool<Plain>>),
    (Slab::NAME, resident::<Slab>),
    (Slots::<Plain>::NAME, resident::<Slots<Plain>>),
];

fn resident_table() -> io::Result<String> {
    let mut table = "| Resident bytes each | 100,000 | A million |\n|---|--:|--:|\n".to_owned();
    for (name, _) in CONTAINERS {
        let measure = |entities| run_again(&[name, entities]);
        table += &format!("| {name} | {} | {} |\n", measure("100000")?, measure("1000000")?);
    }
    Ok(table)
}

/// What is left of a million handles.
fn after_a_burst() -> String {
    let mut table =
        "| Survivors of a million | KiB after `trim(0)` | And `shrink_to_fit` |\n|---|--:|--:|\n"
            .to_owned();
    for survivors in [0, 1000] {
        let ids = Vec::with_capacity(1_000_000);
        let (mut world, trimmed) = bytes_kept(|| {
            let mut world = World::<Pool<Plain>>::churned(1_000_000, ids);
            world.thin_out(survivors);
            world.container.trim(0);
            world
        });
        let shrunk = trimmed + bytes_kept(|| world.container.shrink_to_fit()).1;
        table += &format!("| {survivors} | {} | {} |\n", trimmed >> 10, shrunk >> 10);
    }
    table
}

fn main() -> io::Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    if let [name, entities] = &arguments[..]
        && let Some((_, measure)) = CONTAINERS.iter().find(|container| container.0 == name)
    {
        print!("{}", measure(entities.parse().map_err(io::Error::other)?)?);
        return Ok(());
    }
    if let Some((_, measure)) = trace::SOURCES.iter().find(|source| arguments == [source.0]) {
        print!("{}", measure()?);
        return Ok(());
    }
    if arguments == [trace::AFTERWARDS] {
        print!("{}", trace::measure_afterwards()?);
        return Ok(());
    }
    // `cargo test --all-targets` runs this too, unoptimized and without `--bench`.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return Ok(());
    }
    page::fill("memory", &memory())?;
    page::fill("small pools", &small_pools())?;
    page::fill("scaling", &scaling::table())?;
    page::fill("sweeps", &sweeps::table())?;
    page::fill("streaming", &streaming::table())?;
    page::fill("trace", &trace::table()?)?;
    page::fill("after", &(run_again(&[trace::AFTERWARDS])? + "\n"))?;
    page::fill("burst", &after_a_burst())?;
    page::fill("resident", &resident_table()?)
}
