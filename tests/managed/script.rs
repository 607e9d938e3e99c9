//! A manager whose calls hang until the test answers them.

use crate::common::{Census, Log, Object, boom, poll};
use magpool::{Managed, ManagedPool, ManagedPoolBuilder, Manager, TakeError};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Pass,
    Fail,
    Panic,
}

#[derive(Debug, PartialEq)]
pub struct Refused;

pub type Pool = ManagedPool<Script>;
pub type Guard = Managed<Script>;
pub type Taken = Result<Guard, TakeError<Refused>>;

#[derive(Clone, Default)]
pub struct Script {
    /// Counts an object from the start of its `create`, as a server does a half-open connection.
    pub census: Census,
    /// Has each call as it starts, with its object's id.
    pub calls: Log,
    answers: Arc<Mutex<VecDeque<Answer>>>,
}

impl Script {
    pub fn builder(&self) -> ManagedPoolBuilder<Self> {
        ManagedPool::builder(self.clone())
    }

    pub fn pool(&self, max_size: usize) -> Pool {
        self.builder().max_size(max_size).build()
    }

    /// Has these answers ready for the next calls, and forgets any others.
    pub fn prepare(&self, answers: &[Answer]) {
        *self.answers.lock().unwrap() = answers.iter().copied().collect();
    }

    /// Polls the future once, in which it must use up the answers.
    #[track_caller]
    pub fn answer<F: Future>(
        &self,
        future: &mut Pin<Box<F>>,
        answers: &[Answer],
    ) -> Poll<F::Output> {
        self.prepare(answers);
        let output = poll(future);
        assert_eq!(*self.answers.lock().unwrap(), [], "the manager was not asked");
        output
    }

    /// Like `answer`, and the future must then be done.
    #[track_caller]
    pub fn finish<F: Future>(&self, future: F, answers: &[Answer]) -> F::Output {
        let Poll::Ready(output) = self.answer(&mut Box::pin(future), answers) else {
            panic!("it is still waiting")
        };
        output
    }

    /// Takes so many objects, each of which passes its one call.
    #[track_caller]
    pub fn hold(&self, pool: &Pool, count: usize) -> Vec<Guard> {
        let held = (0..count).map(|_| self.finish(pool.take(), &[Answer::Pass]).unwrap()).collect();
        self.calls.take();
        held
    }

    /// With nothing in use, every object must be idle and on the books, and each place must be free.
    #[track_caller]
    pub fn audit(&self, pool: &Pool) {
        let (stats, alive) = (pool.stats(), self.census.alive());
        assert_eq!((stats.size, stats.idle, stats.waiting), (alive, alive, 0));
        assert_eq!(stats.created - stats.destroyed - stats.detached, alive as u64);
        if pool.is_closed() {
            self.finish(pool.drained(), &[]);
            return assert_eq!(alive, 0);
        }
        let _all = self.hold(pool, pool.max_size().unwrap());
        assert!(poll(&mut Box::pin(pool.take())).is_pending());
        assert_eq!(self.calls.take(), "", "a take got past max_size");
    }

    async fn call(&self, name: &str, id: usize) -> bool {
        self.calls.push(format!("{name}{id}"));
        let next = || self.answers.lock().unwrap().pop_front();
        match poll_fn(|_| next().map_or(Poll::Pending, Poll::Ready)).await {
            Answer::Panic => boom(),
            answer => answer == Answer::Pass,
        }
    }
}

impl Manager for Script {
    type Object = Object;
    type Error = Refused;

    async fn create(&self) -> Result<Object, Refused> {
        let object = self.census.object();
        self.call("create", object.id).await.then_some(object).ok_or(Refused)
    }

    async fn check(&self, object: &mut Object) -> bool {
        self.call("check", object.id).await
    }

    /// Panics on a broken object if that answer is ready.
    fn is_broken(&self, object: &Object) -> bool {
        if object.dirty && self.answers.lock().unwrap().pop_front() == Some(Answer::Panic) {
            boom();
        }
        object.dirty
    }
}
