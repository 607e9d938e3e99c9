//! `EntityPool`.

#[path = "../common/allocator.rs"]
mod allocator;
#[path = "../common/mod.rs"]
mod common;
mod ids;
mod memory;
mod panics;
mod passes;
#[cfg(all(feature = "rayon", feature = "serde"))]
mod random;
mod rollback;
#[cfg(feature = "serde")]
mod saves;

use magpool::{EntityId, EntityPool};
use std::panic::{AssertUnwindSafe, catch_unwind};

fn numbers() -> EntityPool<usize> {
    EntityPool::new(|| 0, |number| *number = 0)
}

/// Spawns entities whose objects count up from one.
fn fill(pool: &mut EntityPool<usize>, count: usize) -> Vec<EntityId<usize>> {
    let spawn = |number| {
        let (id, object) = pool.spawn().unwrap();
        assert_eq!(std::mem::replace(object, number), 0);
        id
    };
    (1..=count).map(spawn).collect()
}

fn panic_message<R>(f: impl FnOnce() -> R) -> String {
    let payload = catch_unwind(AssertUnwindSafe(f)).err().expect("it did not panic");
    let literal = payload.downcast_ref::<&str>().map(ToString::to_string);
    literal.unwrap_or_else(|| *payload.downcast().unwrap())
}
