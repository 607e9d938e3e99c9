use lockfree_object_pool::{LinearObjectPool, MutexObjectPool, SpinLockObjectPool};
use magpool::Pool;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Gives how many objects exist after the build, after one take, and with 33 in use.
macro_rules! exercise {
    ($pool:ident, $take:ident, $take_owned:ident) => {{
        let counts = Arc::new([0, 0].map(AtomicU32::new));
        let ([made, resets], a, b) = (&*counts, counts.clone(), counts.clone());
        let init = move || a[0].fetch_add(1, Relaxed);
        let pool = Arc::new($pool::new(init, move |_| _ = b[1].fetch_add(1, Relaxed)));
        let at_first = made.load(Relaxed);

        let guard = pool.$take();
        let (id, after_one) = (*guard, made.load(Relaxed));
        assert_eq!(resets.load(Relaxed), 0);
        drop(guard);
        assert_eq!(resets.load(Relaxed), 1);

        let held = [(); 33].map(|()| pool.$take_owned());
        assert_eq!((*held[0], resets.load(Relaxed)), (id, 1));
        [at_first, after_one, made.load(Relaxed)]
    }};
}

#[test]
fn all_reset_at_return_and_only_the_linear_pool_makes_objects_ahead() {
    assert_eq!(exercise!(LinearObjectPool, pull, pull_owned), [32, 32, 64]);
    assert_eq!(exercise!(SpinLockObjectPool, pull, pull_owned), [0, 1, 33]);
    assert_eq!(exercise!(MutexObjectPool, pull, pull_owned), [0, 1, 33]);
    assert_eq!(exercise!(Pool, take, take_owned), [0, 1, 33]);
}
