//! Running the loader, for an asset and for its dependencies.
//!
//! A dependency loads on its asker's thread, by recursion, so the functions on that path keep their frames
//! small. `load_all` also offers its keys to the loader threads, as *errands*. It then does all that no thread
//! has begun, and only after that waits for the rest. So it never waits for a thread to come free.

use super::backlog::Task;
use super::error::LoadError;
use super::inner::{Errand, Inner, Job, Locked};
use super::journal::{ByKey, Role};
use super::reference::{Asset, Loaded};
use super::work::Cause;
use crate::sync::{self, Mutex};
use crate::unwind;
use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::{Arc, PoisonError};
use std::{fmt, mem, panic, slice};

pub(super) const MAX_DEPTH: usize = 256;

pub(super) type Load<K, T, E> =
    Box<dyn Fn(&K, &mut Dependencies<'_, K, T, E>) -> Result<T, LoadError<K, E>> + Send + Sync>;

pub(super) struct Loader<K, T, E> {
    pub(super) load: Load<K, T, E>,
    pub(super) inner: Inner<K, T, E>,
}

/// The trace of each key that has failed within one outermost load. Without it, a failure beneath shared
/// dependencies would be tried once for each path that leads to it. Its lock is taken after the cache's.
type Failed<K, T> = Arc<Mutex<ByKey<K, Asset<T>>>>;

type Got<K, T, E> = Result<Asset<T>, LoadError<K, E>>;

/// Whoever needs an asset: a caller, a loader thread or a loader.
pub(super) struct Asker<'a, K, T, E> {
    loader: &'a sync::Arc<Loader<K, T, E>>,
    failed: Failed<K, T>,
    /// The dependencies that it has got, and a trace for each that it has not.
    pub(super) held: Vec<Asset<T>>,
}

impl<'a, K, T, E> Asker<'a, K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    /// For an outermost load.
    pub(super) fn new(loader: &'a sync::Arc<Loader<K, T, E>>) -> Self {
        Self { loader, failed: Arc::new(Mutex::new(ByKey::default())), held: Vec::new() }
    }

    /// The asset, loaded on this thread if need be. An error has one owner, so if that fails, any request
    /// for the key is left to a loader thread.
    pub(super) fn load(&mut self, key: K, cause: Cause) -> Got<K, T, E> {
        let mut job = match self.begin(key, cause) {
            Continue(job) => job,
            Break(result) => return result,
        };
        let (asset, answer_requests) = job.finish(self.run(&job.key)?);
        answer_requests();
        Ok(asset)
    }

    /// Waits while the key is busy. Gives the result instead of a job, if there is nothing to run.
    #[inline(never)]
    fn begin(&mut self, key: K, cause: Cause) -> ControlFlow<Got<K, T, E>, Job<'a, K, T, E>> {
        let mut state = self.loader.inner.lock();
        let error = loop {
            let is_free = !state.work.is_busy(&key);
            if let Some(asset) = state.shelf.get(&key) {
                return Break(Ok(asset));
            } else if is_free && let Some(trace) = self.failed.lock().get(&key) {
                // Not while it is busy, since an errand hands its error over only as its job ends.
                self.held.push(trace.clone());
                return Break(Err(LoadError::FailedBefore { key }));
            } else if state.is_closed {
                return Break(Err(LoadError::Closed));
            } else if is_free && state.work.depth() < MAX_DEPTH {
                return Continue(Job::begin(&self.loader.inner, &mut state, key, cause));
            } else if is_free {
                break LoadError::TooDeep { key: key.clone(), limit: MAX_DEPTH };
            }
            match state.work.start_waiting(&key, cause) {
                Ok(ended) => state = ended.wait(state).unwrap_or_else(PoisonError::into_inner),
                Err(error) => break error,
            }
            state.work.stop_waiting();
        };
        // An edit to any asset of a cycle may mend it.
        let keys = if let LoadError::Cycle(keys) = &error { keys } else { slice::from_ref(&key) };
        self.held.push(state.add_trace(keys, &[]));
        Break(Err(error))
    }

    /// Runs the loader, for a key whose job this thread has. If that fails or panics, it holds the trace.
    pub(super) fn run(&mut self, key: &K) -> Result<sync::Arc<Loaded<T>>, LoadError<K, E>> {
        let Loader { load, inner } = &**self.loader;
        let asker = Asker { failed: self.failed.clone(), held: Vec::new(), ..*self };
        let mut needs = Dependencies { asker, key, thread: PhantomData };
        let result = unwind::catch(|| {
            load(key, &mut needs).map(|value| inner.draft(key, value, &needs.asker.held))
        });
        if !matches!(result, Ok(Ok(_))) {
            self.note_failure(key, &needs.asker.held);
        }
        result.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    #[inline(never)]
    fn note_failure(&mut self, key: &K, held: &[Asset<T>]) {
        let mut state = self.loader.inner.lock();
        state.shelf.totals.create_failures += 1;
        let trace = state.add_trace(slice::from_ref(key), held);
        self.failed.lock().insert(key.clone(), trace.clone());
        self.held.push(trace);
    }

    /// Loads the key, unless that takes a wait. The result is in place before the job ends, so that this
    /// thread holds nothing by the time that the `load_all` goes on.
    fn run_errand(
        mut self,
        (at, key): (usize, K),
        results: &Mutex<BTreeMap<usize, Got<K, T, E>>>,
        mut state: Locked<'_, K, T, E>,
    ) {
        let is_taken = state.is_closed || state.is_taken(&key);
        if is_taken || state.work.depth() >= MAX_DEPTH || self.failed.lock().contains_key(&key) {
            return;
        }
        let mut job = Job::begin(&self.loader.inner, &mut state, key, Cause::Dependency);
        drop(state);
        let result = unwind::attempt(|| self.run(&job.key));
        match result.unwrap_or_else(|| Err(LoadError::Panicked { key: job.key.clone() })) {
            Ok(loaded) => {
                let mut results = results.lock();
                let (asset, answer_requests) = job.finish(loaded);
                results.insert(at, Ok(asset));
                drop(results);
                answer_requests();
            }
            Err(error) => _ = results.lock().insert(at, Err(error)),
        }
    }
}

/// What a loader uses to load the assets that its own depends on.
///
/// ```
/// use magpool::{Asset, AssetCache};
///
/// struct Material {
///     base: Option<Asset<Material>>,
/// }
///
/// let materials = AssetCache::<String, Material, &str>::new(|name, dependencies| {
///     match name.as_str() {
///         "metal" => Ok(Material { base: None }),
///         "gold" => Ok(Material { base: Some(dependencies.load("metal")?) }),
///         _ => Err(dependencies.fail("no such material")),
///     }
/// });
/// assert!(materials.load("gold").is_ok_and(|gold| gold.base.is_some()));
/// assert!(materials.load("wood").is_err());
/// ```
pub struct Dependencies<'a, K, T, E = Infallible> {
    asker: Asker<'a, K, T, E>,
    key: &'a K,
    /// Not `Send`, because cycles are traced by thread.
    thread: PhantomData<*const ()>,
}

impl<K, T, E> Dependencies<'_, K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    /// Loads a dependency, and holds it until the asset being loaded unloads. The new asset may
    /// store the reference, and need not. While a dependent is loaded, this reference and its clones
    /// keep the dependency loaded but do not restart its idle time.
    ///
    /// A dependency that fails is still one. If the loader goes on with a placeholder, then an
    /// [`invalidate`](crate::AssetCache::invalidate) of that key, or of any that its loader had asked for,
    /// outdates the new asset.
    ///
    /// # Errors
    ///
    /// As for [`AssetCache::load`](crate::AssetCache::load), or [`Closed`](LoadError::Closed) if the
    /// cache has been dropped. One load tries each dependency once, however many of its loaders ask: all
    /// but the first get [`FailedBefore`](LoadError::FailedBefore).
    pub fn load<Q>(&mut self, key: &Q) -> Result<Asset<T>, LoadError<K, E>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let asset = self.asker.load(key.to_owned(), Cause::Dependency)?;
        self.hold(asset).ok_or_else(|| LoadError::TooDeep { key: key.to_owned(), limit: MAX_DEPTH })
    }

    /// `None` if the chain would be too long.
    #[inline(never)]
    fn hold(&mut self, asset: Asset<T>) -> Option<Asset<T>> {
        if asset.loaded.depth >= MAX_DEPTH {
            let trace = self.asker.loader.inner.lock().add_trace(&[], slice::from_ref(&asset));
            self.asker.held.push(trace);
            return None;
        }
        let reference = Asset::new(&asset.loaded, Role::Dependent);
        self.asker.held.push(asset);
        Some(reference)
    }

    /// Like [`load`](Self::load) for each key, but side by side: on this thread, and on the
    /// [loader threads](crate::AssetCacheBuilder::loader_threads) that are free. It needs none of those,
    /// so it cannot deadlock. The assets come in the order of the keys.
    ///
    /// ```
    /// let assets = magpool::AssetCache::<String, usize>::new(|name, dependencies| {
    ///     if name != "level" {
    ///         return Ok(name.len());
    ///     }
    ///     let parts = dependencies.load_all(["sky", "grass"])?;
    ///     Ok(*parts[0] * 10 + *parts[1])
    /// });
    /// assert_eq!(*assets.load("level")?, 35);
    /// # Ok::<(), magpool::LoadError<String>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// It tries every key, and then gives one error, which names a cause if any does. A loader's panic
    /// gives [`Panicked`](LoadError::Panicked), whichever thread ran it.
    pub fn load_all<'k, Q>(
        &mut self,
        keys: impl IntoIterator<Item = &'k Q>,
    ) -> Result<Vec<Asset<T>>, LoadError<K, E>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized + 'k,
        E: Send + 'static,
    {
        let keys: Vec<_> = keys.into_iter().collect();
        let (loader, results) = (self.asker.loader, Arc::new(Mutex::new(BTreeMap::new())));
        let errands = keys.iter().enumerate().map(|(at, &key)| -> Errand<K, T, E> {
            let (loader, failed) = (loader.clone(), self.asker.failed.clone());
            let (key, results) = (key.to_owned(), results.clone());
            Box::new(move |state| {
                let asker = Asker { loader: &loader, failed, held: Vec::new() };
                asker.run_errand((at, key), &results, state);
            })
        });
        for turn in Loader::offer(loader, errands.collect()) {
            let mut state = loader.inner.lock();
            if let Some(Task::Errand(errand)) = state.backlog.withdraw(turn) {
                errand(state);
            }
        }
        let mut errors = Vec::new();
        let load = |key| self.load(key).map_err(|error| errors.push(error)).ok();
        let assets = keys.into_iter().filter_map(load).collect();
        // The errands' results have kept their assets loaded until now. They also have the causes for which
        // those loads got only a `FailedBefore`.
        let results = mem::take(&mut *results.lock()).into_values();
        let has_failed = !errors.is_empty();
        let errors = results.filter_map(Result::err).filter(|_| has_failed).chain(errors);
        let cause = errors.min_by_key(|error| matches!(error, LoadError::FailedBefore { .. }));
        cause.map_or(Ok(assets), Err)
    }

    /// Makes the error for a failure of the asset being loaded.
    pub fn fail(&self, source: E) -> LoadError<K, E> {
        LoadError::Failed { key: self.key.clone(), source }
    }
}

impl<K: fmt::Debug, T, E> fmt::Debug for Dependencies<'_, K, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dependencies").field("of", self.key).finish_non_exhaustive()
    }
}
