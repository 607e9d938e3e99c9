//! Every pool under test, behind one interface and set up for its best case.

use lockfree_object_pool as lockfree;
use std::alloc::{GlobalAlloc, Layout};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

pub const BUFFER_BYTES: usize = 4096;

pub fn buffer() -> Vec<u8> {
    Vec::with_capacity(BUFFER_BYTES)
}

pub trait Contender: Sync + 'static {
    const NAME: &'static str;
    type Guard<'a>: DerefMut + Send;
    /// `peak` is the most objects in use at once. Fixed-size pools get room for that many, and
    /// capped pools allow no more.
    fn new(peak: usize) -> Self;
    fn take(&self) -> Self::Guard<'_>;
    /// Clears the buffer if the pool has no reset of its own, and makes it count as used. It works
    /// in place, because moving a large guard costs some pools more than their take does.
    fn touch(guard: &mut Self::Guard<'_>);
}

macro_rules! contender {
    ($name:ident($pool:ty) $label:literal, |$peak:pat_param| $new:expr, $guard:ty, |$p:pat_param| $take:expr $(, then $clear:ident)?) => {
        pub struct $name($pool);

        impl Contender for $name {
            const NAME: &'static str = $label;
            type Guard<'a> = $guard;

            fn new($peak: usize) -> Self {
                Self($new)
            }

            #[inline(always)]
            fn take(&self) -> Self::Guard<'_> {
                let $p = &self.0;
                $take
            }

            #[inline(always)]
            fn touch(guard: &mut Self::Guard<'_>) {
                $(guard.$clear();)?
                std::hint::black_box(&mut **guard);
            }
        }
    };
}

type Ours = magpool::Pool<Vec<u8>>;

fn ours_capped(max_size: usize) -> Ours {
    magpool::Pool::builder(buffer, Vec::clear).max_size(max_size).build()
}

contender!(Magpool(Ours) "magpool", |_| Ours::new(buffer, Vec::clear),
    magpool::Pooled<'a, Vec<u8>>, |pool| pool.take());
contender!(MagpoolOwned(Ours) "magpool", |_| Ours::new(buffer, Vec::clear),
    magpool::OwnedPooled<Vec<u8>>, |pool| pool.take_owned());
contender!(MagpoolCapped(Ours) "magpool", |peak| ours_capped(peak),
    magpool::Pooled<'a, Vec<u8>>, |pool| pool.take());

/// Beyond the peak, it has what the magazines of two threads can hold.
fn ours_prewarmed(peak: usize) -> Ours {
    magpool::Pool::builder(buffer, Vec::clear).prewarm(peak + 400).build()
}

contender!(MagpoolPrewarmed(Ours) "magpool", |peak| ours_prewarmed(peak),
    magpool::Pooled<'a, Vec<u8>>, |pool| pool.take());

/// Another thread's burst has used up all of `max_idle`.
fn ours_after_burst(max_idle: usize) -> Ours {
    let pool = magpool::Pool::builder(buffer, Vec::clear).max_idle(max_idle).build();
    drop((0..2 * max_idle).map(|_| pool.take()).collect::<Vec<_>>());
    pool
}

contender!(MagpoolAfterBurst(Ours) "magpool", |peak| ours_after_burst(peak),
    magpool::Pooled<'a, Vec<u8>>, |pool| pool.take());

fn ours_strict(max_size: usize) -> Ours {
    let builder = magpool::Pool::builder(buffer, Vec::clear).max_size(max_size);
    builder.overtaking(Duration::ZERO).build()
}

contender!(MagpoolStrict(Ours) "magpool, strict order", |peak| ours_strict(peak),
    magpool::Pooled<'a, Vec<u8>>, |pool| pool.take());

pub struct Buffers;

impl opool::PoolAllocator<Vec<u8>> for Buffers {
    #[inline]
    fn allocate(&self) -> Vec<u8> {
        buffer()
    }

    #[inline]
    fn reset(&self, buffer: &mut Vec<u8>) {
        buffer.clear();
    }
}

// Spare room keeps opool's head and tail on different cache lines.
contender!(Opool(opool::Pool<Buffers, Vec<u8>>) "opool", |peak| opool::Pool::new(peak.max(64), Buffers),
    opool::RefGuard<'a, Buffers, Vec<u8>>, |pool| pool.get());
contender!(OpoolOwned(Arc<opool::Pool<Buffers, Vec<u8>>>) "opool", |peak| Arc::new(Opool::new(peak).0),
    opool::RcGuard<Buffers, Vec<u8>>, |pool| Arc::clone(pool).get_rc());

macro_rules! lockfree {
    ($name:ident, $owned:ident, $label:literal, $pool:ident, $guard:ident, $owned_guard:ident) => {
        contender!($name(lockfree::$pool<Vec<u8>>) $label, |_| lockfree::$pool::new(buffer, Vec::clear),
            lockfree::$guard<'a, Vec<u8>>, |pool| pool.pull());
        contender!($owned(Arc<lockfree::$pool<Vec<u8>>>) $label, |peak| Arc::new($name::new(peak).0),
            lockfree::$owned_guard<Vec<u8>>, |pool| pool.pull_owned());
    };
}

lockfree!(
    Linear,
    LinearOwned,
    "lockfree-object-pool (linear)",
    LinearObjectPool,
    LinearReusable,
    LinearOwnedReusable
);
lockfree!(
    Spin,
    SpinOwned,
    "lockfree-object-pool (spin lock)",
    SpinLockObjectPool,
    SpinLockReusable,
    SpinLockOwnedReusable
);
lockfree!(
    Locked,
    LockedOwned,
    "lockfree-object-pool (mutex)",
    MutexObjectPool,
    MutexReusable,
    MutexOwnedReusable
);

contender!(ObjectPool(object_pool::Pool<Vec<u8>>) "object-pool", |peak| object_pool::Pool::new(peak, buffer),
    object_pool::Reusable<'a, Vec<u8>>, |pool| pool.pull(buffer), then clear);
contender!(ObjectPoolOwned(Arc<object_pool::Pool<Vec<u8>>>) "object-pool", |peak| Arc::new(ObjectPool::new(peak).0),
    object_pool::ReusableOwned<Vec<u8>>, |pool| pool.pull_owned(buffer), then clear);

contender!(Swimmer(swimmer::Pool<Vec<u8>>) "swimmer", |_| swimmer::builder().with_supplier(buffer).build(),
    swimmer::Recycled<'a, Vec<u8>>, |pool| pool.get());

/// poolshark makes its buffers with no capacity, and would not keep those.
#[inline(always)]
fn with_capacity<G: DerefMut<Target = Vec<u8>>>(mut guard: G) -> G {
    if guard.capacity() == 0 {
        *guard = buffer();
    }
    guard
}

contender!(Poolshark(poolshark::global::Pool<Vec<u8>>) "poolshark (global)",
    |peak| poolshark::global::Pool::new(peak.max(64), BUFFER_BYTES),
    poolshark::global::GPooled<Vec<u8>>, |pool| with_capacity(pool.take()));
// A buffer stays with the thread that returns it, and no other can have it.
contender!(PoolsharkLocal(usize) "poolshark (local)", |peak| peak.max(64),
    poolshark::local::LPooled<Vec<u8>>, |peak| with_capacity(poolshark::local::LPooled::take_sz(*peak, BUFFER_BYTES)));

type Create = fn() -> Vec<u8>;

// The first thread to take becomes the owner, and every workload warms up on its own threads.
contender!(Regex(regex_automata::util::pool::Pool<Vec<u8>, Create>) "regex-automata",
    |_| regex_automata::util::pool::Pool::new(buffer as Create),
    regex_automata::util::pool::PoolGuard<'a, Vec<u8>, Create>, |pool| pool.get(), then clear);

/// regex-automata at its very best. The compiler inlines its guard's drop only when a program has
/// one such drop, so each `SITE` is a type of its own, to be used in one loop.
pub struct RegexAlone<const SITE: u8>(
    regex_automata::util::pool::Pool<Site<SITE>, fn() -> Site<SITE>>,
);

pub struct Site<const SITE: u8>(Vec<u8>);

impl<const SITE: u8> Contender for RegexAlone<SITE> {
    const NAME: &'static str = Regex::NAME;
    type Guard<'a> = regex_automata::util::pool::PoolGuard<'a, Site<SITE>, fn() -> Site<SITE>>;

    fn new(_: usize) -> Self {
        Self(regex_automata::util::pool::Pool::new(|| Site(buffer())))
    }

    #[inline(always)]
    fn take(&self) -> Self::Guard<'_> {
        self.0.get()
    }

    #[inline(always)]
    fn touch(guard: &mut Self::Guard<'_>) {
        guard.0.clear();
        std::hint::black_box(&mut guard.0);
    }
}

contender!(Deadpool(deadpool::unmanaged::Pool<Vec<u8>>) "deadpool (unmanaged)",
    |peak| (0..peak).map(|_| buffer()).collect::<Vec<_>>().into(),
    deadpool::unmanaged::Object<Vec<u8>>,
    |pool| pool.try_get().or_else(|_| futures::executor::block_on(pool.get())).expect("it is open"), then clear);

/// Where a reference design puts a buffer back.
pub trait Home: Sync {
    fn put(&self, buffer: Vec<u8>);
}

pub struct Lent<'a, H: Home>(Vec<u8>, &'a H);

impl<H: Home> Drop for Lent<'_, H> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.clear();
        self.1.put(std::mem::take(&mut self.0));
    }
}

impl<H: Home> Deref for Lent<'_, H> {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl<H: Home> DerefMut for Lent<'_, H> {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}

type Queue = crossbeam::queue::ArrayQueue<Vec<u8>>;

impl Home for Queue {
    #[inline(always)]
    fn put(&self, buffer: Vec<u8>) {
        let _ = self.push(buffer);
    }
}

contender!(BareQueue(Queue) "bare ArrayQueue", |peak| Queue::new(peak.max(64)),
    Lent<'a, Queue>, |queue| Lent(queue.pop().unwrap_or_else(buffer), queue));

thread_local!(static STACK: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) });

pub struct OwnStack;

impl Home for OwnStack {
    #[inline(always)]
    fn put(&self, buffer: Vec<u8>) {
        STACK.with_borrow_mut(|stack| stack.push(buffer));
    }
}

contender!(ThreadLocal(OwnStack) "thread_local! stack", |_| OwnStack,
    Lent<'a, OwnStack>, |home| Lent(STACK.with_borrow_mut(Vec::pop).unwrap_or_else(buffer), home));

/// The idle buffers, and how many threads wait for one.
pub struct Monitor(Mutex<(VecDeque<Vec<u8>>, usize)>, Condvar);

impl Monitor {
    #[inline(always)]
    fn wait(&self) -> Vec<u8> {
        let mut state = self.0.lock().unwrap();
        loop {
            if let Some(buffer) = state.0.pop_back() {
                return buffer;
            }
            state.1 += 1;
            state = self.1.wait(state).unwrap();
            state.1 -= 1;
        }
    }
}

impl Home for Monitor {
    #[inline(always)]
    fn put(&self, buffer: Vec<u8>) {
        let mut state = self.0.lock().unwrap();
        state.0.push_back(buffer);
        let anyone_waits = state.1 > 0;
        drop(state);
        if anyone_waits {
            self.1.notify_one();
        }
    }
}

contender!(MutexCondvar(Monitor) "Mutex and Condvar",
    |peak| Monitor(Mutex::new(((0..peak).map(|_| buffer()).collect(), 0)), Condvar::new()),
    Lent<'a, Monitor>, |monitor| Lent(monitor.wait(), monitor));

/// A buffer's worth of memory, straight from an allocator.
pub struct Block<'a, A: GlobalAlloc>(*mut u8, &'a A);

const BLOCK: Layout = Layout::new::<[u8; BUFFER_BYTES]>();

// SAFETY: the block owns its memory, which a `Sync` allocator can free on any thread.
unsafe impl<A: GlobalAlloc + Sync> Send for Block<'_, A> {}

impl<'a, A: GlobalAlloc> Block<'a, A> {
    #[inline(always)]
    fn new(allocator: &'a A) -> Self {
        // SAFETY: the layout is not empty.
        let memory = unsafe { allocator.alloc(BLOCK) };
        assert!(!memory.is_null());
        Self(memory, allocator)
    }
}

impl<A: GlobalAlloc> Drop for Block<'_, A> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the memory came from this allocator, with this layout.
        unsafe { self.1.dealloc(self.0, BLOCK) }
    }
}

impl<A: GlobalAlloc> Deref for Block<'_, A> {
    type Target = *mut u8;

    fn deref(&self) -> &*mut u8 {
        &self.0
    }
}

impl<A: GlobalAlloc> DerefMut for Block<'_, A> {
    fn deref_mut(&mut self) -> &mut *mut u8 {
        &mut self.0
    }
}

contender!(System(std::alloc::System) "system allocator", |_| std::alloc::System,
    Block<'a, std::alloc::System>, |allocator| Block::new(allocator));
contender!(Mimalloc(mimalloc::MiMalloc) "mimalloc", |_| mimalloc::MiMalloc,
    Block<'a, mimalloc::MiMalloc>, |allocator| Block::new(allocator));
