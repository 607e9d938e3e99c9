//! The workloads of a game that keeps its entities by id.

#[path = "../../examples/bullets/plain.rs"]
mod plain;
#[allow(dead_code, reason = "the game with no pool has no rollback to compare")]
#[path = "../../examples/bullets/pooled.rs"]
mod pooled;

use super::worlds::{Container, Plain, Slab, Slots, WithVec, World};
use super::{Entrant, Role, entrant};
use crate::rules::{Game, Score, Volley};
use magpool::{EntityPool, Pool};
use std::cell::{LazyCell, RefCell};
use std::hint::black_box;
use std::time::{Duration, Instant};

type Handles = Pool<Plain>;

/// Times rounds of `per_round` operations on a state that is built once, at the first run. One round
/// comes before the clock starts, to refill the caches.
fn rounds<S: 'static>(
    (name, role): (&'static str, Role),
    build: impl FnOnce() -> S + 'static,
    per_round: usize,
    round: impl Fn(&mut S) + 'static,
) -> Entrant {
    let state = LazyCell::new(|| RefCell::new(build()));
    entrant(name, role, move |ops| -> Duration {
        let (state, rounds) = (&mut *state.borrow_mut(), ops.div_ceil(per_round as u64));
        round(state);
        let start = Instant::now();
        (0..rounds).for_each(|_| round(state));
        start.elapsed().mul_f64(ops as f64 / (rounds * per_round as u64) as f64)
    })
}

fn on_world<C: Container + 'static>(
    role: Role,
    entities: usize,
    round: impl Fn(&mut World<C>) + 'static,
) -> Entrant {
    rounds((C::NAME, role), move || World::churned(entities, Vec::new()), entities, round)
}

fn pass<C: Container>(world: &mut World<C>) {
    world.container.pass();
}

/// The churn has shuffled the ids.
fn gets<C: Container>(world: &mut World<C>) {
    black_box(world.ids.iter().fold(0, |bits, &id| bits | world.container.read(id)));
}

fn replace<C: Container>(world: &mut World<C>) {
    for id in &mut world.ids {
        world.container.release(*id);
        *id = world.container.insert();
    }
}

/// As in a frame: first the dead go, and then the new come.
fn replace_together<C: Container>(container: &mut C, ids: &mut [C::Id]) {
    ids.iter().for_each(|&id| container.release(id));
    ids.fill_with(|| container.insert());
}

fn replace_by_tenths<C: Container>(world: &mut World<C>) {
    let tenth = world.ids.len() / 10;
    for ids in world.ids.chunks_mut(tenth) {
        replace_together(&mut world.container, ids);
    }
}

/// A snapshot, a frame that is mispredicted, a rollback, and then the right frame. Each frame replaces a hundredth of
/// the entities.
fn rollbacks<C: Container + Clone + 'static>(role: Role, entities: usize) -> Entrant {
    let build = move || {
        let world = World::<C>::churned(entities, Vec::new());
        (world.container.clone(), world, Vec::new())
    };
    rounds((C::NAME, role), build, entities, move |(saved, world, guessed)| {
        let World { container, ids, rng } = world;
        let mut hundredth = || {
            let start = rng.usize(..100) * entities / 100;
            start..start + entities / 100
        };
        saved.clone_from(container);
        ids[hundredth()].clone_into(guessed);
        replace_together(container, guessed);
        container.clone_from(saved);
        replace_together(container, &mut ids[hundredth()]);
    })
}

fn thinned<C: Container>(entities: usize, survivors: usize) -> World<C> {
    let mut world = World::churned(entities, Vec::new());
    world.thin_out(survivors);
    world
}

fn passes_with_gaps<C: Container + 'static>(role: Role, entities: usize) -> Entrant {
    let live = entities - entities / 10;
    rounds((C::NAME, role), move || thinned::<C>(entities, live), live, pass)
}

/// The time is for a thousandth of a pass.
fn survivors<C: Container + 'static>() -> Vec<Entrant> {
    const BURST: usize = 1_000_000;
    let passes = |side, live| rounds(side, move || thinned::<C>(BURST, live), 1000, pass);
    vec![passes((C::NAME, Role::Ours), 1000), passes(("the full pass", Role::Peer), BURST)]
}

/// Makes a container, fills it and drops it.
fn first_spawns<C: Container + 'static>(role: Role, entities: usize) -> Entrant {
    rounds(
        (C::NAME, role),
        || (),
        entities,
        move |()| {
            let mut container = C::with_room_for(0);
            (0..entities).for_each(|_| _ = container.insert());
            black_box(container);
        },
    )
}

/// The time is for each bullet in flight.
fn bullets<G: Game + Send + 'static>(side: (&'static str, Role), game: fn() -> G) -> Entrant {
    // On one of rayon's own threads, as in the example.
    let frames = |(game, volley): &mut (G, Volley), frames| {
        rayon::scope(|_| {
            for _ in 0..frames {
                game.fire(volley.by_ref().take(1900));
                game.advance(black_box(&mut Score::default()));
            }
        });
    };
    let build = move || {
        let mut state = (game(), Volley::new(2024));
        frames(&mut state, 200);
        assert!(state.0.in_flight().abs_diff(100_000) < 5000, "{}", state.0.in_flight());
        state
    };
    rounds(side, build, 5 * 100_000, move |state| frames(state, 5))
}

const SIZES: [(usize, &str); 3] =
    [(10_000, "10,000"), (100_000, "100,000"), (1_000_000, "a million")];

pub fn entities() -> Vec<(String, Vec<Entrant>)> {
    use Role::{Ours, Peer};
    let games = vec![
        bullets(("magpool", Ours), pooled::Pooled::new),
        bullets(("no pool", Peer), plain::Plain::new),
    ];
    let mut list = vec![("`bullets`, a frame".to_owned(), games)];
    let mut add = |name, entrants: fn(usize) -> Vec<Entrant>| {
        list.extend(SIZES.map(|(n, count)| (format!("entity {name}, {count}"), entrants(n))));
    };
    macro_rules! duel {
        ($object:ty, $round:ident) => {
            |n| {
                vec![
                    on_world::<EntityPool<$object>>(Ours, n, $round),
                    on_world::<Slots<$object>>(Peer, n, $round),
                ]
            }
        };
    }
    add("get", duel!(Plain, gets));
    add("pass", duel!(Plain, pass));
    add("pass with a tenth released", |n| {
        vec![
            passes_with_gaps::<EntityPool<Plain>>(Ours, n),
            passes_with_gaps::<Slots<Plain>>(Peer, n),
        ]
    });
    add("spawn into a new pool", |n| {
        vec![first_spawns::<EntityPool<Plain>>(Ours, n), first_spawns::<Slots<Plain>>(Peer, n)]
    });
    add("release and spawn", duel!(Plain, replace));
    add("release and spawn by tenths", duel!(Plain, replace_by_tenths));
    add("release and spawn with a `Vec`", duel!(WithVec, replace));
    add("snapshot and rollback with a `Vec`", |n| {
        vec![rollbacks::<EntityPool<WithVec>>(Ours, n), rollbacks::<Slots<WithVec>>(Peer, n)]
    });
    let sparse = survivors::<EntityPool<Plain>>();
    list.push(("entity pass, 1,000 survivors of a million".to_owned(), sparse));
    list
}

pub fn handles() -> Vec<(String, Vec<Entrant>)> {
    use Role::{Ours, Peer, Reference};
    let mut list = Vec::new();
    for &(n, count) in &SIZES[1..] {
        let mut add = |name, entrants| list.push((format!("{name}, {count}"), entrants));
        macro_rules! shared {
            ($round:ident) => {
                vec![
                    on_world::<Handles>(Ours, n, $round),
                    on_world::<Slab>(Peer, n, $round),
                    on_world::<Slots<Plain>>(Reference, n, $round),
                ]
            };
        }
        let passes =
            vec![on_world::<Handles>(Ours, n, pass), on_world::<Slots<Plain>>(Peer, n, pass)];
        add("`for_each`", passes);
        add("shared get", shared!(gets));
        add("release and insert", shared!(replace));
    }
    list.push(("`for_each`, 1,000 survivors of a million".to_owned(), survivors::<Handles>()));
    list
}
