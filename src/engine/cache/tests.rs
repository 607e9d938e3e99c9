//! What no public method shows.

use super::*;

fn cache(room: Room) -> Cache<Box<u32>> {
    Cache::new(Settings { room, can_run_out: true, has_checks: false, prewarmed: 0 })
}

#[test]
fn slots_that_steals_have_emptied_use_up_no_room() {
    let quota = crate::sync::Arc::new(Quota::new(1000));
    let cache = cache(Room::Shared(quota.clone(), std::num::NonZeroUsize::MIN));
    let put = |object| assert!(cache.put(object, &|| 3).is_ok());
    let steal = || cache.steal(cache.magazines.lock(), false).unwrap();
    for number in 0..3 {
        put(Box::new(number));
    }
    // Each steal leaves a gap, which the next return covers.
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let stolen: Vec<_> = iter::repeat_with(steal).take(rng.usize(1..3)).collect();
        for object in stolen {
            cache.shortcut().push(object).unwrap_or_else(put);
        }
    }
    assert!(quota.left() >= 990, "{} left", quota.left());
    assert_eq!(iter::from_fn(|| cache.take(Patience::Endless)).count(), 3);
}

#[test]
fn a_magazine_is_busy_only_while_look_after_look_finds_it_changing() {
    let cache = cache(Room::Unlimited);
    assert!(cache.put(Box::new(0), &|| 1).is_ok());
    let roster = cache.magazines.lock();
    let magazine = all_magazines(&roster).next().unwrap();
    let look = |has_changed| magazine.note_look(magazine.height() + usize::from(has_changed));
    let changes = [true, true, false, true, true, true, true, false, true];
    assert_eq!(changes.map(look), [false, false, false, false, false, true, true, false, false]);
    // A cache that drops leaks what is in it.
    drop(roster);
    assert!(cache.take(Patience::Endless).is_some());
}
