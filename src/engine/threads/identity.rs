//! Who this thread is, and whether another has exited.
//!
//! A thread that uses a pool gets a [`Thread`] record and the lowest free number. The record's
//! address says who it is: no later thread can have that address while any pool keeps the record.
//! The number only says where in a table to look, and passes to a new thread when this one exits.

use crate::common::unwind;
use crate::sync::{Acquire, AtomicU64, MODEL, Mutex, OnceBox, Relaxed, Release};
use crate::sync::{call_at_exit, global, local};
use std::cell::{Cell, RefCell};
use std::mem;
use std::sync::Arc;

/// Work for a thread to do as it exits.
pub(crate) type ExitJob = Box<dyn FnOnce() + Send>;

/// What a thread's values are looked up by.
#[derive(Clone, Copy)]
pub(super) struct Name {
    /// The thread's number times `STRIDE`, which saves each lookup a shift.
    pub(super) offset: usize,
    /// The address of its record.
    pub(super) address: usize,
}

impl Name {
    /// The size of a table's entry.
    pub(super) const STRIDE: usize = 16;
    /// For a thread that has no record. Neither a record nor an empty entry has this address.
    const NONE: Self = Self { offset: 0, address: 1 };
}

/// A number, in a list of all of them that only grows. The list has no lock, because a `fork` could
/// leave one locked, and every pool of the child would then hang.
struct Number {
    value: usize,
    /// Odd while a thread has the number. It never goes down, so it tells that thread from the next.
    turn: AtomicU64,
    next: OnceBox<Self>,
}

impl Number {
    fn new(value: usize) -> Self {
        Self { value, turn: AtomicU64::new(0), next: OnceBox::new() }
    }
}

global! { fn first_number() -> Number = Number::new(0); }

pub(crate) struct Thread {
    number: &'static Number,
    turn: u64,
    /// `None` once the thread has exited.
    exit_jobs: Mutex<Option<Vec<ExitJob>>>,
}

impl Thread {
    fn with_lowest_number() -> Arc<Self> {
        let mut number = first_number();
        loop {
            // Relaxed: no later load of this thread's can find an older turn. So it sees the number's
            // last holder as exited, and never shares an entry of a table with it.
            let turn = number.turn.fetch_or(1, Relaxed);
            if turn.is_multiple_of(2) {
                let exit_jobs = Mutex::new(Some(Vec::new()));
                return Arc::new(Self { number, turn: turn + 1, exit_jobs });
            }
            number = number.next.get_or_init(|| Number::new(number.value + 1));
        }
    }

    pub(super) fn name(self: &Arc<Self>) -> Name {
        Name { offset: self.number.value * Name::STRIDE, address: Arc::as_ptr(self).addr() }
    }

    /// If it has, all that it did with its values happened before this call.
    pub(super) fn has_exited(&self) -> bool {
        // Acquire: pairs with the Release in `Record::end`; receives the thread's values.
        self.number.turn.load(Acquire) != self.turn
    }

    /// Has the thread run the job after it counts as exited. Does nothing if it does already.
    pub(crate) fn at_exit(&self, job: ExitJob) {
        if let Some(jobs) = &mut *self.exit_jobs.lock() {
            jobs.push(job);
        }
    }
}

/// This thread's hold on its record.
struct Record(RefCell<Option<Arc<Thread>>>);

// `NAME` has no destructor, which makes reading it a plain load.
local! { const NAME: Cell<Name> = Cell::new(Name::NONE); }
local! { static RECORD: Record = Record(RefCell::new(None)); }

impl Record {
    fn end(&self) {
        let Some(thread) = self.0.take() else { return };
        let _ = NAME.try_with(|name| name.set(Name::NONE));
        call_at_exit(None);
        // Release: pairs with the Acquire in `has_exited`; publishes the
        // thread's values, which it can no longer find.
        thread.number.turn.fetch_add(1, Release);
        let jobs = thread.exit_jobs.lock().take();
        for job in jobs.unwrap_or_default() {
            unwind::ignore(job);
        }
        if MODEL {
            // An allocator orders the reuse of an address after its release, but loom cannot see that.
            mem::forget(thread);
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        // Only loom drops thread-locals during a panic, when a model has failed and its atomics are
        // gone. A second panic would abort the user's whole test run.
        if !(MODEL && std::thread::panicking()) {
            self.end();
        }
    }
}

/// This thread's name, if it has one yet.
#[inline(always)]
pub(super) fn name() -> Name {
    NAME.try_with(Cell::get).unwrap_or(Name::NONE)
}

/// This thread's record, made on first use. `None` late in the thread's exit.
fn current() -> Option<Arc<Thread>> {
    let begin = || {
        // A thread-local that is first used after the destructors of the others never gets its own
        // run. That happens in C code's thread destructors, so ask to be called among those too.
        call_at_exit(Some(|| _ = RECORD.try_with(Record::end)));
        Thread::with_lowest_number()
    };
    let get = |record: &Record| Arc::clone(record.0.borrow_mut().get_or_insert_with(begin));
    let get_and_name = |name: &Cell<Name>| {
        let thread = RECORD.try_with(get).ok()?;
        name.set(thread.name());
        Some(thread)
    };
    NAME.try_with(get_and_name).ok()?
}

/// The threads as one copy of the crate knows them.
///
/// A host and its plugin each have a copy of the statics above, and each numbers threads from zero.
/// So a table keeps to the copy that made it, and calls that through these.
pub(super) struct Threads {
    pub(super) name: fn() -> Name,
    pub(super) current: fn() -> Option<Arc<Thread>>,
}

pub(super) static THIS_COPY: Threads = Threads { name, current };

/// A small number that tends to differ from other threads'.
pub(crate) fn thread_number() -> usize {
    current().map_or(0, |thread| thread.number.value)
}
