//! The workloads of a game that keeps its entities by id.

#[path = "../../examples/bullets/plain.rs"]
mod plain;
#[path = "../../examples/bullets/pooled.rs"]
mod pooled;

use super::entities::{Container, Entity, Slab, Slots, World, step};
use super::{Entrant, Role, entrant};
use crate::rules::{Game, Score, Volley};
use magpool::Pool;
use std::cell::{LazyCell, RefCell};
use std::hint::black_box;
use std::time::{Duration, Instant};

type Ours = Pool<Entity>;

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

fn shared_pass(world: &mut World<Ours>) {
    assert!(world.container.for_each(|mut entity| step(&mut entity)).is_empty());
}

/// The churn has shuffled the ids.
fn gets<C: Container>(world: &mut World<C>) {
    black_box(world.ids.iter().fold(0, |bits, &id| bits | world.container.read(id)));
}

fn exclusive_gets(world: &mut World<Ours>) {
    let live = world.container.live_mut();
    black_box(world.ids.iter().fold(0, |bits, &id| bits | live.get(id).unwrap()[0]));
}

fn replace<C: Container>(world: &mut World<C>) {
    for id in &mut world.ids {
        world.container.release(*id);
        *id = world.container.insert();
    }
}

fn exclusive_replace(world: &mut World<Ours>) {
    for id in &mut world.ids {
        assert!(world.container.live_mut().release(*id));
        *id = world.container.spawn().unwrap().0;
    }
}

/// As in a frame: first the dead go, and then the new come.
fn by_tenths<C: Container>(
    world: &mut World<C>,
    release: impl Fn(&mut C, C::Id),
    insert: impl Fn(&mut C) -> C::Id,
) {
    let tenth = world.ids.len() / 10;
    for ids in world.ids.chunks_mut(tenth) {
        ids.iter().for_each(|&id| release(&mut world.container, id));
        ids.fill_with(|| insert(&mut world.container));
    }
}

fn exclusive_by_tenths(world: &mut World<Ours>) {
    by_tenths(world, |pool, id| assert!(pool.live_mut().release(id)), |it| it.spawn().unwrap().0);
}

fn slotmap_by_tenths(world: &mut World<Slots>) {
    by_tenths(world, Container::release, Container::insert);
}

/// Like the churn, but the objects that die are destroyed.
fn after_trims() -> World<Ours> {
    let mut world = World::<Ours>::churned(100_000, Vec::new());
    for _ in 0..100 {
        world.thin_out(90_000);
        world.container.trim(0);
        world.ids.resize_with(100_000, || world.container.insert());
    }
    world
}

/// The time is for a thousandth of a pass.
fn survivors(pass: fn(&mut World<Ours>)) -> Vec<Entrant> {
    const ENTITIES: usize = 1_000_000;
    let passes = |side, survivors| {
        let build = move || {
            let mut world = World::churned(ENTITIES, Vec::new());
            world.thin_out(survivors);
            world
        };
        rounds(side, build, 1000, pass)
    };
    vec![passes(("magpool", Role::Ours), 1000), passes(("the full pass", Role::Peer), ENTITIES)]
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

pub fn all() -> Vec<(String, Vec<Entrant>)> {
    use Role::{Ours as Us, Peer, Reference};
    let games = vec![
        bullets(("magpool", Us), pooled::Pooled::new),
        bullets(("no pool", Peer), plain::Plain::new),
    ];
    let mut list = vec![("`bullets`, a frame".to_owned(), games)];
    for (n, count) in [(100_000, "100,000"), (1_000_000, "a million")] {
        let mut add = |name, entrants| list.push((format!("{name}, {count}"), entrants));
        macro_rules! shared {
            ($round:ident) => {
                vec![
                    on_world::<Ours>(Us, n, $round),
                    on_world::<Slab>(Peer, n, $round),
                    on_world::<Slots>(Reference, n, $round),
                ]
            };
        }
        let passes = vec![
            on_world::<Ours>(Us, n, pass),
            on_world::<Slots>(Peer, n, pass),
            on_world::<Slab>(Peer, n, pass),
        ];
        add("exclusive pass", passes);
        add("`for_each`", vec![on_world(Us, n, shared_pass), on_world::<Slots>(Peer, n, pass)]);
        add(
            "exclusive get",
            vec![on_world(Us, n, exclusive_gets), on_world::<Slots>(Peer, n, gets)],
        );
        add(
            "exclusive release and spawn",
            vec![on_world(Us, n, exclusive_replace), on_world::<Slots>(Peer, n, replace)],
        );
        add(
            "the same, a tenth at a time",
            vec![on_world(Us, n, exclusive_by_tenths), on_world(Peer, n, slotmap_by_tenths)],
        );
        add("shared get", shared!(gets));
        add("release and insert", shared!(replace));
    }
    let trimmed = rounds((Ours::NAME, Us), after_trims, 100_000, pass);
    let passes = vec![trimmed, on_world::<Slots>(Peer, 100_000, pass)];
    list.push(("exclusive pass, 100,000, after 100 trims".to_owned(), passes));
    list.push(("exclusive pass, 1,000 survivors of a million".to_owned(), survivors(pass)));
    list.push(("`for_each`, 1,000 survivors of a million".to_owned(), survivors(shared_pass)));
    list
}
