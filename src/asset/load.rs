//! Running the loader, for an asset and for its dependencies.

use super::error::LoadError;
use super::inner::{Inner, Job};
use super::journal::Role;
use super::reference::{Asset, Draft};
use super::work::{Cause, Deadlock};
use std::borrow::Borrow;
use std::convert::Infallible;
use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::PoisonError;

pub(super) const MAX_DEPTH: usize = 256;

pub(super) type Load<K, T, E> =
    Box<dyn Fn(&K, &mut Dependencies<'_, K, T, E>) -> Result<T, LoadError<K, E>> + Send + Sync>;

pub(super) struct Loader<K, T, E> {
    pub(super) load: Load<K, T, E>,
    pub(super) inner: Inner<K, T, E>,
}

enum Start<'a, K: Hash + Eq + Clone, T, E> {
    Loaded(Asset<T>),
    Begun(Job<'a, K, T, E>),
}

impl<K, T, E> Loader<K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    /// The asset, loaded on this thread if need be.
    pub(super) fn load<Q>(&self, key: &Q, cause: Cause) -> Result<Asset<T>, LoadError<K, E>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(asset) = self.inner.state.lock().shelf.get(key) {
            return Ok(asset);
        }
        match self.find_or_begin(key.to_owned(), cause)? {
            Start::Loaded(asset) => Ok(asset),
            // An error has one owner, so any request for the key is left to a loader thread.
            Start::Begun(job) => self.run(&job.key).map(|draft| Self::finish(job, draft)),
        }
    }

    pub(super) fn run(&self, key: &K) -> Result<Box<Draft<T>>, LoadError<K, E>> {
        let mut dependencies =
            Dependencies { loader: self, key, held: Vec::new(), thread: PhantomData };
        let value = (self.load)(key, &mut dependencies)
            .inspect_err(|_| self.inner.state.lock().shelf.totals.create_failures += 1)?;
        Ok(self.inner.draft(key, value, dependencies.held))
    }

    // These two are out of line to keep small the frames that the recursion stacks up.

    #[inline(never)]
    fn find_or_begin(&self, key: K, cause: Cause) -> Result<Start<'_, K, T, E>, LoadError<K, E>> {
        let mut state = self.inner.state.lock();
        loop {
            if let Some(asset) = state.shelf.get::<K>(&key) {
                return Ok(Start::Loaded(asset));
            }
            if state.is_closed {
                return Err(LoadError::Closed);
            }
            if !state.work.is_busy(&key) {
                break;
            }
            let ended = match state.work.start_waiting(&key, cause) {
                Ok(ended) => ended,
                Err(Deadlock::Cycle(keys)) => return Err(LoadError::Cycle(keys)),
                Err(Deadlock::Nested) => return Err(LoadError::WouldDeadlock { key }),
            };
            state = ended.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.work.stop_waiting();
        }
        if state.work.depth() >= MAX_DEPTH {
            return Err(LoadError::TooDeep { key, limit: MAX_DEPTH });
        }
        Ok(Start::Begun(Job::begin(&self.inner, &mut state, key, cause)))
    }

    #[inline(never)]
    #[allow(clippy::boxed_local, reason = "the caller's frame must not hold the value")]
    fn finish(job: Job<'_, K, T, E>, draft: Box<Draft<T>>) -> Asset<T> {
        let (asset, due) = job.finish(*draft);
        due.answer(|| Ok(asset.clone()));
        asset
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
    loader: &'a Loader<K, T, E>,
    key: &'a K,
    held: Vec<Asset<T>>,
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
    /// # Errors
    ///
    /// As for [`AssetCache::load`](crate::AssetCache::load), or [`Closed`](LoadError::Closed) if the
    /// cache has been dropped.
    pub fn load<Q>(&mut self, key: &Q) -> Result<Asset<T>, LoadError<K, E>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let held = self.loader.load(key, Cause::Dependency)?;
        if held.loaded.depth >= MAX_DEPTH {
            return Err(LoadError::TooDeep { key: key.to_owned(), limit: MAX_DEPTH });
        }
        let asset = Asset::new(&held.loaded, Role::Dependent);
        self.held.push(held);
        Ok(asset)
    }

    /// Makes the error for a failure of the asset being loaded.
    pub fn fail(&self, source: E) -> LoadError<K, E> {
        LoadError::Failed { key: self.key.clone(), source }
    }
}

impl<K: fmt::Debug, T, E> fmt::Debug for Dependencies<'_, K, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dependencies")
            .field("of", self.key)
            .field("held", &self.held.len())
            .finish()
    }
}
