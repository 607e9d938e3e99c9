//! A loaded asset, and references to it.

use crate::forward::forward;
use crate::raw::unique_number;
use crate::sync::Arc;
use crate::unwind;
use std::num::NonZeroU64;
use std::ops::Deref;

pub(super) type Unload<T> = Box<dyn FnOnce(T) + Send + Sync>;

/// Unique, and larger than each dependency's. A rank comes first, because another copy of the crate
/// numbers from somewhere else.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct LoadId {
    rank: NonZeroU64,
    number: NonZeroU64,
}

/// Dropping it unloads the asset, and then lets go of its dependencies.
pub(super) struct Loaded<T> {
    pub(super) id: LoadId,
    /// The length of the longest chain that starts here.
    pub(super) depth: usize,
    /// `None` only during the drop.
    value: Option<T>,
    unload: Option<Unload<T>>,
    pub(super) dependencies: Vec<Arc<Self>>,
}

impl<T> Loaded<T> {
    pub(super) fn new(value: T, unload: Option<Unload<T>>, dependencies: Vec<Arc<Self>>) -> Self {
        let number = unique_number();
        let above = dependencies.iter().map(|loaded| loaded.id.rank.saturating_add(1));
        let id = LoadId { rank: above.fold(number, Ord::max), number };
        let depth = 1 + dependencies.iter().map(|loaded| loaded.depth).max().unwrap_or(0);
        Self { id, depth, value: Some(value), unload, dependencies }
    }
}

impl<T> Drop for Loaded<T> {
    fn drop(&mut self) {
        let (value, unload) = (self.value.take(), self.unload.take());
        unwind::guarded(|| {
            if let (Some(value), Some(unload)) = (value, unload) {
                unload(value);
            }
        });
    }
}

/// A shared reference to a loaded asset. It keeps the asset and its dependencies loaded, even
/// after the cache has gone.
///
/// ```
/// use magpool::{Asset, AssetCache};
///
/// let assets = AssetCache::<String, String>::new(|name, _| Ok(name.to_uppercase()));
/// let font = assets.load("font")?;
/// assert!(Asset::ptr_eq(&font, &assets.load("font")?));
///
/// drop(assets);
/// assert_eq!(*font.clone(), "FONT");
/// # Ok::<(), magpool::LoadError<String>>(())
/// ```
pub struct Asset<T>(pub(super) Hold<T>);

/// The outer count is of real users only. A dependent may store the reference that its loader was
/// given, and that must not make the dependency look used.
pub(super) type Users<T> = Arc<Arc<Loaded<T>>>;

pub(super) enum Hold<T> {
    User(Users<T>),
    Dependent(Arc<Loaded<T>>),
}

impl<T> Asset<T> {
    #[inline]
    pub(super) fn loaded(this: &Self) -> &Arc<Loaded<T>> {
        match &this.0 {
            Hold::User(loaded) => loaded,
            Hold::Dependent(loaded) => loaded,
        }
    }

    /// Whether both refer to the same load of the same asset.
    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        Arc::ptr_eq(Self::loaded(this), Self::loaded(other))
    }
}

impl<T> Clone for Asset<T> {
    fn clone(&self) -> Self {
        Self(match &self.0 {
            Hold::User(users) => Hold::User(Arc::clone(users)),
            Hold::Dependent(loaded) => Hold::Dependent(Arc::clone(loaded)),
        })
    }
}

impl<T> Deref for Asset<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        Self::loaded(self).value.as_ref().expect("an asset with a reference is loaded")
    }
}

forward!([T] Asset<T>);
