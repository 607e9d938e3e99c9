//! Makes a pool's table of functions from the user's closures.

use super::value::value_of;
use crate::common::unwind;
use crate::engine::erased::Erased;
use crate::engine::object::cell::Address;
use crate::engine::object::{Check, Checks, Destructor, Hooks, Rejected};
use std::alloc::Layout;
use std::marker::PhantomData;

/// The hooks of a pool of `T`, whose permits are `P`s. Each is erased while its closure's type is known, so that
/// running it is one indirect call.
pub(crate) struct HooksBuilder<T, P> {
    checks: Checks,
    destructor: Box<dyn Destructor<P>>,
    /// Keeps `T` from changing to another type after a hook has been made for it.
    invariance: PhantomData<fn(T) -> T>,
}

impl<T: Send + 'static, P> HooksBuilder<T, P> {
    pub(crate) fn new(reset: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        Self::with_test_for_reset(passing(reset))
    }

    /// Like `keep_if` with a reset that does nothing, in one indirect call.
    pub(crate) fn with_test_for_reset(
        keep: impl Fn(&mut T) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            checks: Checks { reset: Some(check(keep)), ..Checks::default() },
            destructor: Box::new(DropInPlace::<T>(PhantomData)),
            invariance: PhantomData,
        }
    }

    pub(crate) fn lazy_reset(&mut self) {
        self.checks.is_reset_lazy = true;
    }

    pub(crate) fn keep_if(&mut self, test: impl Fn(&T) -> bool + Send + Sync + 'static) {
        self.checks.keep_if = Some(check(move |value: &mut T| test(value)));
    }

    pub(crate) fn validate(&mut self, test: impl Fn(&mut T) -> bool + Send + Sync + 'static) {
        self.checks.validate = Some(check(test));
    }

    #[cfg(feature = "r2d2")]
    pub(crate) fn driver_validate(
        &mut self,
        test: impl Fn(&mut T) -> bool + Send + Sync + 'static,
    ) {
        self.checks.driver_validate = Some(check(test));
    }

    pub(crate) fn on_take(&mut self, hook: impl Fn(&mut T) + Send + Sync + 'static) {
        self.checks.on_take = Some(check(passing(hook)));
    }

    pub(crate) fn on_return(&mut self, hook: impl Fn(&mut T) + Send + Sync + 'static) {
        self.checks.on_return = Some(check(passing(hook)));
    }

    pub(crate) fn on_destroy(&mut self, hook: impl Fn(&P, T) + Send + Sync + 'static) {
        self.destructor = Box::new(PassTo(hook, PhantomData));
    }

    pub(crate) fn build(self) -> Hooks<P> {
        // SAFETY: every hook here was made for `T`.
        unsafe { Hooks::new(Layout::new::<T>(), self.checks, self.destructor) }
    }
}

fn check<T: Send, F: Fn(&mut T) -> bool + Send + Sync + 'static>(test: F) -> Check {
    // SAFETY: `run_test` catches any panic. The closure is that `F`, which is `Sync`, and `T` is `Send`.
    unsafe { Check::new(run_test::<T, F>, Erased::new(test)) }
}

/// A test that fails only by a panic.
fn passing<T>(action: impl Fn(&mut T)) -> impl Fn(&mut T) -> bool {
    move |value| {
        action(value);
        true
    }
}

/// To catch here costs nothing where the compiler can see that the user's code cannot panic.
///
/// # Safety
///
/// The closure is an `F`. The caller owns the node, whose value is a `T`.
unsafe fn run_test<T, F: Fn(&mut T) -> bool + Sync>(
    closure: &Erased,
    node: Address,
) -> Option<Rejected> {
    // SAFETY: as the caller promises.
    let (test, value) = unsafe { (closure.get::<F>(), value_of(node).as_mut()) };
    match unwind::catch(|| test(value)) {
        Ok(true) => None,
        failed => Some(Rejected::new(failed.err())),
    }
}

struct DropInPlace<T>(PhantomData<fn(T)>);

impl<T: Send, P> Destructor<P> for DropInPlace<T> {
    unsafe fn run(&self, _: &P, node: Address) {
        // SAFETY: the value is a `T`, which the caller gives up.
        unsafe { value_of::<T>(node).drop_in_place() }
    }
}

/// Moves the value to a hook. Only this one needs a stack frame as large as a `T`.
struct PassTo<T, F>(F, PhantomData<fn(T)>);

impl<T: Send, P, F: Fn(&P, T) + Send + Sync> Destructor<P> for PassTo<T, F> {
    unsafe fn run(&self, permit: &P, node: Address) {
        // SAFETY: the value is a `T`, which the caller gives up.
        self.0(permit, unsafe { value_of(node).read() });
    }
}
