//! Frame pools.

mod common;

use common::*;
use magpool::FramePool;
use std::sync::Arc;
use std::thread;

fn frame_pool(census: &Census, log: &Log) -> FramePool<Object> {
    let (census, log) = (census.clone(), log.clone());
    FramePool::new(
        move || census.object(),
        move |object| (log.push(object.id.to_string()), object.clean()).1,
    )
}

fn work(frame: &FramePool<Object>, takes: usize) {
    let objects: Vec<_> = (0..takes).map(|_| frame.take()).collect();
    objects.into_iter().for_each(Object::work);
}

#[test]
fn only_reused_objects_are_reset_and_only_when_taken() {
    let (census, resets) = (Census::default(), Log::default());
    let mut frame = frame_pool(&census, &resets);
    frame.prewarm(2);
    work(&frame, 3);
    frame.reset();
    assert_eq!(resets.take(), "");
    work(&frame, 2);
    assert_eq!((resets.take().as_str(), census.created()), ("0 1", 3));
}

#[test]
fn stats_count_the_frames_takes_whichever_threads_made_them() {
    let mut frame = frame_pool(&Census::default(), &Log::default());
    frame.prewarm(1000);
    // Each of these leaves part of its last run unused.
    (0..3).for_each(|_| on_dead_thread(|| work(&frame, 101)));
    work(&frame, 101);
    let stats = with_parked_thread(|| work(&frame, 101), || frame.stats());
    assert_eq!((stats.size, stats.in_use, stats.idle, stats.created), (1000, 505, 495, 1000));

    assert_eq!(frame.trim(10), 990);
    work(&frame, 4);
    let stats = frame.stats();
    assert_eq!((stats.size, stats.in_use, stats.idle, stats.destroyed), (10, 4, 6, 990));
}

#[test]
fn a_take_that_panics_is_not_in_use() {
    let mut frame = FramePool::new(|| (), |()| boom());
    frame.prewarm(3);
    let () = frame.take();
    frame.reset();
    assert!(booms(|| frame.take()));
    let stats = frame.stats();
    assert_eq!((stats.size, stats.in_use, stats.destroyed), (2, 0, 1));
}

#[test]
fn it_does_not_grow_when_the_work_moves_between_threads() {
    let census = Census::default();
    let mut frame = frame_pool(&census, &Log::default());
    work(&frame, 1000);
    for _ in 0..20 {
        frame.reset();
        on_dead_thread(|| work(&frame, 1000));
        frame.reset();
        with_parked_thread(|| work(&frame, 1000), || ());
    }
    assert_eq!(census.created(), 1000);
}

#[test]
fn any_split_of_the_work_stays_within_the_stated_slack() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (total, most) in [(4, 4), (100, 125), (10_000, 10_000 + 4 * 63)] {
        let census = Census::default();
        let mut frame = frame_pool(&census, &Log::default());
        for _ in 0..40 {
            let mut cuts =
                [0, rng.usize(..=total), rng.usize(..=total), rng.usize(..=total), total];
            cuts.sort_unstable();
            thread::scope(|scope| {
                for share in cuts.windows(2).map(|pair| pair[1] - pair[0]) {
                    let frame = &frame;
                    scope.spawn(move || work(frame, share));
                }
            });
            frame.reset();
        }
        assert!((total..=most).contains(&frame.size()), "{} for {total}", frame.size());
        assert_eq!(frame.size(), census.alive());
    }
}

#[test]
fn trim_keeps_the_survivors_first_in_line() {
    let census = Census::default();
    let mut frame = frame_pool(&census, &Log::default());
    work(&frame, 500);
    assert_eq!((frame.trim(600), frame.trim(100), census.alive()), (0, 400, 100));
    work(&frame, 100);
    frame.prewarm(150);
    work(&frame, 150);
    assert_eq!(census.created(), 550);
    drop(frame);
    assert_eq!(census.alive(), 0);
}

#[test]
fn a_panicking_closure_costs_only_its_own_object() {
    let census = Census::default();
    let maker = census.clone();
    let create = move || if maker.created() == 3 { boom() } else { maker.object() };
    let mut frame = FramePool::new(create, |object| {
        if object.id == 0 {
            boom()
        }
    });
    assert!(booms(|| frame.prewarm(5)) && frame.size() == 3);
    work(&frame, 3);
    assert!(booms(|| frame.take()));
    frame.reset();
    assert!(booms(|| frame.take()));
    assert_eq!((frame.take().id, frame.size(), census.alive()), (1, 2, 2));
}

#[test]
fn odd_types_and_exiting_threads() {
    #[repr(align(512))]
    struct Line(u8);
    let lines = FramePool::new(|| Line(0), |line| line.0 = 0);
    assert!((0..100).all(|_| (&raw const *lines.take()).addr() % 512 == 0));

    let units = Arc::new(FramePool::new(|| (), |()| ()));
    let late = units.clone();
    at_thread_exit(|| *units.take(), move || *late.take());
    assert_eq!(units.size(), 5);
}

#[test]
fn keep_if_sees_an_object_before_its_reset_and_has_it_made_anew() {
    let (census, log) = (Census::default(), Log::default());
    let mut frame = frame_pool(&census, &log).keep_if(|object| !object.dirty);
    frame.take().work();
    assert_eq!(frame.take().id, 1);
    frame.reset();
    assert_eq!([frame.take().id, frame.take().id], [2, 1]);
    assert_eq!((frame.size(), census.alive(), census.peak()), (2, 2, 2));
}

#[test]
fn keep_if_stops_vectors_from_growing_to_the_largest_size() {
    let kept = |mut frame: FramePool<Vec<u8>>| {
        for turn in 0..100 {
            (0..100).for_each(|job| frame.take().reserve(if job == turn { 1 << 16 } else { 64 }));
            frame.reset();
        }
        (0..100).map(|_| frame.take().capacity()).sum::<usize>()
    };
    assert_eq!(kept(FramePool::default()), 100 << 16);
    assert_eq!(kept(FramePool::default().keep_if(|vec: &Vec<u8>| vec.capacity() <= 64)), 99 * 64);
}

#[test]
fn a_panic_in_keep_if_or_in_the_remaking_loses_only_that_object() {
    let census = Census::default();
    for test in [|_: &Object| boom(), |_: &Object| false] {
        let (maker, first) = (census.clone(), census.created());
        let create = move || if maker.created() == first { maker.object() } else { boom() };
        let mut frame = FramePool::new(create, Object::clean).keep_if(test);
        frame.take().work();
        frame.reset();
        assert!(booms(|| frame.take().id));
        assert_eq!((frame.size(), census.alive()), (0, 0));
    }
}

#[test]
fn iter_mut_gives_exactly_this_frames_objects() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut frame =
        FramePool::new(|| usize::MAX, |mark| assert_ne!(*mark, 13, "an unlucky object"));
    frame.prewarm(100);
    for _ in 0..30 {
        let mut taken = Vec::new();
        for _ in 0..rng.usize(..6) {
            let (first, count) = (taken.len(), rng.usize(..400));
            let take = || {
                let mut marks = Vec::new();
                for mark in first..first + count {
                    let object = std::panic::AssertUnwindSafe(|| *frame.take() = mark);
                    marks.extend(std::panic::catch_unwind(object).is_ok().then_some(mark));
                }
                marks
            };
            // Threads that have gone leave cells that they claimed and did not use, and so does this one.
            taken.extend(if rng.bool() { take() } else { on_dead_thread(take) });
            let mut seen: Vec<_> = frame.iter_mut().map(|mark| *mark).collect();
            seen.sort_unstable();
            taken.sort_unstable();
            assert_eq!((&seen, frame.stats().in_use), (&taken, taken.len()));
        }
        frame.reset();
    }
}

#[test]
fn iter_mut_keeps_the_order_of_one_threads_takes() {
    let mut frame = FramePool::new(|| 0, |_| ());
    (0..1000).for_each(|number| *frame.take() = number);
    assert!(frame.iter_mut().map(|number| *number).eq(0..1000));
}
