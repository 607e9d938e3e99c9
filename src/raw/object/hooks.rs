//! The user's closures, fused so that a plain pool makes one indirect call per take and return.

use crate::common::unwind::{self, Payload};
use std::ptr;

pub(crate) type Action<T> = Box<dyn Fn(&mut T) + Send + Sync>;
type Sink<T> = Box<dyn Fn(T) + Send + Sync>;

/// An object has failed a check, perhaps by a panic. Boxed so that a verdict fits a register.
pub(crate) struct Rejected(pub(super) Box<Option<Payload>>);

/// A test that never panics. Catching inside the closure costs nothing where the compiler can see that the
/// user's code cannot panic, and leaves callers no unwinding to prepare for.
///
/// It is a `Box<dyn Fn>` with the function's address at hand, which saves a warm return two of its loads.
pub(super) struct Check<T> {
    call: unsafe fn(&Self, &mut T) -> Option<Rejected>,
    closure: Box<dyn Send + Sync>,
}

impl<T> Check<T> {
    fn new<F: Fn(&mut T) -> Option<Rejected> + Send + Sync + 'static>(closure: F) -> Self {
        // SAFETY: only `run` calls this, and with the check whose closure is this `F`.
        let call = |this: &Self, value: &mut T| unsafe {
            (*ptr::from_ref(&*this.closure).cast::<F>())(value)
        };
        Self { call, closure: Box::new(closure) }
    }

    #[inline(always)]
    pub(super) fn run(&self, value: &mut T) -> Option<Rejected> {
        // SAFETY: `new` made the two fields together.
        unsafe { (self.call)(self, value) }
    }
}

fn check<T>(test: impl Fn(&mut T) -> bool + Send + Sync + 'static) -> Check<T> {
    Check::new(move |value| match unwind::catch(|| test(value)) {
        Ok(true) => None,
        failed => Some(Rejected(Box::new(failed.err()))),
    })
}

/// Runs `last`, if there is one, when `first` passes.
fn then<T: 'static>(first: Option<Check<T>>, last: Option<Check<T>>) -> Option<Check<T>> {
    match (first, last) {
        (Some(first), Some(last)) => {
            Some(Check::new(move |value| first.run(value).or_else(|| last.run(value))))
        }
        (first, last) => first.or(last),
    }
}

fn passing<T>(action: impl Fn(&mut T)) -> impl Fn(&mut T) -> bool {
    move |value| {
        action(value);
        true
    }
}

/// The closures as a builder collects them. A check is made while the closure's type is known, so that
/// running it is one indirect call.
pub(crate) struct HooksBuilder<T> {
    reset: Check<T>,
    pub(crate) lazy: bool,
    keep_if: Option<Check<T>>,
    /// A driver's own test, which runs before the user's and which no setting replaces.
    driver_validate: Option<Check<T>>,
    validate: Option<Check<T>>,
    on_return: Option<Check<T>>,
    pub(crate) on_take: Option<Action<T>>,
    pub(crate) on_destroy: Option<Sink<T>>,
}

// In this order, so that a return reads only the start.
#[repr(C)]
pub(crate) struct Hooks<T> {
    /// `on_return`, `keep_if` and an eager reset.
    pub(super) recycle: Check<T>,
    pub(super) validate: Option<Check<T>>,
    pub(super) lazy_reset: Option<Check<T>>,
    pub(super) on_take: Option<Action<T>>,
    pub(super) on_destroy: Option<Sink<T>>,
}

impl<T> Hooks<T> {
    pub(super) fn run_at_take(&self) -> bool {
        self.validate.is_some() || self.lazy_reset.is_some() || self.on_take.is_some()
    }
}

impl<T: 'static> HooksBuilder<T> {
    pub(crate) fn new(reset: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        Self {
            reset: check(passing(reset)),
            lazy: false,
            keep_if: None,
            driver_validate: None,
            validate: None,
            on_return: None,
            on_take: None,
            on_destroy: None,
        }
    }

    pub(crate) fn keep_if(&mut self, test: impl Fn(&T) -> bool + Send + Sync + 'static) {
        self.keep_if = Some(check(move |value| test(value)));
    }

    pub(crate) fn validate(&mut self, test: impl Fn(&mut T) -> bool + Send + Sync + 'static) {
        self.validate = Some(check(test));
    }

    #[cfg(feature = "r2d2")]
    pub(crate) fn driver_validate(
        &mut self,
        test: impl Fn(&mut T) -> bool + Send + Sync + 'static,
    ) {
        self.driver_validate = Some(check(test));
    }

    pub(crate) fn on_return(&mut self, hook: impl Fn(&mut T) + Send + Sync + 'static) {
        self.on_return = Some(check(passing(hook)));
    }

    /// Like `keep_if` with a reset that does nothing, in one indirect call.
    pub(crate) fn test_instead_of_reset(
        &mut self,
        keep: impl Fn(&mut T) -> bool + Send + Sync + 'static,
    ) {
        self.reset = check(keep);
    }

    pub(crate) fn build(self) -> Hooks<T> {
        let (eager, lazy) =
            if self.lazy { (None, Some(self.reset)) } else { (Some(self.reset), None) };
        let recycle = then(self.on_return, then(self.keep_if, eager));
        Hooks {
            recycle: recycle.unwrap_or_else(|| check(|_| true)),
            validate: then(self.driver_validate, self.validate),
            lazy_reset: lazy,
            on_take: self.on_take,
            on_destroy: self.on_destroy,
        }
    }
}
