//! A load that no one blocks on, and the ways to get its result.

use super::error::LoadError;
use super::reference::Asset;
use crate::sync::Mutex;
use crate::unwind;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{fmt, iter, mem};

pub(super) type Outcome<K, T, E> = Result<Asset<T>, Arc<LoadError<K, E>>>;
type Callback<K, T, E> = Box<dyn FnOnce(Outcome<K, T, E>) + Send>;

/// What the requests for one load share.
pub(super) struct Ticket<K, T, E>(Mutex<Shared<K, T, E>>);

struct Shared<K, T, E> {
    /// Kept only while there is a request, so that the ticket itself never makes an asset used.
    outcome: Option<Outcome<K, T, E>>,
    /// One for each request, by its number.
    wakers: BTreeMap<u64, Option<Waker>>,
    callbacks: Vec<Callback<K, T, E>>,
}

/// A ticket as the cache holds it. This keeps `E` out of the cache's auto traits.
pub(super) trait Answer<K, T, E>: Send + Sync {
    /// Under no lock. A panic of a waker or a callback goes no further than the panic hook.
    fn answer(&self, outcome: Outcome<K, T, E>);

    fn request(self: Arc<Self>) -> AssetRequest<K, T, E>;
}

impl<K, T, E> Ticket<K, T, E> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Shared { outcome: None, wakers: BTreeMap::new(), callbacks: Vec::new() }))
    }
}

impl<K: Send + Sync, T: Send + Sync, E: Send + Sync> Answer<K, T, E> for Ticket<K, T, E> {
    fn answer(&self, outcome: Outcome<K, T, E>) {
        let (mut outcome, mut shared) = (Some(outcome), self.0.lock());
        let callbacks = mem::take(&mut shared.callbacks);
        let copies: Vec<_> = callbacks.iter().filter_map(|_| outcome.clone()).collect();
        let wakers: Vec<_> = shared.wakers.values_mut().filter_map(Option::take).collect();
        shared.outcome = outcome.take_if(|_| !shared.wakers.is_empty());
        drop(shared);
        unwind::ignore(|| drop(outcome));
        wakers.into_iter().for_each(|waker| unwind::ignore(|| waker.wake()));
        iter::zip(callbacks, copies).for_each(|(callback, copy)| unwind::ignore(|| callback(copy)));
    }

    fn request(self: Arc<Self>) -> AssetRequest<K, T, E> {
        let mut shared = self.0.lock();
        let number = shared.wakers.last_key_value().map_or(0, |(last, _)| last + 1);
        shared.wakers.insert(number, None);
        drop(shared);
        AssetRequest(State::Ticket(self, number))
    }
}

/// An asset that is on its way: poll its [`result`](Self::result), await it, or give it a
/// [callback](Self::then).
///
/// Dropping it cancels neither the load nor its callbacks. Once it has its asset, it keeps that in use.
///
/// ```
/// let assets = magpool::AssetCache::<String, usize>::new(|name, _| Ok(name.len()));
/// let request = assets.request("level2");
/// let level = loop {
///     match request.result() {
///         Some(result) => break result?,
///         None => std::thread::yield_now(), // draw a frame
///     }
/// };
/// assert_eq!(*level, 6);
/// assert_eq!(*futures::executor::block_on(assets.request("boss"))?, 4);
/// # Ok::<(), std::sync::Arc<magpool::LoadError<String>>>(())
/// ```
pub struct AssetRequest<K, T, E = Infallible>(State<K, T, E>);

enum State<K, T, E> {
    Loaded(Asset<T>),
    Ticket(Arc<Ticket<K, T, E>>, u64),
}

impl<K, T, E> AssetRequest<K, T, E> {
    pub(super) fn loaded(asset: Asset<T>) -> Self {
        Self(State::Loaded(asset))
    }

    /// `None` until the load has ended, and then always the same.
    #[allow(clippy::type_complexity, reason = "an alias would hide it from the docs")]
    pub fn result(&self) -> Option<Result<Asset<T>, Arc<LoadError<K, E>>>> {
        match &self.0 {
            State::Loaded(asset) => Some(Ok(asset.clone())),
            State::Ticket(ticket, _) => ticket.0.lock().outcome.clone(),
        }
    }

    /// Runs the callback once, with the result and under no lock. If there is a result, that is here
    /// and now. If not, it is on the thread that ends the load, which waits for it; a panic there goes
    /// no further than the panic hook. That thread may be inside the loader of a dependent, so the
    /// callback should use `request` and not `load`.
    ///
    /// ```
    /// let assets = magpool::AssetCache::<u32, u32>::new(|key, _| Ok(key * 2));
    /// let (send, finished) = std::sync::mpsc::channel();
    /// assets.request(&21).then(move |result| send.send(result).unwrap());
    /// assert_eq!(finished.recv().unwrap().as_deref(), Ok(&42));
    /// ```
    pub fn then(
        &self,
        callback: impl FnOnce(Result<Asset<T>, Arc<LoadError<K, E>>>) + Send + 'static,
    ) {
        if let State::Ticket(ticket, _) = &self.0
            && let mut shared = ticket.0.lock()
            && shared.outcome.is_none()
        {
            return shared.callbacks.push(Box::new(callback));
        }
        if let Some(result) = self.result() {
            callback(result);
        }
    }
}

impl<K, T, E> Future for AssetRequest<K, T, E> {
    type Output = Result<Asset<T>, Arc<LoadError<K, E>>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let State::Ticket(ticket, key) = &self.0 {
            // A waker is user code, so it is cloned and dropped outside the lock.
            let mut waker = Some(context.waker().clone());
            let mut shared = ticket.0.lock();
            if shared.outcome.is_none() {
                mem::swap(shared.wakers.entry(*key).or_default(), &mut waker);
                return Poll::Pending;
            }
        }
        self.result().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<K, T, E> Drop for AssetRequest<K, T, E> {
    fn drop(&mut self) {
        let State::Ticket(ticket, key) = &self.0 else { return };
        let mut shared = ticket.0.lock();
        let waker = shared.wakers.remove(key);
        let is_last = shared.wakers.is_empty();
        let outcome = shared.outcome.take_if(|_| is_last);
        drop(shared);
        drop((waker, outcome));
    }
}

impl<K, T, E> fmt::Debug for AssetRequest<K, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_ended = self.result().is_some();
        f.debug_struct("AssetRequest").field("has_ended", &has_ended).finish()
    }
}
