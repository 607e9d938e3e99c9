//! A headless, seeded shooter with about 100,000 bullets in flight, played twice: with an entity pool and
//! a frame pool, and with plain allocation. It then rolls the pooled game back 8 frames, and plays those again.
//! The checksum that it prints covers the ids too, and is the same with any number of workers: try
//! `RAYON_NUM_THREADS=7`.
//!
//! `cargo run --release --features rayon --example bullets`

mod plain;
mod pooled;
mod rules;

use rules::{Game, Score, Volley};
use std::alloc::{GlobalAlloc, Layout, System};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

const SHOTS_PER_FRAME: usize = 1900;
const WARM_UP_FRAMES: usize = 200;
const FRAMES: usize = 600;
const ROLLBACK_FRAMES: usize = 8;

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every request goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

struct Run {
    score: Score,
    in_flight: usize,
    /// In order of length.
    frame_times: Vec<Duration>,
    allocations_per_frame: f64,
}

fn play<G: Game + Send>(game: &mut G, shots: usize, warm_up: usize, frames: usize) -> Run {
    let (mut volley, mut score) = (Volley::new(2024), Score::default());
    let mut frame_times = Vec::with_capacity(frames);
    let mut frame = || {
        let start = Instant::now();
        game.fire(volley.by_ref().take(shots));
        game.advance(&mut score);
        start.elapsed()
    };
    // On one of rayon's own threads, so that each job starts without a wake-up.
    let allocations = rayon::scope(|_| {
        (0..warm_up).for_each(|_| _ = frame());
        let before = ALLOCATIONS.load(Relaxed);
        frame_times.extend((0..frames).map(|_| frame()));
        ALLOCATIONS.load(Relaxed) - before
    });
    frame_times.sort_unstable();
    let allocations_per_frame = allocations as f64 / frames as f64;
    Run { score, in_flight: game.in_flight(), frame_times, allocations_per_frame }
}

/// Plays a few frames, rolls them back, and plays them again. Gives the checksum at the end of each try, which covers
/// the score, and each bullet and its id in the order of a pass.
fn play_twice(game: &mut pooled::Pooled, shots: usize) -> [u64; 2] {
    let try_frames = |game: &mut pooled::Pooled| {
        let run = play(game, shots, 0, ROLLBACK_FRAMES);
        let mut hasher = DefaultHasher::new();
        run.score.hash(&mut hasher);
        game.bullets.iter().for_each(|entity| entity.hash(&mut hasher));
        hasher.finish()
    };
    let mut saved = pooled::Pooled::new();
    saved.copy_from(game);
    let first = try_frames(game);
    game.copy_from(&saved);
    [first, try_frames(game)]
}

fn main() {
    let mut game = pooled::Pooled::new();
    let pooled = play(&mut game, SHOTS_PER_FRAME, WARM_UP_FRAMES, FRAMES);
    let plain = play(&mut plain::Plain::new(), SHOTS_PER_FRAME, WARM_UP_FRAMES, FRAMES);
    println!("{FRAMES} frames   median      99th   allocations per frame");
    for (name, run) in [("pooled", &pooled), ("unpooled", &plain)] {
        let [median, slow] = [50, 99].map(|percent| run.frame_times[FRAMES * percent / 100]);
        println!("{name:9} {median:9.2?} {slow:9.2?} {:23.1}", run.allocations_per_frame);
    }
    assert_eq!(
        (&pooled.score, pooled.in_flight),
        (&plain.score, plain.in_flight),
        "the two games differ"
    );
    println!("Both end with {} bullets in flight and {:?}", pooled.in_flight, pooled.score);

    let [first, again] = play_twice(&mut game, SHOTS_PER_FRAME);
    assert_eq!(first, again, "the replay differs");
    println!(
        "Checksum {ROLLBACK_FRAMES} frames later: {first:016x}, and after a rollback: {again:016x}"
    );
}

/// One test, since the count of allocations covers all threads.
#[test]
fn both_games_agree_and_the_pooled_one_hardly_allocates_and_replays() {
    let pooled = play(&mut pooled::Pooled::new(), 60, 150, 100);
    let plain = play(&mut plain::Plain::new(), 60, 150, 100);
    assert_eq!((&pooled.score, pooled.in_flight), (&plain.score, plain.in_flight));
    let Score { hits, stale, collisions, .. } = pooled.score;
    assert!(hits > 100 && stale > 100 && collisions > 100, "{:?}", pooled.score);
    assert!(plain.allocations_per_frame >= 60.0 && pooled.allocations_per_frame < 6.0);

    let after = |frames, workers| {
        let workers = rayon::ThreadPoolBuilder::new().num_threads(workers).build().unwrap();
        let mut game = pooled::Pooled::new();
        let [first, again] = workers.install(|| {
            play(&mut game, 200, 0, frames);
            play_twice(&mut game, 200)
        });
        assert_eq!(first, again);
        first
    };
    assert_eq!([2, 3, 8].map(|workers| after(100, workers)), [after(100, 1); 3]);
    assert_ne!(after(99, 1), after(100, 1));
}
