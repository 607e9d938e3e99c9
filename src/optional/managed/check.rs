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
use super::manager::{History, Manager};
use super::supplier::Supplier;
use crate::pool::{self, Core};
use crate::raw::object::Permit as _;
use crate::sync::Relaxed;
use crate::upkeep::{HAS_TIMERS, Moment};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::thread;

pub(super) type Node<M> = pool::Node<Slot<M>>;
pub(super) type Permit<M> = pool::Permit<Slot<M>>;

pub(super) struct Slot<M: Manager> {
    pub(super) object: M::Object,
    pub(super) holder: Option<Entry>,
    /// A reference for each object, so that neither a check nor a return has to count one.
    supplier: Arc<Supplier<M>>,
    generation: u64,
    history: History,
    /// How the `Check` tells its future to give the object back. Both are in the same hands, so it orders nothing.
    must_end: Arc<AtomicBool>,
    /// Empty during a check. The mutex is never locked: it only keeps guards `Sync`.
    check: Mutex<Option<Box<Check<M>>>>,
}

impl<M: Manager> Slot<M> {
    pub(super) fn new(
        object: M::Object,
        core: &Core<Self>,
        supplier: &Arc<Supplier<M>>,
        generation: u64,
    ) -> Self {
        let must_end = Arc::new(AtomicBool::new(false));
        let check = Check {
            future: Box::new(Reused { future: Box::pin(None), make: run_check }),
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

    #[inline]
    fn stored_check(&mut self) -> &mut Option<Box<Check<M>>> {
        self.check.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(super) fn is_retired(&self) -> bool {
        self.generation != self.supplier.generation()
    }

    /// The hook of a return. False destroys the object.
    #[inline]
    pub(super) fn on_return(&mut self) -> bool {
        self.holder = None;
        // A holder that panics may be in the middle of an exchange or a transaction.
        !thread::panicking()
            && self.supplier.manager.on_return(&mut self.object)
            && !self.is_retired()
    }

    pub(super) fn on_remove(&mut self) {
        self.supplier.manager.on_remove(&mut self.object);
    }
}

/// Gives the object back, and says whether it is sound.
async fn run_check<M: Manager>(mut node: Node<M>) -> (Node<M>, bool) {
    let Slot { object, supplier, history, must_end, .. } = &mut node.value;
    let is_sound = {
        let mut call = pin!(supplier.manager.check_with_history(object, history));
        let unless_ended = |context: &mut Context<'_>| {
            if must_end.load(Relaxed) { Poll::Ready(false) } else { call.as_mut().poll(context) }
        };
        poll_fn(unless_ended).await
    };
    (node, is_sound)
}

pub(super) struct Check<M: Manager> {
    future: Box<dyn CheckFuture<M>>,
    alarm: Alarm,
    age: Age,
    must_end: Arc<AtomicBool>,
    core: Core<Slot<M>>,
    supplier: Arc<Supplier<M>>,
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
pub(super) enum Checked<M: Manager> {
    Passed(Node<M>),
    /// Call `listen` next.
    Pending(Box<Check<M>>),
    /// The object has been destroyed, and this is its place.
    Failed(Permit<M>),
}

impl<M: Manager> Check<M> {
    /// Begins to check an idle object.
    #[inline(always)]
    pub(super) fn begin(mut node: Node<M>) -> Checked<M> {
        let mut check = node.value.stored_check().take().expect("an idle object has its check");
        if !check.is_wanted() {
            return Checked::Failed(node.destroy_for_permit(None));
        }
        match check.future.begin(node, &mut Context::from_waker(check.alarm.waker())) {
            Poll::Ready((node, is_sound)) => check.finish(node, is_sound),
            Poll::Pending => {
                check.age = Age::New;
                Checked::Pending(check)
            }
        }
    }

    /// A panic drops the check, and so destroys the object.
    #[inline]
    pub(super) fn poll(mut self: Box<Self>) -> Checked<M> {
        self.alarm.reset();
        if !self.is_wanted() {
            return Checked::Failed(self.end());
        }
        let context = &mut Context::from_waker(self.alarm.waker());
        let Poll::Ready((node, is_sound)) = self.future.poll(context) else {
            return Checked::Pending(self);
        };
        match self.finish(node, is_sound) {
            // It may have passed `max_lifetime` while the check was pending.
            Checked::Passed(node) => node.check_out().map_or_else(Checked::Failed, Checked::Passed),
            failed => failed,
        }
    }

    #[inline(always)]
    fn finish(self: Box<Self>, mut node: Node<M>, is_sound: bool) -> Checked<M> {
        if !is_sound {
            node.permit().count(|counts| &counts.check_failures);
        }
        let is_usable = is_sound && self.is_wanted();
        *node.value.stored_check() = Some(self);
        if is_usable {
            Checked::Passed(node)
        } else {
            Checked::Failed(node.destroy_for_permit(None))
        }
    }

    /// Has the task woken when the check needs a poll. Until `began` gives a time, that is within a tick.
    #[inline]
    pub(super) fn listen(&mut self, waker: &Waker) {
        self.alarm.listen(waker);
        match self.age {
            Age::New if HAS_TIMERS => {
                self.age = Age::UnderATick;
                // A booking that an earlier check has left is for less than a tick from now.
                if !self.alarm.is_booked() && !self.alarm.book(self.supplier.tick()) {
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
    pub(super) fn time_out(self) -> Permit<M> {
        self.core.objects().counts.check_failures.fetch_add(1, Relaxed);
        self.end()
    }

    /// Destroys the object, and gives its place. It does not poll the manager's future, which could need a runtime.
    #[cold]
    fn end(mut self) -> Permit<M> {
        self.must_end.store(true, Relaxed);
        let Poll::Ready((node, _)) = self.future.poll(&mut Context::from_waker(Waker::noop()))
        else {
            unreachable!("it was told to end")
        };
        node.destroy_for_permit(None)
    }
}

/// Room for one future of `run_check` after another. The trait hides their type, which has no name.
trait CheckFuture<M: Manager>: Send {
    fn begin(&mut self, node: Node<M>, context: &mut Context<'_>) -> Poll<(Node<M>, bool)>;
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<(Node<M>, bool)>;
}

struct Reused<F, Make> {
    future: Pin<Box<Option<F>>>,
    make: Make,
}

impl<M: Manager, F, Make> CheckFuture<M> for Reused<F, Make>
where
    F: Future<Output = (Node<M>, bool)> + Send,
    Make: Fn(Node<M>) -> F + Send,
{
    fn begin(&mut self, node: Node<M>, context: &mut Context<'_>) -> Poll<(Node<M>, bool)> {
        self.future.set(Some((self.make)(node)));
        self.poll(context)
    }

    #[inline]
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<(Node<M>, bool)> {
        self.future.as_mut().as_pin_mut().expect("a check has begun").poll(context)
    }
}
