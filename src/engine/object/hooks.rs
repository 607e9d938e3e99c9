//! A pool's table of functions: all that the engine does to a value, whose type it does not know.
//!
//! The user's closures are fused, so that a plain pool makes one indirect call for a take and a return.

use super::cell::Address;
use crate::common::unwind::Payload;
use crate::engine::erased::Erased;
use std::alloc::Layout;

/// An object has failed a check, perhaps by a panic. Boxed so that a verdict fits a register.
pub(crate) struct Rejected(Box<Option<Payload>>);

impl Rejected {
    #[cold]
    #[inline(never)]
    pub(crate) fn new(panic: Option<Payload>) -> Self {
        Self(Box::new(panic))
    }

    pub(super) fn into_panic(self) -> Option<Payload> {
        *self.0
    }
}

/// A test of one value, which may also change it. It never unwinds, so its callers need not prepare for that.
///
/// It is a `Box<dyn Fn>` with the function's address at hand, which saves a warm return two of its loads.
pub(crate) struct Check {
    call: unsafe fn(&Erased, Address) -> Option<Rejected>,
    closure: Erased,
}

impl Check {
    /// # Safety
    ///
    /// `call` never unwinds. Any thread may call it with this closure, on the terms of [`Check::run`].
    #[inline]
    pub(crate) unsafe fn new(
        call: unsafe fn(&Erased, Address) -> Option<Rejected>,
        closure: Erased,
    ) -> Self {
        Self { call, closure }
    }

    fn that_always_passes() -> Self {
        Self { call: |_, _| None, closure: Erased::new(()) }
    }

    /// # Safety
    ///
    /// The caller owns the node at that address, and its value has the type that the check was made for.
    #[inline(always)]
    pub(super) unsafe fn run(&self, node: Address) -> Option<Rejected> {
        // SAFETY: as the caller promises, and `new` got the two fields together.
        unsafe { (self.call)(&self.closure, node) }
    }
}

/// One check that runs `first` and, if that passes, `second`.
#[inline]
fn in_turn(first: Option<Check>, second: Option<Check>) -> Option<Check> {
    unsafe fn run_both(both: &Erased, node: Address) -> Option<Rejected> {
        // SAFETY: the closure is the pair below, and the terms of `Check::run` hold for each.
        unsafe {
            let [first, second] = both.get::<[Check; 2]>();
            first.run(node).or_else(|| second.run(node))
        }
    }
    match (first, second) {
        (Some(first), Some(second)) => {
            Some(Check { call: run_both, closure: Erased::new([first, second]) })
        }
        (first, second) => first.or(second),
    }
}

/// Drops a value where it lies, or moves it to the user's `on_destroy`. `P` is the kind of permit.
pub(crate) trait Destructor<P>: Send + Sync {
    /// # Safety
    ///
    /// As for [`Check::run`]. The permit is the node's, and the value is not used again, even after a panic.
    unsafe fn run(&self, permit: &P, node: Address);
}

/// The checks as a builder collects them.
#[derive(Default)]
pub(crate) struct Checks {
    pub(crate) reset: Option<Check>,
    pub(crate) is_reset_lazy: bool,
    pub(crate) keep_if: Option<Check>,
    /// A driver's own test, which runs before the user's and which no setting replaces.
    pub(crate) driver_validate: Option<Check>,
    pub(crate) validate: Option<Check>,
    pub(crate) on_return: Option<Check>,
    pub(crate) on_take: Option<Check>,
}

/// The checks as a pool runs them.
// In this order, so that a return reads only the end.
#[repr(C)]
pub(super) struct Fused {
    pub(super) validate: Option<Check>,
    pub(super) lazy_reset: Option<Check>,
    pub(super) on_take: Option<Check>,
    /// `on_return`, `keep_if` and an eager reset.
    pub(super) at_return: Check,
}

impl Fused {
    pub(super) fn any_at_take(&self) -> bool {
        self.validate.is_some() || self.lazy_reset.is_some() || self.on_take.is_some()
    }
}

/// All that a pool knows of its type.
pub(crate) struct Hooks<P> {
    value: Layout,
    checks: Checks,
    destructor: Box<dyn Destructor<P>>,
}

impl<P> Hooks<P> {
    /// # Safety
    ///
    /// All three are for one type, which is `Send` and `'static`. That is the type of the pool's values.
    #[inline]
    pub(crate) unsafe fn new(
        value: Layout,
        checks: Checks,
        destructor: Box<dyn Destructor<P>>,
    ) -> Self {
        Self { value, checks, destructor }
    }

    pub(crate) fn value(&self) -> Layout {
        self.value
    }

    #[inline]
    pub(super) fn fuse(self) -> (Fused, Box<dyn Destructor<P>>) {
        let Checks { reset, is_reset_lazy, keep_if, driver_validate, validate, on_return, on_take } =
            self.checks;
        let (eager_reset, lazy_reset) = if is_reset_lazy { (None, reset) } else { (reset, None) };
        let at_return = in_turn(on_return, in_turn(keep_if, eager_reset));
        let fused = Fused {
            at_return: at_return.unwrap_or_else(Check::that_always_passes),
            validate: in_turn(driver_validate, validate),
            lazy_reset,
            on_take,
        };
        (fused, self.destructor)
    }
}
