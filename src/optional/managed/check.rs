//! An object as the core holds it, and its check. Each holds the other in turn.
//!
//! An idle object carries a `Check`, so that checking it allocates nothing. While a check is under way, the
//! `Check`'s future owns the object. So a take can leave the two to the background, and to drop them destroys the
//! object and frees its place.
//!
//! The future is always polled with the waker of the `Check`'s own alarm. So its wake-ups can be sent elsewhere
//! with no poll, and the pool can tell a check that hangs from one that only lacks someone to poll it.

use super::alarm::Alarm;
use super::holders::Entry;
use super::manager::History;
use super::supplier::Supplier;
use crate::engine::core::{self, Permit};
use crate::engine::erased::Erased;
use crate::engine::object::Permit as _;
use crate::sync::Relaxed;
use crate::typed::{Typed, TypedCore};
use crate::upkeep::{HAS_TIMERS, Moment};
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::thread;

pub(super) type Node = Typed<Slot, core::Node>;

pub(super) struct Slot {
    object: Erased,
    pub(super) holder: Option<Entry>,
    /// A reference for each object, so that a return need not count one.
    supplier: Arc<Supplier>,
    generation: u64,
    history: History,
    /// How the `Check` tells its future to give the object back. Both are in the same hands, so it orders nothing.
    must_end: Arc<AtomicBool>,
    /// Empty during a check. The mutex is never locked: it only keeps guards `Sync`.
    check: Mutex<Option<Box<Check>>>,
}

impl Slot {
    /// # Safety
    ///
    /// The object, the future's maker and the core are all for one manager.
    pub(super) unsafe fn new(
        object: Erased,
        check_future: Box<dyn CheckFuture>,
        core: &TypedCore<Self>,
        supplier: &Arc<Supplier>,
        generation: u64,
    ) -> Self {
        let must_end = Arc::new(AtomicBool::new(false));
        let check = Check {
            future: check_future,
            alarm: Alarm::new(&supplier.alarms),
            age: Age::New,
            must_end: Arc::clone(&must_end),
            core: core.clone(),
            supplier: Arc::clone(supplier),
            generation,
        };
        Self {
            object,
            holder: None,
            supplier: Arc::clone(supplier),
            generation,
            history: History::new(),
            must_end,
            check: Mutex::new(Some(Box::new(check))),
        }
    }

    /// # Safety
    ///
    /// As for [`Erased::get`].
    #[inline(always)]
    pub(super) unsafe fn object<V>(&self) -> &V {
        // SAFETY: as the caller promises.
        unsafe { self.object.get() }
    }

    /// # Safety
    ///
    /// The object is a `V`.
    #[inline(always)]
    pub(super) unsafe fn object_mut<V>(&mut self) -> &mut V {
        // SAFETY: as the caller promises.
        unsafe { self.object.get_mut() }
    }

    /// # Safety
    ///
    /// The object is a `V`.
    pub(super) unsafe fn into_object<V>(self) -> V {
        // SAFETY: as the caller promises.
        unsafe { self.object.into_inner() }
    }

    /// What a check's future uses: the object, its history, and the flag that tells it to end.
    ///
    /// # Safety
    ///
    /// The object is a `V`.
    #[inline(always)]
    pub(super) unsafe fn parts_for_check<V>(&mut self) -> (&mut V, &mut History, &AtomicBool) {
        // SAFETY: as the caller promises.
        (unsafe { self.object.get_mut() }, &mut self.history, &self.must_end)
    }

    #[inline]
    fn stored_check(&mut self) -> &mut Option<Box<Check>> {
        self.check.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(super) fn is_retired(&self) -> bool {
        self.generation != self.supplier.generation()
    }

    /// The hook of a return, with the manager's test. False destroys the object.
    #[inline]
    pub(super) fn on_return(&mut self, keep: impl FnOnce(&mut Self) -> bool) -> bool {
        self.holder = None;
        // A holder that panics may be in the middle of an exchange or a transaction.
        if thread::panicking() {
            return false;
        }
        keep(self) && !self.is_retired()
    }
}

/// Destroys the object, and gives its place.
pub(super) fn destroy(node: Node) -> Permit {
    node.into_untyped().destroy_for_permit(None)
}

pub(super) struct Check {
    future: Box<dyn CheckFuture>,
    alarm: Alarm,
    age: Age,
    must_end: Arc<AtomicBool>,
    core: TypedCore<Slot>,
    supplier: Arc<Supplier>,
    generation: u64,
}

/// How long the present check has lasted. Most end within a tick, and to read the clock would be a large part of
/// their cost. So the timer thread says when a tick is over, and only then does the check count its time.
#[derive(Clone, Copy)]
enum Age {
    New,
    UnderATick,
    Since(Moment),
}

/// What has come of polling a check. It is the warm path's, and so fits in two registers.
pub(super) enum Checked {
    Passed(Node),
    /// Call `listen` next.
    Pending(Box<Check>),
    /// The object has been destroyed, and this is its place.
    Failed(Permit),
}

impl Check {
    /// Begins to check an idle object.
    #[inline(always)]
    pub(super) fn begin(mut node: Node) -> Checked {
        let mut check = node.stored_check().take().expect("an idle object has its check");
        if !check.is_wanted() {
            return Checked::Failed(destroy(node));
        }
        let context = &mut Context::from_waker(check.alarm.waker());
        // SAFETY: the check came with this node.
        match unsafe { check.future.begin(node, context) } {
            Poll::Ready((node, is_sound)) => check.finish(node, is_sound),
            Poll::Pending => {
                check.age = Age::New;
                Checked::Pending(check)
            }
        }
    }

    /// A panic drops the check, and so destroys the object.
    #[inline]
    pub(super) fn poll(mut self: Box<Self>) -> Checked {
        self.alarm.reset();
        if !self.is_wanted() {
            return Checked::Failed(self.end());
        }
        let context = &mut Context::from_waker(self.alarm.waker());
        let Poll::Ready((node, is_sound)) = self.future.poll(context) else {
            return Checked::Pending(self);
        };
        let node = match self.finish(node, is_sound) {
            Checked::Passed(node) => node,
            failed => return failed,
        };
        // It may have passed `max_lifetime` while the check was pending.
        match node.check_out() {
            Ok(node) => Checked::Passed(node),
            Err(place) => Checked::Failed(place),
        }
    }

    #[inline(always)]
    fn finish(self: Box<Self>, mut node: Node, is_sound: bool) -> Checked {
        if !is_sound {
            node.untyped().permit().count(|counts| &counts.check_failures);
        }
        let is_usable = is_sound && self.is_wanted();
        *node.stored_check() = Some(self);
        if is_usable { Checked::Passed(node) } else { Checked::Failed(destroy(node)) }
    }

    /// Has the task woken when the check needs a poll. Until `began` gives a time, that is within a tick.
    #[inline]
    pub(super) fn listen(&mut self, waker: &Waker) {
        self.alarm.listen(waker);
        match self.age {
            Age::New if HAS_TIMERS => {
                self.age = Age::UnderATick;
                // A booking that an earlier check has left is for less than a tick from now.
                if self.alarm.is_booked() {
                    return;
                }
                let has_timer = self.alarm.book(self.supplier.tick());
                if !has_timer {
                    self.start_clock();
                }
            }
            Age::UnderATick if !self.alarm.is_booked() => _ = self.start_clock(),
            _ => {}
        }
    }

    /// When it began, to within a tick. `None` until it has lasted long enough to matter.
    #[inline]
    pub(super) fn began(&self) -> Option<Moment> {
        match self.age {
            Age::Since(began) => Some(began),
            Age::New | Age::UnderATick => None,
        }
    }

    /// Like `began`, and counts from now if that gives nothing.
    pub(super) fn start_clock(&mut self) -> Moment {
        let began = self.began().unwrap_or_else(Moment::now);
        self.age = Age::Since(began);
        began
    }

    pub(super) fn alarm(&self) -> &Alarm {
        &self.alarm
    }

    #[inline]
    pub(super) fn is_wanted(&self) -> bool {
        self.generation == self.supplier.generation() && !self.core.is_closed()
    }

    /// Like `end`, for a check that has hung.
    pub(super) fn time_out(self) -> Permit {
        self.core.objects().counts.check_failures.fetch_add(1, Relaxed);
        self.end()
    }

    /// Destroys the object, and gives its place. It does not poll the manager's future, which could need a runtime.
    #[cold]
    fn end(mut self) -> Permit {
        self.must_end.store(true, Relaxed);
        let Poll::Ready((node, _)) = self.future.poll(&mut Context::from_waker(Waker::noop()))
        else {
            unreachable!("it was told to end")
        };
        destroy(node)
    }
}

/// Room for the future of one check after another. The trait hides their type, which has no name.
pub(super) trait CheckFuture: Send {
    /// # Safety
    ///
    /// The node's object is of the manager that this was made for.
    unsafe fn begin(&mut self, node: Node, context: &mut Context<'_>) -> Poll<(Node, bool)>;
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<(Node, bool)>;
}

pub(super) struct Reused<F, Make> {
    future: Pin<Box<Option<F>>>,
    make: Make,
}

impl<F, Make: Fn(Node) -> F> Reused<F, Make> {
    /// Each future that `make` makes gives the object back, and says whether it is sound. It is called only on the
    /// terms of `begin`.
    pub(super) fn boxed(make: Make) -> Box<Self> {
        Box::new(Self { future: Box::pin(None), make })
    }
}

impl<F, Make> CheckFuture for Reused<F, Make>
where
    F: Future<Output = (Node, bool)> + Send,
    Make: Fn(Node) -> F + Send,
{
    unsafe fn begin(&mut self, node: Node, context: &mut Context<'_>) -> Poll<(Node, bool)> {
        self.future.set(Some((self.make)(node)));
        self.poll(context)
    }

    #[inline]
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<(Node, bool)> {
        self.future.as_mut().as_pin_mut().expect("a check has begun").poll(context)
    }
}
