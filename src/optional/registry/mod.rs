//! Pools by type and by name, looked after together.

mod by_type;
mod error;
mod member;
mod members;
mod sweeper;

pub use error::{Duplicate, WrongType};
pub use member::Registrable;
pub use sweeper::Sweeper;

use crate::common::reset::Reset;
use crate::common::stats::Stats;
use crate::pool::{OwnedPooled, Pool};
use crate::upkeep::Clock;
use member::Member;
use members::{Label, Members};
use std::any::{TypeId, type_name};
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Instant;

/// Holds a program's pools in one place, so that you can find them by type or name, and sweep, trim
/// and watch them together.
///
/// - **By type:** [`take::<T>()`](Self::take) uses the one `Pool<T>`, and makes it on first use.
/// - **By name:** [`insert`](Self::insert) and [`get`](Self::get) work with any kind of pool but a
///   `FramePool`.
///
/// Each pool keeps its own settings. For a global registry, put one in a `LazyLock`.
///
/// ```
/// use magpool::{Pool, Registry};
///
/// let pools = Registry::new();
/// pools.take::<String>().push_str("made on first use");
/// pools.insert("packets", Pool::<Vec<u8>>::default())?;
///
/// let packets = pools.get::<Pool<Vec<u8>>>("packets").unwrap();
/// drop(packets.take());
/// assert_eq!(pools.trim(0), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Registry {
    members: Arc<Members>,
}

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        // The first request can take milliseconds. It is made now, so that no take which makes a pool waits for it.
        crate::sync::HeavyFence::request();
        Self { members: Arc::new(Members::new()) }
    }

    /// Adds the pool, or hands it back along with the member that is in its way.
    fn add<P: Registrable>(
        &self,
        label: Label<'_>,
        name: &str,
        pool: P,
    ) -> Result<Arc<P>, (Duplicate<P>, Arc<Member>)> {
        let pool = Arc::new(pool);
        let Err(other) = self.members.add(label, Member::new(name, &pool)) else { return Ok(pool) };
        let pool = Arc::into_inner(pool).expect("the registry has kept no reference");
        Err((Duplicate { name: name.to_owned(), pool: Box::new(pool) }, other))
    }

    /// Takes from the pool of `T`s. If you have [registered](Self::register) none, it adds a
    /// [default](Pool::default) one, with no caps and no expiry. If the pool is at `max_size`, it
    /// blocks.
    ///
    /// # Panics
    ///
    /// If that pool has been closed.
    #[inline]
    pub fn take<T: Default + Reset + Send + 'static>(&self) -> OwnedPooled<T> {
        loop {
            let member = self.members.of_type(TypeId::of::<T>());
            if let Some(pool) = member.and_then(|member| member.downcast_ref::<Pool<T>>()) {
                return pool.take_owned();
            }
            // If another thread gets there first, its pool will do.
            let _ = self.register(Pool::<T>::default());
        }
    }

    /// Makes this the pool that [`take::<T>()`](Self::take) uses, so that you can choose its
    /// settings.
    ///
    /// ```
    /// use magpool::{Pool, Registry};
    ///
    /// let pools = Registry::new();
    /// pools.register(Pool::builder(|| String::with_capacity(256), String::clear).max_idle(8).build())?;
    /// assert!(pools.take::<String>().capacity() >= 256);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Hands the pool back if there already is one.
    pub fn register<T: Send + 'static>(
        &self,
        pool: Pool<T>,
    ) -> Result<Arc<Pool<T>>, Duplicate<Pool<T>>> {
        self.add(Label::Type(TypeId::of::<T>()), type_name::<T>(), pool).map_err(|(error, _)| error)
    }

    /// The pool that [`take::<T>()`](Self::take) uses, if there is one yet.
    ///
    /// ```
    /// let pools = magpool::Registry::new();
    /// assert!(pools.pool::<String>().is_none());
    /// drop(pools.take::<String>());
    /// assert_eq!(pools.pool::<String>().unwrap().stats().idle, 1);
    /// ```
    pub fn pool<T: Send + 'static>(&self) -> Option<Arc<Pool<T>>> {
        self.members.of_type(TypeId::of::<T>())?.downcast().ok()
    }

    /// Adds any [`Registrable`] pool under a name.
    ///
    /// # Errors
    ///
    /// Hands the pool back if the name is taken.
    pub fn insert<P: Registrable>(&self, name: &str, pool: P) -> Result<Arc<P>, Duplicate<P>> {
        self.add(Label::Name(name), name, pool).map_err(|(error, _)| error)
    }

    /// The pool of that name, if there is one and it is a `P`.
    pub fn get<P: Registrable>(&self, name: &str) -> Option<Arc<P>> {
        self.members.with_name(name, |member| member.downcast().ok())?
    }

    /// Gives the pool of that name, and calls `make` to build it if there is none. If callers race,
    /// each may build one, but all get the same pool.
    ///
    /// ```
    /// use magpool::{Pool, Registry};
    ///
    /// let pools = Registry::new();
    /// drop(pools.get_or_insert_with("packets", Pool::<Vec<u8>>::default)?.take());
    /// assert_eq!(pools.get_or_insert_with("packets", Pool::<Vec<u8>>::default)?.stats().idle, 1);
    /// # Ok::<(), magpool::WrongType>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the name belongs to a pool of another type.
    pub fn get_or_insert_with<P: Registrable>(
        &self,
        name: &str,
        make: impl FnOnce() -> P,
    ) -> Result<Arc<P>, WrongType> {
        if let Some(found) = self.members.with_name(name, Member::downcast) {
            return found;
        }
        match self.add(Label::Name(name), name, make()) {
            Ok(pool) => Ok(pool),
            // Another caller got there first, so this one's pool is dropped.
            Err((_duplicate, other)) => other.downcast(),
        }
    }

    /// Removes the pool of that name, and says whether there was one. The pool is dropped once
    /// nothing else refers to it. A pool that was added by type cannot be removed.
    ///
    /// ```
    /// let pools = magpool::Registry::new();
    /// pools.insert("effects", magpool::Pool::<String>::default()).unwrap();
    /// assert!(pools.remove("effects"));
    /// assert!(!pools.remove("effects"));
    /// ```
    pub fn remove(&self, name: &str) -> bool {
        self.members.remove(name).is_some()
    }

    /// Sweeps every pool and asset cache, each by its own timeout. Says how many objects and assets
    /// went.
    ///
    /// From then on the upkeep thread leaves those pools to you, as after [`Pool::sweep`], but for those
    /// with a default timeout. If a hook panics, the others are still swept before the panic goes on.
    pub fn sweep(&self) -> usize {
        self.members.sweep(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), but by a clock of your own, as in [`Pool::sweep_at`].
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.members.sweep(Clock::At(now))
    }

    /// Trims every pool and asset cache to `keep` each, and says how many objects and assets went.
    /// If destroying an object leaves an asset unused, that is trimmed too.
    pub fn trim(&self, keep: usize) -> usize {
        self.members.trim(keep)
    }

    /// Each pool's name and counts, sorted by name. A pool that was added by type goes by
    /// [`type_name`] of its objects.
    ///
    /// ```
    /// let pools = magpool::Registry::new();
    /// let _text = pools.insert("labels", magpool::Pool::<String>::default())?.take_owned();
    /// for (name, stats) in pools.stats() {
    ///     assert_eq!(format!("{name}: {} in use", stats.in_use), "labels: 1 in use");
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn stats(&self) -> Vec<(String, Stats)> {
        let members = self.members.all();
        let mut table: Vec<_> =
            members.iter().map(|member| (member.name.clone(), member.upkeep().stats())).collect();
        table.sort_by(|a, b| a.0.cmp(&b.0));
        table
    }
}

impl Default for Registry {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.stats()).finish()
    }
}

impl UnwindSafe for Registry {}
impl RefUnwindSafe for Registry {}
