//! A count of this thread's work, for the tests that bound it. Other builds count nothing.

#[cfg(test)]
thread_local!(static STEPS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

/// One wake-up, or one look at an element of a collection that can be large.
#[inline(always)]
pub(crate) fn step() {
    #[cfg(test)]
    STEPS.set(STEPS.get() + 1);
}

#[cfg(all(test, not(loom)))]
pub(crate) fn steps_of<R>(work: impl FnOnce() -> R) -> usize {
    let before = STEPS.get();
    work();
    STEPS.get() - before
}
