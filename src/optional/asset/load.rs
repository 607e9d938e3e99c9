//! Running the loader, for an asset and for its dependencies.
//!
//! A dependency loads on its asker's thread, by recursion, so the functions on that path keep their frames
//! small. `load_all` also offers its keys to the loader threads, as *errands*. It then does all that no thread
//! has begun, and only after that waits for the rest. So it never waits for a thread to come free.

use super::backlog::LoaderTask;
use super::error::LoadError;
use super::inner::{Errand, Inner, KeyJob, Locked};
use super::journal::HolderKind;
use super::reference::{Asset, Loaded};
use super::sources::{NO_SOURCE, SourceId};
use super::work::Cause;
use crate::common::unwind;
use crate::sync::{self, Mutex};
use crate::upkeep::guest::Guest;
use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::{Arc, PoisonError};
use std::{fmt, io, mem, slice};

pub(super) const MAX_DEPTH: usize = 256;

pub(super) type Load<K, T, E> =
    Box<dyn Fn(&K, &mut Dependencies<'_, K, T, E>) -> Result<T, LoadError<K, E>> + Send + Sync>;

pub(super) struct Loader<K, T, E> {
    pub(super) load: Load<K, T, E>,
    pub(super) inner: Inner<K, T, E>,
    /// Each copy of the crate numbers threads for itself, so the copy that made the cache starts them all.
    pub(super) start_thread: fn(&sync::Arc<Self>) -> io::Result<Guest>,
}

type Got<K, T, E> = Result<Asset<T>, LoadError<K, E>>;

impl<K, T, E> Loader<K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    /// The asset, loaded on this thread if need be. An error has one owner, so if that fails, any request
    /// for the key is left to a loader thread.
    pub(super) fn load(this: &sync::Arc<Self>, key: K, cause: Cause) -> Got<K, T, E> {
        let mut job = match this.begin(key, cause) {
            Continue(job) => job,
            Break(result) => return result,
        };
        let (asset, answer_requests) = job.finish(Self::run(this, &job)?);
        answer_requests();
        Ok(asset)
    }

    /// Waits while the key is busy. Gives the result instead of a job, if there is nothing to run.
    #[inline(never)]
    fn begin(&self, key: K, cause: Cause) -> ControlFlow<Got<K, T, E>, KeyJob<'_, K, T, E>> {
        let mut state = self.inner.lock();
        let asker = cause.asker().unwrap_or(NO_SOURCE);
        let error = loop {
            let is_free = !state.work.is_busy(&key);
            if let Some(asset) = state.shelf.get(&key) {
                state.shelf.link(asker, &asset);
                return Break(Ok(asset));
            } else if let Some(failure) = state.shelf.sources.failure(&key, asker) {
                // Else a failure beneath shared dependencies would be tried once for each path to it.
                state.shelf.sources.link(asker, failure);
                return Break(Err(LoadError::FailedBefore { key }));
            } else if state.is_closed {
                return Break(Err(LoadError::Closed));
            } else if is_free && !Self::is_too_deep(&state, asker) {
                return Continue(KeyJob::begin(&self.inner, &mut state, key, cause));
            } else if is_free {
                state.shelf.sources.count_too_deep(asker);
                break LoadError::TooDeep { key: key.clone(), limit: MAX_DEPTH };
            }
            match state.work.start_waiting(&key, cause) {
                Ok(ended) => state = ended.wait(state).unwrap_or_else(PoisonError::into_inner),
                Err(error) => break error,
            }
            state.work.stop_waiting();
        };
        // An edit to any asset of a cycle may mend it.
        let refused = match &error {
            LoadError::Cycle(keys) => keys,
            _ => slice::from_ref(&key),
        };
        for key in refused {
            let running = state.work.source(key);
            state.shelf.sources.refuse(asker, key, running);
        }
        Break(Err(error))
    }

    /// A chain can span threads through errands, and a thread's stack can hold several chains. Both have the limit.
    fn is_too_deep(state: &Locked<'_, K, T, E>, asker: SourceId) -> bool {
        state.work.depth() >= MAX_DEPTH || state.shelf.sources.is_too_deep(asker, MAX_DEPTH)
    }

    /// Runs the loader.
    pub(super) fn run(
        this: &sync::Arc<Self>,
        KeyJob { key, source, .. }: &KeyJob<'_, K, T, E>,
    ) -> Result<sync::Arc<Loaded<T>>, LoadError<K, E>> {
        let mut needs = Dependencies {
            loader: this,
            key,
            source: *source,
            held: Vec::new(),
            thread: PhantomData,
        };
        // With `?`, an unoptimized build would keep more copies of the value in this frame, which each
        // dependency stacks up.
        (this.load)(key, &mut needs).map(|value| this.inner.draft(key, value, &needs.held))
    }

    /// Loads the key, unless that takes a wait. The result is in place before the job ends, so that this
    /// thread holds nothing by the time that the `load_all` goes on.
    fn run_errand(
        this: &sync::Arc<Self>,
        (asker, at, key): (SourceId, usize, K),
        results: &Mutex<BTreeMap<usize, Got<K, T, E>>>,
        mut state: Locked<'_, K, T, E>,
    ) {
        let has_failed = state.shelf.sources.failure(&key, asker).is_some();
        let is_needless = has_failed || state.is_closed || state.is_taken(&key);
        if is_needless || Self::is_too_deep(&state, asker) {
            // The `load_all` asks for each key itself afterwards, and then waits or gets the error.
            return;
        }
        let mut job = KeyJob::begin(&this.inner, &mut state, key, Cause::Dependency(asker));
        drop(state);
        let result = unwind::attempt(|| Self::run(this, &job));
        match result.unwrap_or_else(|| Err(LoadError::Panicked { key: job.key.clone() })) {
            Ok(loaded) => {
                let mut results = results.lock();
                let (asset, answer_requests) = job.finish(loaded);
                results.insert(at, Ok(asset));
                drop(results);
                answer_requests();
            }
            Err(error) => {
                results.lock().insert(at, Err(error));
            }
        }
    }
}

/// A loader's way to ask for the other assets that it needs, and to report a failure. Each loader
/// of an [`AssetCache`](crate::AssetCache) gets one.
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
    loader: &'a sync::Arc<Loader<K, T, E>>,
    key: &'a K,
    source: SourceId,
    held: Vec<Asset<T>>,
    /// Not `Send`, because cycles are traced by thread.
    thread: PhantomData<*const ()>,
}

impl<K, T, E> Dependencies<'_, K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    /// Loads another asset, and keeps it loaded for as long as the one that you are loading is.
    /// Your asset may store the reference, but need not.
    ///
    /// If this fails, the loader can go on with a placeholder. An
    /// [`invalidate`](crate::AssetCache::invalidate) of the key then still outdates your asset, so
    /// that it loads afresh once the file is mended.
    ///
    /// # Errors
    ///
    /// As for [`AssetCache::load`](crate::AssetCache::load), or [`Closed`](LoadError::Closed) if the
    /// cache has closed. One load tries each dependency once, however many of its loaders ask: all
    /// but the first get [`FailedBefore`](LoadError::FailedBefore).
    pub fn load<Q>(&mut self, key: &Q) -> Result<Asset<T>, LoadError<K, E>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let held = Loader::load(self.loader, key.to_owned(), Cause::Dependency(self.source))?;
        if held.loaded.depth >= MAX_DEPTH {
            self.loader.inner.lock().shelf.sources.note_failure(self.source);
            return Err(LoadError::TooDeep { key: key.to_owned(), limit: MAX_DEPTH });
        }
        let asset = Asset::new(&held.loaded, HolderKind::Dependent);
        self.held.push(held);
        Ok(asset)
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
        let loader = self.loader;
        let results = Arc::new(Mutex::new(BTreeMap::new()));
        let errands = keys.iter().enumerate().map(|(at, &key)| -> Errand<K, T, E> {
            let (loader, results) = (loader.clone(), results.clone());
            let errand = (self.source, at, key.to_owned());
            Box::new(move |state| Loader::run_errand(&loader, errand, &results, state))
        });
        let places = Loader::offer(loader, errands.collect());
        // This thread runs each errand that no loader thread has begun.
        for place in places {
            let mut state = loader.inner.lock();
            if let Some(LoaderTask::Errand(errand)) = state.backlog.withdraw(place) {
                errand(state);
            }
        }
        let mut errors = Vec::new();
        let mut assets = Vec::new();
        for key in keys {
            match unwind::attempt(|| self.load(key)) {
                Some(Ok(asset)) => assets.push(asset),
                Some(Err(error)) => errors.push(error),
                None => errors.push(LoadError::Panicked { key: key.to_owned() }),
            }
        }
        // The errands' results have kept their assets loaded until now.
        let results = mem::take(&mut *results.lock());
        if errors.is_empty() {
            return Ok(assets);
        }
        // Where an errand has failed, the load above got only a `FailedBefore`, and the errand's result has the cause.
        let errors = results.into_values().filter_map(Result::err).chain(errors);
        match errors.min_by_key(|error| matches!(error, LoadError::FailedBefore { .. })) {
            Some(cause) => Err(cause),
            None => unreachable!("a load has failed"),
        }
    }

    /// Wraps your error in a [`LoadError`] that names the asset being loaded, for the loader to
    /// return. [`Dependencies`] has an example.
    pub fn fail(&self, source: E) -> LoadError<K, E> {
        LoadError::Failed { key: self.key.clone(), source }
    }
}

impl<K: fmt::Debug, T, E> fmt::Debug for Dependencies<'_, K, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dependencies").field("of", self.key).finish_non_exhaustive()
    }
}
