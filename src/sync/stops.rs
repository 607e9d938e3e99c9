//! Lets a test stop a thread wherever it could hold up another, and learn that another is held up. Other builds do
//! nothing here.

#[cfg(test)]
type Hook = std::cell::RefCell<Option<Box<dyn FnMut()>>>;

#[cfg(test)]
thread_local! {
    pub(crate) static AT_STOP: Hook = const { Hook::new(None) };
    pub(crate) static AT_WAIT: Hook = const { Hook::new(None) };
}

#[cfg(test)]
fn run(hook: &Hook) {
    if let Some(hook) = &mut *hook.borrow_mut() {
        hook();
    }
}

/// This thread has a lock, a pass, or objects that are on the move.
#[inline(always)]
pub(crate) fn stop_point() {
    #[cfg(test)]
    let _ = AT_STOP.try_with(run);
}

/// This thread is about to wait for another, with no bound.
#[inline(always)]
pub(super) fn wait_point() {
    #[cfg(test)]
    let _ = AT_WAIT.try_with(run);
}
