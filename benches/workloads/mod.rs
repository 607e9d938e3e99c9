//! The list of workloads, shared by the `criterion` and `compare` benchmarks.

mod buffers;
mod cold;
mod connections;
pub mod contenders;
pub mod drivers;
mod game;
mod keys;
mod nexus;
mod settings;
mod sources;
mod tools;
mod travel;
mod worlds;

use contenders::*;
use drivers::{crowd, cycle, hand_over, hold, make, rotate, starve};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Ours,
    Peer,
    /// Shown for scale, and left out of the ratio.
    Reference,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Core,
    Held,
    Settings,
    Capped,
    Connections,
    Buffers,
    Cold,
    Travel,
    Tools,
    Keys,
    Entities,
    Handles,
}

pub struct Entrant {
    pub name: &'static str,
    pub role: Role,
    /// The wall time of this many operations.
    pub run: Box<dyn Fn(u64) -> Duration>,
}

pub struct Workload {
    pub group: Group,
    pub name: String,
    /// Ours comes first.
    pub entrants: Vec<Entrant>,
}

fn entrant(name: &'static str, role: Role, run: impl Fn(u64) -> Duration + 'static) -> Entrant {
    Entrant { name, role, run: Box::new(run) }
}

/// Enters each listed contender into one driver.
macro_rules! field {
    ($driver:ident $arguments:tt: $($role:ident [$($contender:ty),*])+) => {
        vec![$($(entrant(<$contender>::NAME, Role::$role, field!(@run $contender, $driver $arguments)),)*)+]
    };
    ($driver:ident $arguments:tt: $ours:ty, $($references:ty),*) => {
        field!($driver $arguments: Ours [$ours]
            Peer [Opool, Linear, Spin, Locked, ObjectPool, Swimmer, Regex, Poolshark, PoolsharkLocal]
            Reference [$($references),*])
    };
    (@run $contender:ty, $driver:ident($($argument:expr),*)) => {
        move |ops| $driver::<$contender>($($argument,)* ops)
    };
}

fn threads(count: usize) -> String {
    format!("{count} thread{}", if count == 1 { "" } else { "s" })
}

pub fn all() -> Vec<Workload> {
    let mut list = Vec::new();
    let mut add = |group, name: &str, entrants| {
        list.push(Workload { group, name: name.to_owned(), entrants })
    };

    for n in [1, 2, 8] {
        let mut entrants = field!(cycle(n, n): Magpool, BareQueue, ThreadLocal, System, Mimalloc);
        entrants.extend((n == 1).then(|| nexus::peer(nexus::cycle)));
        add(Group::Core, &format!("take and return, {}", threads(n)), entrants);
    }
    let mut alone = field!(cycle(1, 1): Ours [Magpool] Peer [RegexAlone<0>]);
    alone.push(nexus::peer(nexus::cycle_alone));
    add(Group::Core, "1 thread, one call site", alone);
    for (held, n) in [(16, 1), (16, 2), (1024, 1), (1024, 2)] {
        let mut entrants = field!(hold(n, held): Magpool, BareQueue, ThreadLocal, System, Mimalloc);
        entrants.extend((n == 1).then(|| nexus::peer(move |ops| nexus::hold(held, ops))));
        add(Group::Core, &format!("hold {held}, {}", threads(n)), entrants);
    }
    let mut relays = field!(hand_over(256): Magpool, BareQueue, System, Mimalloc);
    relays.push(nexus::peer(|ops| nexus::hand_over(256, ops)));
    add(Group::Core, "one takes, another returns", relays);
    let owned = field!(cycle(2, 2): Ours [MagpoolOwned]
        Peer [OpoolOwned, LinearOwned, SpinOwned, LockedOwned, ObjectPoolOwned, Poolshark, PoolsharkLocal]);
    add(Group::Core, "owned guards, 2 threads", owned);
    add(Group::Core, "max_size(64), 2 threads", field!(cycle(2, 64): MagpoolCapped,));
    let after_burst = field!(cycle(2, 64): MagpoolAfterBurst,);
    add(Group::Core, "max_idle(64) after a burst, 2 threads", after_burst);
    add(Group::Core, "take and return, 200 threads", field!(crowd(200): Magpool,));
    let mut in_turn = field!(rotate(64): Magpool, BareQueue);
    in_turn.push(nexus::peer(|ops| nexus::rotate(64, ops)));
    add(Group::Core, "64 pools in turn, 1 thread", in_turn);

    for held in [1, 2, 4, 8, 32, 64, 128, 192, 193, 256, 512, 2048, 4096] {
        let mut entrants = field!(hold(1, held): Magpool,);
        entrants.push(nexus::peer(move |ops| nexus::hold(held, ops)));
        add(Group::Held, &format!("hold {held}, 1 thread"), entrants);
    }

    settings::all().for_each(|(name, field)| add(Group::Settings, &name, field));

    macro_rules! capped {
        ($driver:ident $arguments:tt) => {
            field!($driver $arguments: Ours [MagpoolCapped] Peer [Deadpool, MutexCondvar])
        };
    }
    add(Group::Capped, "cap 64, 2 threads", capped!(cycle(2, 64)));
    add(Group::Capped, "cap 1024, all held by 1 thread", capped!(hold(1, 1024)));
    add(Group::Capped, "cap 4, 8 threads", capped!(cycle(8, 4)));
    add(Group::Capped, "cap 4, 8 threads that yield while holding", capped!(starve(8, 4)));
    let strict = field!(starve(8, 4): Ours [MagpoolStrict] Peer [Deadpool, MutexCondvar]);
    add(Group::Capped, "the same, in strict order", strict);

    connections::all().into_iter().for_each(|(name, field)| add(Group::Connections, name, field));

    buffers::all().into_iter().for_each(|(name, field)| add(Group::Buffers, &name, field));

    for (uses, name) in [(0, "make and drop a pool"), (1, "make a pool, use it once, drop it")] {
        add(Group::Cold, name, field!(make(uses): Ours [Magpool] Peer [Regex]));
    }
    cold::all().into_iter().for_each(|(name, field)| add(Group::Cold, name, field));

    travel::all().into_iter().for_each(|(name, field)| add(Group::Travel, &name, field));

    game::entities().into_iter().for_each(|(name, field)| add(Group::Entities, &name, field));
    game::handles().into_iter().for_each(|(name, field)| add(Group::Handles, &name, field));

    let mut duel = |name: &str, ours, peer| add(Group::Tools, name, vec![ours, peer]);
    for n in [1, 2] {
        duel(
            &format!("handle insert, get and release, {}", threads(n)),
            entrant("magpool", Role::Ours, move |ops| tools::handles(n, ops)),
            entrant("sharded-slab", Role::Peer, move |ops| tools::slab(n, ops)),
        );
    }
    duel(
        "frame pool take, 1024 a frame",
        entrant("magpool", Role::Ours, |ops| tools::frames(1024, ops)),
        entrant("Pool's take and return", Role::Peer, |ops| cycle::<Magpool>(1, 1, ops)),
    );
    duel(
        "map_pooled",
        entrant("magpool", Role::Ours, tools::map_pooled),
        entrant("rayon's map_init", Role::Peer, tools::map_init),
    );

    for (name, load) in keys::LOADS {
        let ours = entrant("magpool", Role::Ours, move |ops| keys::keyed(load, ops));
        let map = move |ops| keys::locked_map(load, ops);
        add(Group::Keys, name, vec![ours, entrant("Mutex<HashMap<K, Vec<T>>>", Role::Peer, map)]);
    }
    list
}
