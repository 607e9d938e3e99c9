//! A manager whose calls hang until the test answers them.

use crate::common::{Census, Log, Object, boom, counting_waker, poll, wait_until};
use magpool::{Managed, ManagedPool, ManagedPoolBuilder, Manager};
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// A call that has lasted this long is slow, for the pool.
pub const SLOW: Duration = Duration::from_secs(1);

/// For a limit that a test means to reach.
pub const BRIEF: Duration = Duration::from_millis(30);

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

#[derive(Clone, Default)]
pub struct Script {
    /// Counts an object from the start of its `create`, as a server does a half-open connection.
    pub census: Census,
    /// Has each call as it starts, with its object's id.
    pub calls: Log,
    /// Has the id of each object that `on_remove` has seen.
    pub removed: Log,
    /// For whichever calls are polled next.
    answers: Arc<Mutex<VecDeque<Answer>>>,
    /// The futures that have begun and not been dropped, by their object's id.
    open: Arc<Mutex<BTreeMap<usize, Call>>>,
}

struct Call {
    is_check: bool,
    reply: Option<Answer>,
    waker: Option<Waker>,
}

struct Open<'a>(&'a Script, usize);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.open.lock().unwrap().remove(&self.1);
    }
}

/// Runs a future as a strict executor would: it is polled again only after a wake-up.
pub fn drive<F: Future>(future: F) -> F::Output {
    let (mut future, (waker, wakes)) = (pin!(future), counting_waker());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        wait_until(|| wakes.swap(0, SeqCst) > 0);
    }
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

    /// Answers the call that has this object, and wakes it. False if there is none.
    pub fn reply(&self, id: usize, answer: Answer) -> bool {
        let mut open = self.open.lock().unwrap();
        let Some(call) = open.get_mut(&id) else { return false };
        call.reply = Some(answer);
        let waker = call.waker.take();
        drop(open);
        waker.into_iter().for_each(Waker::wake);
        true
    }

    /// The future, with a pass for any call that it begins on that object.
    pub async fn passing<F: Future>(&self, id: usize, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|context| {
            let output = future.as_mut().poll(context);
            self.reply(id, Answer::Pass);
            output
        })
        .await
    }

    /// Has the calls on these objects pass.
    pub fn pass(&self, ids: impl IntoIterator<Item = usize>) {
        for id in ids {
            assert!(self.reply(id, Answer::Pass), "{id} is in no call");
        }
    }

    /// The objects of the unfinished calls.
    pub fn open(&self) -> Vec<usize> {
        self.open.lock().unwrap().keys().copied().collect()
    }

    pub fn is_checking(&self, id: usize) -> bool {
        self.open.lock().unwrap()[&id].is_check
    }

    /// The objects of the calls that have had no reply.
    pub fn unanswered(&self) -> Vec<usize> {
        let open = self.open.lock().unwrap();
        open.iter().filter(|(_, call)| call.reply.is_none()).map(|(id, _)| *id).collect()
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

    /// With no take or guard left, each object must be idle or in an unfinished call, and takes must be able to
    /// get every place and no more.
    #[track_caller]
    pub fn audit(&self, pool: &Pool) {
        let (stats, alive) = (pool.stats(), self.census.alive());
        assert_eq!((stats.size, stats.in_use, stats.waiting), (alive, self.open().len(), 0));
        if pool.is_closed() {
            self.finish(pool.drained(), &[]);
            assert_eq!(stats.created, stats.destroyed + stats.detached);
            return assert_eq!(alive, 0);
        }
        let max_size = pool.max_size().unwrap();
        self.pass(self.unanswered());
        self.prepare(&vec![Answer::Pass; 4 * (max_size + alive)]);
        let _all: Vec<_> = (0..max_size).map(|_| drive(pool.take()).unwrap()).collect();
        assert!(poll(&mut Box::pin(pool.take())).is_pending(), "a take got past max_size");
        self.prepare(&[]);
        let stats = pool.stats();
        assert_eq!((stats.size, self.census.alive(), self.open()), (max_size, max_size, vec![]));
        assert_eq!(stats.created - stats.destroyed - stats.detached, max_size as u64);
    }

    async fn call(&self, name: &str, id: usize) -> bool {
        self.calls.push(format!("{name}{id}"));
        let call = Call { is_check: name == "check", reply: None, waker: None };
        assert!(self.open.lock().unwrap().insert(id, call).is_none());
        let _open = Open(self, id);
        let answer = poll_fn(|context| {
            let mut open = self.open.lock().unwrap();
            let call = open.get_mut(&id).unwrap();
            call.waker = Some(context.waker().clone());
            let answer = call.reply.or_else(|| self.answers.lock().unwrap().pop_front());
            answer.map_or(Poll::Pending, Poll::Ready)
        });
        match answer.await {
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

    fn on_remove(&self, object: &mut Object) {
        self.removed.push(object.id.to_string());
    }
}
