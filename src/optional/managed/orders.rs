//! Counts the connects for `min_idle`, so that `run` and calls of `maintain` together make no more than that.

use crate::sync::Mutex;

pub(super) struct Orders(Mutex<State>);

struct State {
    open: usize,
    /// The calls of `maintain` that are under way.
    maintainers: usize,
}

impl Orders {
    pub(super) fn new() -> Self {
        Self(Mutex::new(State { open: 0, maintainers: 0 }))
    }

    /// Opens an order, unless those that are open make up what is `missing`.
    pub(super) fn open(&self, missing: impl FnOnce() -> usize) -> Option<Order<'_>> {
        let mut state = self.0.lock();
        if state.open >= missing() {
            return None;
        }
        state.open += 1;
        Some(Order(self))
    }

    pub(super) fn maintain_begins(&self) {
        self.0.lock().maintainers += 1;
    }

    pub(super) fn maintain_ends(&self) {
        self.0.lock().maintainers -= 1;
    }

    pub(super) fn has_maintainer(&self) -> bool {
        self.0.lock().maintainers > 0
    }
}

/// Stands for one object to come. Drop it only once that is idle or in the background, where it is counted again.
pub(super) struct Order<'a>(&'a Orders);

impl Drop for Order<'_> {
    fn drop(&mut self) {
        self.0.0.lock().open -= 1;
    }
}
