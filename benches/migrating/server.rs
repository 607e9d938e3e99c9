//! An in-memory source of connections, which records what a pool asks of it.

use futures::future::poll_fn;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;
use std::time::Duration;
use std::{io, mem};

/// For a wait that nothing but its timeout can end.
pub const BRIEF: Duration = Duration::from_millis(1);

#[derive(Debug, Default)]
pub struct Conn {
    /// Counts from 1.
    pub id: u32,
    /// Fails the test before a take.
    pub stale: bool,
    /// Fails the test at a return.
    pub broken: bool,
    /// What deadpool's driver was told at its last check.
    pub recycles: usize,
}

#[derive(Debug, Default)]
pub struct State {
    /// How many of the next connects fail.
    pub refusals: u32,
    /// Holds up async connects and checks. Clearing it wakes nobody, so poll again.
    pub stalled: bool,
    opened: u32,
    log: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Server(Arc<Mutex<State>>);

impl Server {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn note(&self, event: impl ToString) {
        self.state().log.push(event.to_string());
    }

    /// The events since the last call.
    pub fn log(&self) -> String {
        mem::take(&mut self.state().log).join(", ")
    }

    pub fn open(&self) -> io::Result<Conn> {
        let mut state = self.state();
        if state.refusals > 0 {
            state.refusals -= 1;
            return Err(io::Error::other("refused"));
        }
        state.opened += 1;
        Ok(Conn { id: state.opened, ..Conn::default() })
    }

    pub fn ping(&self, conn: &Conn) -> io::Result<()> {
        self.note(format!("ping {}", conn.id));
        if conn.stale { Err(io::Error::other("stale")) } else { Ok(()) }
    }

    pub async fn ready(&self) -> &Self {
        poll_fn(|_| if self.state().stalled { Poll::Pending } else { Poll::Ready(self) }).await
    }
}

/// One server for the other crate, and one for magpool.
pub fn servers() -> [Server; 2] {
    Default::default()
}

/// Drops the guards while the thread unwinds.
pub fn panic_holding<G>(guards: G) {
    let holder = AssertUnwindSafe(move || {
        let _guards = guards;
        panic::resume_unwind(Box::new(()))
    });
    assert!(panic::catch_unwind::<_, ()>(holder).is_err());
}
