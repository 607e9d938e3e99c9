//! What an operator calls: `holders` and `retire_all`.

use crate::common::{counting_waker, pending};
use crate::script::Answer::{Fail, Pass};
use crate::script::{BRIEF, Script, drive};
use magpool::Managed;
use std::future;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Context;

#[test]
fn holders_lists_the_guards_that_are_out_oldest_first() {
    let script = Script::default();
    let pool = script.builder().track_holders().build();
    let (old, old_line) = (script.finish(pool.take(), &[Pass]).unwrap(), line!());
    std::thread::sleep(BRIEF);
    let mut others = script.hold(&pool, 3);
    let (take, new_line) = (pool.take_until(future::pending::<()>()), line!());
    let _new = script.finish(take, &[Pass]).unwrap();
    Managed::discard(others.remove(0));
    drop((Managed::detach(others.remove(0)), others));

    let [first, second] = pool.holders()[..] else { panic!("{:?}", pool.holders()) };
    assert_eq!([first, second].map(|it| it.location.line()), [old_line, new_line]);
    assert!(first.held_for >= second.held_for + BRIEF);
    assert!(first.to_string().starts_with(&format!("{}:{old_line}:", file!())), "{first}");
    drop(old);
    assert_eq!(pool.holders().len(), 1);
}

#[test]
fn holders_is_empty_unless_it_was_asked_for() {
    let script = Script::default();
    let pool = script.pool(1);
    let _held = script.hold(&pool, 1);
    assert_eq!(pool.holders(), []);
}

#[test]
fn retire_all_destroys_idle_objects_now_and_the_others_as_they_return() {
    let script = Script::default();
    let pool = script.pool(4);
    let mut held = script.hold(&pool, 4);
    held.truncate(2);
    pool.retire_all();
    assert_eq!((script.census.alive(), held[1].id), (2, 1));
    let waiters = [(); 4].map(|()| pending(pool.take()));
    drop(held);
    let new = waiters.map(|take| script.finish(take, &[Pass]).unwrap());
    assert!(new.iter().all(|object| object.id >= 4) && script.census.peak() == 4);
    drop(new);
    assert_eq!(pool.stats().idle, 4);
}

// Promise: Nothing is lent after `close`.
#[test]
fn retire_all_ends_the_calls_to_the_old_server() {
    for (idle, is_parked) in [(0, false), (0, true), (1, false), (1, true)] {
        let script = Script::default();
        let pool = script.pool(1);
        drop(script.hold(&pool, idle));
        let (mut take, (waker, wakes)) = (Box::pin(pool.take()), counting_waker());
        assert!(take.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        let take = Some(take).filter(|_| !is_parked);
        wakes.store(0, SeqCst);

        pool.retire_all();
        assert!(if is_parked { script.open().is_empty() } else { wakes.load(SeqCst) > 0 });
        let take = take.unwrap_or_else(|| Box::pin(pool.take()));
        script.prepare(&[Pass]);
        assert_eq!(drive(take).unwrap().id, 1);
        assert_eq!((pool.stats().create_failures, pool.stats().check_failures), (0, 0));
    }
}

#[test]
fn retire_all_forgets_the_old_servers_failures() {
    let script = Script::default();
    let pool = script.pool(4);
    assert!(script.finish(pool.take(), &[Fail]).is_err());
    pool.retire_all();
    let _takes = [(); 4].map(|()| pending(pool.take()));
    assert_eq!(script.open().len(), 4);
}
