//! States that would take hours to reach, and costs that no public method shows.

use crate::engine::slots::{GROUP, Id, PAGE, Table};
use crate::handle::{Handle, HandleError};
use crate::pool::{Pool, Pooled};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

fn issue(pool: &Pool<String>) -> Handle<String> {
    Pooled::into_handle(pool.take())
}

fn table(pool: &Pool<String>) -> &Table {
    pool.core().table().unwrap()
}

fn index(handle: Handle<String>) -> usize {
    (handle.to_u64() >> 32) as usize
}

fn first_state(pool: &Pool<String>) -> &AtomicU64 {
    let first = Id { table: table(pool).id(), key: 0 };
    table(pool).slot(first).ok().unwrap().state()
}

#[test]
fn a_slot_retires_rather_than_wrap() {
    // A shrink frees the page, after which its whole group has no generations left.
    for (shrinks, next_index) in [(false, 1), (true, GROUP * PAGE)] {
        let mut pool = Pool::<String>::default();
        let mut released = vec![issue(&pool)];
        pool.release(released[0]).unwrap();
        first_state(&pool).store(u64::from(u32::MAX - 2) << 32, Relaxed);

        for expected_index in [0, 0, next_index, next_index] {
            if shrinks {
                pool.shrink_to_fit();
            }
            let handle = issue(&pool);
            assert_eq!(index(handle), expected_index);
            for &old in &released {
                assert_eq!(pool.get(old).unwrap_err(), HandleError::Stale);
            }
            pool.release(handle).unwrap();
            released.push(handle);
        }
        assert_eq!(pool.stats().created, 1);
    }
}

#[test]
fn a_retired_slot_in_a_page_that_stays_is_not_claimed_again() {
    let mut pool = Pool::<String>::default();
    let [first, _stays] = [issue(&pool), issue(&pool)];
    pool.release(first).unwrap();
    first_state(&pool).store(u64::from(u32::MAX) << 32, Relaxed);
    pool.shrink_to_fit();
    assert_eq!(index(issue(&pool)), 2);
}

#[test]
fn the_reader_count_cannot_overflow() {
    const ALL_BUT_ONE: u64 = (1 << 30) - 2;
    let pool = Pool::<String>::default();
    let handle = issue(&pool);
    first_state(&pool).fetch_add(ALL_BUT_ONE, Relaxed);
    let last = pool.get(handle).unwrap();
    assert_eq!(pool.get(handle).unwrap_err(), HandleError::Busy);
    drop(last);
    first_state(&pool).fetch_sub(ALL_BUT_ONE, Relaxed);
}

#[test]
fn every_kind_of_pass_spares_the_next_the_empty_pages() {
    let passes: [fn(&Pool<String>) -> usize; 2] = [
        |pool| pool.handles().count(),
        |pool| {
            let mut met = 0;
            assert_eq!(pool.for_each(|_| met += 1), []);
            met
        },
    ];
    for pass in passes {
        let pool = Pool::<String>::default();
        let all: Vec<_> = (0..100 * PAGE).map(|_| issue(&pool)).collect();
        for handle in all.into_iter().filter(|&handle| index(handle) % 1000 != 999) {
            pool.release(handle).unwrap();
        }
        assert_eq!(
            (table(&pool).marked_pages(), pass(&pool), table(&pool).marked_pages()),
            (100, 6, 6)
        );
    }
}

#[test]
fn threads_get_slots_on_pages_of_their_own() {
    let mut pool = Pool::<String>::default();
    for _before_and_after_a_shrink in 0..2 {
        let (first, second) = (pool.take(), pool.take());
        let ours = Pooled::into_handle(first);
        let theirs = std::thread::scope(|scope| scope.spawn(|| Pooled::into_handle(second)).join());
        assert_eq!([index(ours), index(theirs.unwrap())], [0, PAGE]);
        pool.release_all();
        pool.shrink_to_fit();
    }
}

/// Else one thread would get all the work of a pool whose burst is over.
#[cfg(feature = "rayon")]
#[test]
fn parallel_passes_divide_the_live_slots_and_not_the_table() {
    for survivors in [2, 10, 10 * PAGE] {
        let pool = Pool::<String>::default();
        let all: Vec<_> = (0..100 * PAGE).map(|_| issue(&pool)).collect();
        all[survivors..].iter().for_each(|&handle| pool.release(handle).unwrap());
        assert_eq!(pool.handles().count(), survivors);
        assert_eq!(table(&pool).middle(table(&pool).range()), Some(survivors / 2));
    }
}
