//! What makes room, and what a trim takes first.

use crate::common::*;
use crate::{builder, heat, take};
use magpool::KeyedPool;

type Numbered = KeyedPool<u32, ()>;

/// Says whether it had to make an object.
fn touch(pool: &Numbered, key: u32) -> bool {
    let mut made = false;
    drop(pool.take_with(&key, || made = true).unwrap());
    made
}

fn sorted_keys(pool: &Numbered) -> Vec<u32> {
    let mut keys = pool.keys();
    keys.sort_unstable();
    keys
}

// Promise: Idle objects of other keys make room before a take is refused.
#[test]
fn quiet_keys_go_in_the_order_of_their_last_use() {
    let (census, log) = (Census::default(), Log::default());
    let pool = builder(&log).max_size(4).build();
    for key in ["a", "b", "c", "d", "a", "c"] {
        on_dead_thread(|| drop(take(&pool, key, &census)));
    }
    drop(take(&pool, "e", &census));
    pool.retain(|_, _| true);
    pool.put("f".to_owned(), census.object()).unwrap();
    assert_eq!((pool.trim(1), log.take().as_str()), (3, "b1 d3 a0 c2 e4"));
}

#[test]
fn a_large_pool_keeps_close_to_that_order() {
    let pool = Numbered::new(|()| ());
    (0..10_000).chain(0..2000).for_each(|key| _ = touch(&pool, key));
    assert_eq!(pool.trim(5000), 5000);
    let keys = sorted_keys(&pool);
    assert!(keys[1999] == 1999 && keys[2000] > 6500, "{:?}", &keys[1999..=2000]);
}

#[test]
fn keys_that_once_were_hot_do_not_outlast_recent_ones() {
    for pool in [Numbered::builder(|()| ()).max_size(1000).build(), Numbered::new(|()| ())] {
        let old = || (0..500).for_each(|key| (0..40).for_each(|_| _ = touch(&pool, key)));
        with_parked_thread(old, || {
            (0..10).for_each(|_| (1000..1500).for_each(|key| _ = touch(&pool, key)));
            (2000..2500).for_each(|key| _ = touch(&pool, key));
            pool.trim(1000);
        });
        // Those that came after the clock's last tick are as young as the first of the recent ones.
        let left = pool.keys().into_iter().filter(|&key| key < 500).count();
        assert!(left <= 10 && pool.key_count() == 1000, "{left} old keys are left");
    }
}

#[test]
fn newcomers_spare_the_busy_keys() {
    for (busy, max_size) in [(8, 18), (300, 700)] {
        let pool = Numbered::builder(|()| ()).max_size(max_size).build();
        (0..busy).for_each(|key| _ = touch(&pool, key));
        for newcomer in 0..2 * max_size as u32 + 100 {
            touch(&pool, 1000 + newcomer);
            assert_eq!((0..busy).find(|&key| touch(&pool, key)), None);
        }
    }
}

#[test]
fn a_key_that_was_hot_on_another_thread_gives_way_in_time() {
    let (census, log) = (Census::default(), Log::default());
    let pool = builder(&log).max_size(4).build();
    let newcomers = || (0..8).for_each(|key| drop(take(&pool, &key.to_string(), &census)));
    with_parked_thread(|| heat(&pool, "old", &census), newcomers);
    assert_eq!(pool.stats_of("old"), None);
}

#[test]
fn a_busy_key_gives_up_the_surplus_of_its_burst() {
    let (census, log) = (Census::default(), Log::default());
    let pool = builder(&log).max_size(20).build();
    heat(&pool, "busy", &census);
    drop([(); 18].map(|()| take(&pool, "busy", &census)));
    for newcomer in 0..100 {
        drop([take(&pool, &newcomer.to_string(), &census), take(&pool, "busy", &census)]);
    }
    let stats = pool.stats_of("busy").unwrap();
    assert_eq!((stats.size, stats.created), (1, 18));
}
