//! Every operation at once, with panics, thread churn and pool drops. Each object is accounted for.
//!
//! `MAGPOOL_STRESS_OPS` sets the size:
//! `MAGPOOL_STRESS_OPS=100000000 cargo test --release --test stress -- --nocapture`

mod common;

use common::*;
use fastrand::Rng;
use magpool::{Entry, Handle, OwnedPooled, Pool, Pooled, RefMut};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::thread;
use std::time::Duration;

const THREADS: u64 = 4;
const THREAD_LIVES: u64 = 3;
const OPS_PER_LIFE: u64 = 20_000;

/// One pool's life.
struct World {
    pool: Pool<Object, ()>,
    census: Census,
    /// At most the objects that count towards `max_size`, which detached ones do not.
    inside: Arc<AtomicI64>,
    /// The most that `set_max_size` is given.
    max_size: usize,
    max_idle: usize,
    mail: Mutex<Vec<OwnedPooled<Object>>>,
    handles: Mutex<Vec<Handle<Object>>>,
}

fn rarely() -> bool {
    fastrand::u16(..2000) == 0
}

fn may_panic() {
    if rarely() {
        boom();
    }
}

impl World {
    fn new(rng: &mut Rng) -> Self {
        let (census, inside) = (Census::default(), Arc::new(AtomicI64::new(0)));
        let max_size = [usize::MAX, 3, 40, 700][rng.usize(..4)];
        let (maker, entered, left) = (census.clone(), inside.clone(), inside.clone());
        let create = move || {
            may_panic();
            (!rarely()).then(|| admit(&entered, max_size, &maker)).ok_or(())
        };
        let mut builder = Pool::fallible_builder(create, |object| (may_panic(), object.clean()).0)
            .on_destroy(move |_| (left.fetch_sub(1, Relaxed), may_panic()).1);
        if rng.bool() {
            builder = builder.idle_timeout(Duration::from_micros(200));
        }
        builder = match rng.u8(..6) {
            0 => builder.max_lifetime(Duration::from_millis(5)),
            1 => builder.sweep_limit(7),
            2..4 => builder.overtaking(Duration::from_micros(10)),
            _ => builder,
        };
        if max_size != usize::MAX {
            builder = builder.max_size(max_size);
        }
        let max_idle = if rng.u8(..3) == 0 { rng.usize(..400) } else { usize::MAX };
        if max_idle != usize::MAX {
            builder = builder.max_idle(max_idle);
        }
        builder = match rng.u8(1..5) {
            1 => builder
                .lazy_reset()
                .validate(|_| (may_panic(), !rarely()).1)
                .on_take(|_| may_panic()),
            2 => builder.keep_if(|_| (may_panic(), !rarely()).1).on_return(|_| may_panic()),
            _ => builder,
        };
        let pool = builder.try_build().unwrap();
        Self {
            pool,
            census,
            inside,
            max_size,
            max_idle,
            mail: Mutex::default(),
            handles: Mutex::default(),
        }
    }

    fn take(&self, rng: &mut Rng) -> Option<Pooled<'_, Object>> {
        let pool = &self.pool;
        let mut object = match rng.u8(..64) {
            0 => pool.take_timeout(Duration::from_micros(20)).ok()?,
            1..4 => pool.take_idle()?,
            4..8 => match pool.try_entry().ok()? {
                Entry::Idle(object) => object,
                Entry::Vacant(vacant) => {
                    vacant.insert(admit(&self.inside, self.max_size, &self.census))
                }
            },
            8..12 => {
                let mut future = Box::pin(pool.take_async());
                let Poll::Ready(result) = poll(&mut future) else { return None };
                result.ok()?
            }
            _ => pool.try_take().ok()?,
        };
        object.work();
        Some(object)
    }

    /// Holds many objects at a time, so that batches pass through the depot. Says how many it took.
    fn hoard(&self) -> u64 {
        let mut taken = 0;
        for _ in 0..10 {
            let mut held = Vec::new();
            (0..700).for_each(|_| _ = booms(|| held.extend(self.pool.try_take().ok())));
            taken += held.len() as u64;
            held.into_iter().for_each(|object| _ = booms(|| drop(object)));
        }
        taken
    }

    /// Does some operations, and says how many.
    fn step(&self, rng: &mut Rng) -> u64 {
        let pool = &self.pool;
        match rng.u16(..1000) {
            0 => _ = pool.trim(rng.usize(..100)),
            1 => _ = pool.retain(|object| (may_panic(), object.id % 5 != 0).1),
            2 => _ = pool.release_all(),
            3 => _ = pool.for_each(|object| assert!(RefMut::into_pooled(object).dirty)),
            4 => _ = pool.prewarm(rng.usize(..50)),
            5 => _ = pool.set_max_size(rng.usize(1..=self.max_size.min(1000))),
            6..8 => _ = (pool.sweep(), pool.stats()),
            8..10 => return (0..300).map(|_| self.take(rng)).collect::<Vec<_>>().len() as u64,
            // Long enough for the magazine to turn private.
            10 => {
                (0..1500).filter_map(|_| pool.try_take().ok()).for_each(|mut object| object.work());
                return 1500;
            }
            11..20 => self.take(rng).into_iter().for_each(Pooled::discard),
            20..30 => {
                if let Some(object) = self.take(rng) {
                    self.inside.fetch_sub(1, Relaxed);
                    if let Ok(object) = pool.attach(Pooled::detach(object)) {
                        self.inside.fetch_add(1, Relaxed);
                        drop(object);
                    }
                }
            }
            30..40 => {
                let _held = self.take(rng);
                boom();
            }
            40..140 => {
                let object = self.take(rng).map(Pooled::into_owned);
                self.mail.lock().unwrap().extend(object);
            }
            140..250 => {
                let object = self.mail.lock().unwrap().pop();
                drop(object);
            }
            250..330 => {
                let handle = self.take(rng).map(Pooled::into_handle);
                self.handles.lock().unwrap().extend(handle);
            }
            330..500 => {
                let mut handles = self.handles.lock().unwrap();
                let Some(handle) =
                    (if rng.bool() { handles.pop() } else { handles.last().copied() })
                else {
                    return 1;
                };
                drop(handles);
                let borrow = pool.get(handle);
                assert!(borrow.as_ref().ok().is_none_or(|object| object.dirty));
                let _ = pool.release(handle);
            }
            _ => drop(self.take(rng)),
        }
        1
    }
}

/// Makes an object inside the pool, which must then be within its cap.
fn admit(inside: &AtomicI64, max_size: usize, census: &Census) -> Object {
    assert!(
        inside.fetch_add(1, Relaxed) < max_size.try_into().unwrap_or(i64::MAX),
        "more objects than max_size"
    );
    census.object()
}

// Promise: An object has one holder at a time.
// Promise: Each object is dropped exactly once.
#[test]
fn every_object_is_accounted_for() {
    let wanted = std::env::var("MAGPOOL_STRESS_OPS")
        .map_or(2_000_000, |ops| ops.parse().expect("MAGPOOL_STRESS_OPS must be a whole number"));
    let (mut rng, mut done, mut pools, mut objects) = (Rng::with_seed(7), 0, 0, 0);
    while done < wanted {
        let world = World::new(&mut rng);
        // One of the threads below gets this one's number, and unloads its magazine.
        if rng.bool() {
            done += on_dead_thread(|| world.hoard());
        }
        let live = |seed| {
            fastrand::seed(seed);
            let (mut rng, mut ops) = (Rng::with_seed(!seed), 0);
            while ops < OPS_PER_LIFE {
                let panicked = booms(|| ops += world.step(&mut rng));
                ops += u64::from(panicked);
            }
            ops
        };
        done += thread::scope(|scope| {
            let chains: Vec<_> = (0..THREADS)
                .map(|_| rng.u64(..u64::MAX / 2))
                .map(|seed| {
                    scope.spawn(move || {
                        (0..THREAD_LIVES)
                            .map(|life| on_dead_thread(|| live(seed + life)))
                            .sum::<u64>()
                    })
                })
                .collect();
            chains.into_iter().map(|chain| chain.join().unwrap()).sum::<u64>()
        });

        let World { pool, census, mail, max_idle, .. } = world;
        let (stats, mut mail) = (pool.stats(), mail.into_inner().unwrap());
        assert_eq!(
            (stats.size, stats.in_use),
            (census.alive(), mail.len() + pool.handles().count())
        );
        assert!(pool.max_size().is_none_or(|max| stats.size <= max || stats.idle == 0));
        assert!(stats.idle <= max_idle && stats.waiting == 0 && stats.timeouts <= stats.waits);
        assert_eq!(
            stats.created + stats.attached,
            stats.size as u64 + stats.destroyed + stats.detached
        );
        booms(|| {
            mail.extend(std::iter::from_fn(|| pool.take_idle()).take(200).map(Pooled::into_owned))
        });
        thread::scope(|scope| {
            let (census, waits) = (&census, rng.bool());
            scope.spawn(move || {
                if waits {
                    booms(|| pool.close());
                    assert!(pool.wait_drained(60 * SECOND) && census.alive() == 0);
                }
                booms(|| drop(pool));
            });
            mail.into_iter().for_each(|object| _ = booms(|| drop(object)));
        });
        assert_eq!(census.alive(), 0);
        (pools, objects) = (pools + 1, objects + census.created());
    }
    println!("{done} operations on {pools} pools; all {objects} objects were dropped once");
}
