//! Users can model-check their own code over a pool: loom passes a right model and fails a wrong one.

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use magpool::Pool;

/// Two threads change a shared total while they hold an object, which is right only if there can
/// be just one object.
fn use_the_pool_as_a_lock(max_size: usize) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(move || {
        let pool = Pool::builder(String::new, String::clear).max_size(max_size).build();
        let shared = Arc::new((pool, UnsafeCell::new(0)));
        let add_one = |(pool, total): &(Pool<String>, UnsafeCell<u32>)| {
            let _token = pool.take();
            // SAFETY: loom reports the race, if there is one, before this runs.
            total.with_mut(|total| unsafe { *total += 1 });
        };
        let other = crate::harness::spawn(&shared, add_one);
        add_one(&shared);
        other.join().unwrap();
    });
}

#[test]
fn a_right_model_passes() {
    use_the_pool_as_a_lock(1);
}

#[test]
#[ignore = "meant to fail; `a_wrong_model_fails` runs it"]
fn a_wrong_model() {
    use_the_pool_as_a_lock(2);
}

/// In a process of its own, because loom can abort while it tears down a failed model.
#[test]
fn a_wrong_model_fails() {
    let mut this = std::process::Command::new(std::env::current_exe().unwrap());
    let run = this.args(["--ignored", "--nocapture", "a_wrong_model"]).env("RUST_BACKTRACE", "0");
    let output = run.output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("Concurrent write accesses"));
}
