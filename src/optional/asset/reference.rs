//! A loaded asset, and references to it.

use super::journal::{HolderKind, Holders, Journal};
use crate::common::forward::forward;
use crate::common::unwind;
use crate::sync::{Arc, AtomicBool, Mutex, Relaxed, wait_until};
use crate::upkeep::guest;
use std::collections::VecDeque;
use std::mem;
use std::ops::Deref;
use std::sync::Weak;

pub(super) type Unload<T> = Box<dyn FnOnce(T) + Send + Sync>;

/// The assets of a cache with `manual_sweep` whose last holder let go on a loader thread or the upkeep thread. They
/// wait here for the user's next sweep or trim.
pub(super) type Leftovers<T> = Mutex<VecDeque<Box<Loaded<T>>>>;

/// Dropping it unloads the asset, lets go of its dependencies, and then tells the cache.
pub(super) struct Loaded<T> {
    /// `None` only during the drop, or once an insert has been refused.
    pub(super) value: Option<T>,
    pub(super) unload: Option<Unload<T>>,
    pub(super) weight: usize,
    /// The length of the longest chain that starts here.
    pub(super) depth: usize,
    /// Relaxed: it guards no data. Set under the cache's lock.
    pub(super) outdated: AtomicBool,
    pub(super) dependencies: Vec<Asset<T>>,
    pub(super) holders: Holders,
    /// It leads nowhere if any thread may unload the asset, or the cache has been dropped.
    pub(super) leftovers: Weak<Leftovers<T>>,
}

impl<T> Loaded<T> {
    pub(super) fn outdate(&self) {
        self.outdated.store(true, Relaxed);
    }

    /// Unloads an asset that has no holder, on this thread.
    pub(super) fn unload(mut this: Arc<Self>) {
        // A reference lowers its count just before it lets go, with no user code in between.
        wait_until(|| Arc::get_mut(&mut this).is_some());
        if let Some(this) = Arc::get_mut(&mut this) {
            this.leftovers = Weak::new();
        }
    }

    /// Moves the contents to the leftovers, if this thread must not unload them.
    #[inline(never)]
    fn leave_if_need_be(&mut self) {
        let Some(leftovers) = self.leftovers.upgrade() else { return };
        if self.value.is_some() && guest::current().is_background() {
            let leftover = Box::new(Self {
                value: self.value.take(),
                unload: self.unload.take(),
                weight: self.weight,
                depth: self.depth,
                outdated: AtomicBool::new(true),
                dependencies: mem::take(&mut self.dependencies),
                holders: self.holders.hand_over(),
                leftovers: Weak::new(),
            });
            leftovers.lock().push_back(leftover);
        }
    }
}

impl<T> Drop for Loaded<T> {
    fn drop(&mut self) {
        self.leave_if_need_be();
        unwind::guarded(|| {
            let Some(value) = self.value.take() else { return };
            if let Some(unload) = self.unload.take() {
                unload(value);
            }
        });
    }
}

/// A shared reference to a loaded asset, much like an `Arc`. It keeps the asset and its
/// dependencies loaded, even after the [`AssetCache`](crate::AssetCache) has gone.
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
pub struct Asset<T> {
    pub(super) loaded: Arc<Loaded<T>>,
    kind: HolderKind,
}

impl<T> Asset<T> {
    /// The caller holds another reference to the asset, or the cache's lock.
    #[inline]
    pub(super) fn new(loaded: &Arc<Loaded<T>>, kind: HolderKind) -> Self {
        loaded.holders.add(kind);
        Self { loaded: Arc::clone(loaded), kind }
    }

    /// Whether it is from the cache that has this journal.
    pub(super) fn is_from(&self, journal: &Arc<Journal>) -> bool {
        Arc::ptr_eq(&self.loaded.holders.journal, journal)
    }

    /// Whether both refer to the same load of the same asset.
    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        Arc::ptr_eq(&this.loaded, &other.loaded)
    }

    /// Whether the asset, or one that it depends on in the same cache, has been
    /// [invalidated](crate::AssetCache::invalidate). If so, you can go on using it, and the cache
    /// would give you a newer one.
    ///
    /// It is also true of an asset whose load ended after the cache had closed.
    pub fn is_outdated(this: &Self) -> bool {
        this.loaded.outdated.load(Relaxed)
    }
}

impl<T> Clone for Asset<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(&self.loaded, self.kind)
    }
}

impl<T> Drop for Asset<T> {
    #[inline]
    fn drop(&mut self) {
        self.loaded.holders.remove(self.kind);
    }
}

impl<T> Deref for Asset<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.loaded.value.as_ref().expect("an asset with a reference is loaded")
    }
}

forward!(ref [T] Asset<T>);
