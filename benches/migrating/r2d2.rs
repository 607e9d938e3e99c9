use crate::server::{BRIEF, Conn, Server, panic_holding, servers};
use magpool::{BuildError, Pool, PoolBuilder, Pooled, TakeError};
use r2d2::event::{CheckinEvent, CheckoutEvent};
use r2d2::{Builder, CustomizeConnection, HandleError, HandleEvent, ManageConnection};
use std::time::{Duration, Instant};
use std::{io, thread};

const LONG: Duration = Duration::from_secs(30);

impl ManageConnection for Server {
    type Connection = Conn;
    type Error = io::Error;

    fn connect(&self) -> io::Result<Conn> {
        self.open()
    }

    fn is_valid(&self, conn: &mut Conn) -> io::Result<()> {
        self.ping(conn)
    }

    fn has_broken(&self, conn: &mut Conn) -> bool {
        conn.broken
    }
}

impl CustomizeConnection<Conn, io::Error> for Server {
    fn on_release(&self, conn: Conn) {
        self.note(format!("release {}", conn.id));
    }
}

impl HandleError<io::Error> for Server {
    fn handle_error(&self, error: io::Error) {
        self.note(error);
    }
}

impl HandleEvent for Server {
    fn handle_checkout(&self, _: CheckoutEvent) {
        self.note("out");
    }

    fn handle_checkin(&self, _: CheckinEvent) {
        self.note("in");
    }
}

fn builder(server: &Server) -> PoolBuilder<Conn, io::Error> {
    Pool::r2d2_builder(server.clone())
}

/// Waits for r2d2's threads.
fn await_idle(pool: &r2d2::Pool<Server>, idle: u32) {
    let start = Instant::now();
    while pool.state().idle_connections != idle {
        assert!(start.elapsed() < LONG, "r2d2 never had {idle} idle");
        thread::sleep(BRIEF);
    }
}

#[test]
fn defaults() {
    let [a, b] = servers();
    let (theirs, ours) = (r2d2::Pool::new(a).unwrap(), builder(&b).try_build().unwrap());
    assert_eq!((theirs.max_size(), theirs.state().idle_connections), (10, 10));
    assert_eq!((theirs.max_lifetime(), theirs.idle_timeout()), (Some(60 * LONG), Some(20 * LONG)));
    assert_eq!(
        (theirs.connection_timeout(), ours.max_size(), ours.stats().size),
        (LONG, Some(16), 0)
    );

    let held = [(); 10].map(|()| (theirs.get().unwrap(), ours.take_timeout(LONG).unwrap()));
    let last = (held[9].0.id, held[9].1.id);
    drop(held);
    assert_eq!((theirs.get().unwrap().id, ours.take_timeout(LONG).unwrap().id), last);
}

#[test]
fn hooks_differ_for_a_new_connection_an_idle_take_and_the_pools_drop() {
    let [a, b] = servers();
    let theirs = Builder::new().max_size(1).min_idle(Some(0)).event_handler(Box::new(a.clone()));
    let theirs = theirs.connection_customizer(Box::new(a.clone())).build(a.clone()).unwrap();
    let [out, back, gone] = [b.clone(), b.clone(), b.clone()];
    let ours = builder(&b).on_take(move |_| out.note("out")).on_return(move |_| back.note("in"));
    let ours = ours.on_destroy(move |conn| gone.on_release(conn)).try_build().unwrap();

    (theirs.get().unwrap().stale, ours.take_timeout(LONG).unwrap().stale) = (true, true);
    assert_eq!([a.log(), b.log()], ["ping 1, out, in", "out, in"]);
    assert!(theirs.try_get().is_none() && ours.take_idle().is_none());
    assert_eq!([a.log(), b.log()], ["ping 1, release 1"; 2]);
    (theirs.get().unwrap().broken, ours.take_timeout(LONG).unwrap().broken) = (true, true);
    assert_eq!([a.log(), b.log()], ["ping 2, out, in, release 2", "out, in, release 2"]);

    drop((theirs.get(), ours.take_timeout(LONG)));
    drop([a.log(), b.log()]);
    assert!(theirs.try_get().is_some() && ours.take_idle().is_some());
    drop((theirs, ours));
    assert_eq!([a.log(), b.log()], ["ping 3, in", "ping 3, out, in, release 3"]);
}

#[test]
fn only_r2d2_retries_a_connect() {
    let [a, b] = servers();
    (a.state().refusals, b.state().refusals) = (1, 2);
    let theirs = Builder::new().max_size(1).error_handler(Box::new(a.clone())).build(a.clone());
    assert_eq!((theirs.unwrap().state().connections, a.log()), (1, "refused".into()));
    assert!(matches!(builder(&b).prewarm(1).try_build(), Err(BuildError::Create(_))));
    let ours = builder(&b).try_build().unwrap();
    assert!(matches!(ours.take_timeout(LONG), Err(TakeError::Create(_))));
}

#[test]
fn only_r2d2_fills_to_min_idle_by_itself() {
    let [a, b] = servers();
    let theirs = Builder::new().max_size(2).min_idle(Some(1)).build_unchecked(a);
    let ours = builder(&b).max_size(2).prewarm(1).keep_at_least(1).idle_timeout(LONG);
    let ours = ours.try_build().unwrap();
    await_idle(&theirs, 1);
    let held = (theirs.try_get().unwrap(), Pooled::into_owned(ours.take_idle().unwrap()));
    await_idle(&theirs, 1);
    assert_eq!((ours.stats().idle, ours.prewarm(1).unwrap()), (0, 1));

    drop(held);
    let start = Instant::now();
    assert_eq!([0, 1, 2].map(|n| ours.sweep_at(start + n * LONG)), [0, 1, 0]);
}

#[test]
fn a_timeout_ends_the_wait_but_not_the_factory() {
    let theirs = Builder::new().max_size(1).build(Server::default()).unwrap();
    let slow = || {
        thread::sleep(5 * BRIEF);
        Server::default().open()
    };
    let ours = Pool::fallible_builder(slow, |_| ()).max_size(1).try_build().unwrap();
    let _held = (theirs.get().unwrap(), ours.take_timeout(BRIEF).unwrap());
    assert!(theirs.get_timeout(BRIEF).is_err());
    assert!(matches!(ours.take_timeout(BRIEF), Err(TakeError::TimedOut)));
}

#[test]
fn validate_and_keep_if_add_to_the_drivers_tests() {
    let [server, _] = servers();
    let ours = builder(&server).validate(|conn| conn.id != 2).keep_if(|conn| conn.id != 4);
    let ours = ours.try_build().unwrap();
    let take = || ours.take_timeout(LONG).unwrap();
    take().stale = true;
    assert_eq!(take().id, 2, "the driver has refused the first");
    take().broken = true;
    assert_eq!([take().id, take().id, take().id], [4, 5, 6]);
    assert_eq!((ours.stats().check_failures, ours.stats().destroyed), (2, 4));
}

#[test]
fn both_reuse_a_connection_whose_holder_panicked() {
    let [a, b] = servers();
    let theirs = Builder::new().max_size(1).build(a).unwrap();
    let ours = builder(&b).try_build().unwrap();
    panic_holding((theirs.get().unwrap(), ours.take_timeout(LONG).unwrap()));
    assert_eq!((theirs.get().unwrap().id, ours.take_timeout(LONG).unwrap().id), (1, 1));
}
