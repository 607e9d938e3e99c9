//! Running user code so that its panics leave the pool whole.

use crate::sync::{Hint, Relaxed};
use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::thread;

pub(crate) type Payload = Box<dyn Any + Send>;

/// Callers destroy whatever the closure was changing, which is what makes it unwind safe.
#[inline(always)]
pub(crate) fn catch<R>(f: impl FnOnce() -> R) -> Result<R, Payload> {
    panic::catch_unwind(AssertUnwindSafe(f))
}

/// Runs `f`, and swallows its panic.
pub(crate) fn ignore(f: impl FnOnce()) {
    attempt(f);
}

/// Like `ignore`, and gives `None` after a panic.
pub(crate) fn attempt<R>(f: impl FnOnce() -> R) -> Option<R> {
    match catch(f) {
        Ok(result) => Some(result),
        Err(payload) => {
            discard(payload);
            None
        }
    }
}

/// A payload's `Drop` is user code too, and may itself panic.
fn discard(mut payload: Payload) {
    while let Err(next) = catch(move || drop(payload)) {
        payload = next;
    }
}

/// Holds back the first panic of some work until all of the work is done.
#[derive(Default)]
pub(crate) struct Deferred(Option<Payload>);

impl Deferred {
    pub(crate) fn of(panic: Option<Payload>) -> Self {
        Self(panic)
    }

    /// Runs `work`, and then resumes the first panic that it deferred.
    pub(crate) fn scope<R>(work: impl FnOnce(&mut Self) -> R) -> R {
        let mut panics = Self::default();
        let result = work(&mut panics);
        panics.resume();
        result
    }

    /// `None` if `f` panicked. Never unwinds.
    pub(crate) fn run<R>(&mut self, f: impl FnOnce() -> R) -> Option<R> {
        match catch(f) {
            Ok(result) => Some(result),
            Err(payload) => {
                self.keep_first(payload);
                None
            }
        }
    }

    fn keep_first(&mut self, payload: Payload) {
        match self.0 {
            None => self.0 = Some(payload),
            Some(_) => discard(payload),
        }
    }

    /// Resumes the panic, unless the thread is already unwinding: a second panic out of a
    /// destructor would abort the process.
    pub(crate) fn resume(self) {
        match self.0 {
            Some(payload) if thread::panicking() => discard(payload),
            Some(payload) => panic::resume_unwind(payload),
            None => {}
        }
    }
}

/// Keeps a pool's passes over its objects from overflowing the stack.
///
/// A hook may begin another pass, which runs the hook on the next object, and so on for every object. So
/// a pass does nothing if both this pool and this thread have many under way. The one around it goes on.
#[derive(Default)]
pub(crate) struct Nesting(Hint);

impl Nesting {
    /// More than any program nests on purpose, and little stack.
    const LIMIT: usize = 16;

    /// Like `Deferred::scope`, for a pass that counts objects.
    pub(crate) fn run(&self, pass: impl FnOnce(&mut Deferred) -> usize) -> usize {
        thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });
        if DEPTH.get() >= Self::LIMIT && self.0.load(Relaxed) >= Self::LIMIT {
            return 0;
        }
        Deferred::scope(|panics| {
            DEPTH.set(DEPTH.get() + 1);
            self.0.fetch_add(1, Relaxed);
            let counted = catch(|| pass(panics));
            self.0.fetch_sub(1, Relaxed);
            DEPTH.set(DEPTH.get() - 1);
            match counted {
                Ok(count) => count,
                Err(payload) => panic::resume_unwind(payload),
            }
        })
    }
}

/// Runs `f` from what may be a destructor. Its panic goes on, unless the thread is already unwinding.
pub(crate) fn guarded(f: impl FnOnce()) {
    let panic = catch(f).err();
    Deferred::of(panic).resume();
}
