//! A load that no one blocks on, and the ways to get its result.

use super::error::LoadError;
use super::inner::State;
use super::reference::Asset;
use super::ticket::Ticket;
use crate::sync::Mutex;
use std::convert::Infallible;
use std::hash::Hash;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, mem};

/// An asset that is on its way, from [`AssetCache::request`](crate::AssetCache::request). Poll its
/// [`result`](Self::result) in each frame, await it, or give it a [callback](Self::then).
///
/// Dropping it does not stop the load: [`cancel`](Self::cancel) does. Once it has its asset, it
/// keeps that loaded.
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
pub struct AssetRequest<K, T, E = Infallible>(pub(super) Status<K, T, E>);

pub(super) enum Status<K, T, E> {
    Loaded(Asset<T>),
    /// The ticket, this request's number on it, and the cache's state, in which to cancel or prioritize it.
    Ticket(Arc<Ticket<K, T, E>>, u64, Arc<Mutex<State<K, T, E>>>),
}

impl<K, T, E> AssetRequest<K, T, E> {
    /// The asset or the error, or `None` while the load goes on. It never waits, and once it has a
    /// result it always gives the same.
    #[allow(clippy::type_complexity, reason = "an alias would hide it from the docs")]
    pub fn result(&self) -> Option<Result<Asset<T>, Arc<LoadError<K, E>>>> {
        match &self.0 {
            Status::Loaded(asset) => Some(Ok(asset.clone())),
            Status::Ticket(ticket, ..) => ticket.shared.lock().outcome.clone(),
        }
    }

    /// Runs the callback once, with the result. If there is a result already, it runs here and now.
    ///
    /// Otherwise it runs on the thread that ends the load, and holds that thread up. A panic there
    /// is reported, and harms nothing else. That thread may be inside another loader, so have the
    /// callback use `request` and not `load`.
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
        if let Status::Ticket(ticket, ..) = &self.0 {
            let mut shared = ticket.shared.lock();
            if shared.outcome.is_none() {
                shared.callbacks.push(Box::new(callback));
                return;
            }
        }
        if let Some(result) = self.result() {
            callback(result);
        }
    }
}

impl<K: Hash + Eq + Clone, T, E> AssetRequest<K, T, E> {
    /// Takes the request back, as when the player turns away from a tile.
    ///
    /// A load that has not begun is dropped once all of its requests are cancelled. One that has begun goes
    /// on, and so does one for which a request was merely dropped. Either way each callback runs once: with
    /// the result, or here with [`Cancelled`](LoadError::Cancelled).
    ///
    /// ```
    /// let tiles = magpool::AssetCache::<i32, i32>::new(|&x, _| Ok(x));
    /// let ahead: Vec<_> = (1..=200).map(|x| tiles.request(&x)).collect();
    ///
    /// // The player turns around.
    /// for request in ahead {
    ///     request.cancel();
    /// }
    /// assert_eq!(*futures::executor::block_on(tiles.request(&-1))?, -1);
    /// # Ok::<(), std::sync::Arc<magpool::LoadError<i32>>>(())
    /// ```
    pub fn cancel(self) {
        let Status::Ticket(ticket, _, state) = &self.0 else { return };
        let unwanted = state.lock().backlog.cancel(ticket);
        if let Some(ticket) = unwanted {
            ticket.answer(Err(Arc::new(LoadError::Cancelled)));
        }
    }

    /// Moves the load to the front of the queue, as when the player is waiting for it. It even
    /// passes those that were prioritized before. It does nothing once the load has begun.
    ///
    /// ```
    /// let tiles = magpool::AssetCache::<i32, i32>::new(|&x, _| Ok(x));
    /// let _far: Vec<_> = (1..=200).map(|x| tiles.request(&x)).collect();
    ///
    /// let underfoot = tiles.request(&0);
    /// underfoot.prioritize();
    /// assert_eq!(*futures::executor::block_on(underfoot)?, 0);
    /// # Ok::<(), std::sync::Arc<magpool::LoadError<i32>>>(())
    /// ```
    pub fn prioritize(&self) {
        if let Status::Ticket(ticket, _, state) = &self.0 {
            state.lock().backlog.prioritize(ticket);
        }
    }
}

impl<K, T, E> Future for AssetRequest<K, T, E> {
    type Output = Result<Asset<T>, Arc<LoadError<K, E>>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Status::Ticket(ticket, number, _) = &self.0 {
            // A waker is user code, so it is cloned and dropped outside the lock.
            let mut waker = Some(context.waker().clone());
            let mut shared = ticket.shared.lock();
            if shared.outcome.is_none() {
                mem::swap(shared.wakers.entry(*number).or_default(), &mut waker);
                return Poll::Pending;
            }
        }
        self.result().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<K, T, E> Drop for AssetRequest<K, T, E> {
    fn drop(&mut self) {
        let Status::Ticket(ticket, number, _) = &self.0 else { return };
        let mut shared = ticket.shared.lock();
        let waker = shared.wakers.remove(number);
        let is_last = shared.wakers.is_empty();
        let outcome = if is_last { shared.outcome.take() } else { None };
        // Dropping either can run user code, so the lock goes first.
        drop(shared);
        drop(waker);
        drop(outcome);
    }
}

impl<K, T, E> fmt::Debug for AssetRequest<K, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_ended = self.result().is_some();
        f.debug_struct("AssetRequest").field("has_ended", &has_ended).finish()
    }
}
