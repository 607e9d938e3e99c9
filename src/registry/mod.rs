//! Pools by type and by name, looked after together.

mod by_type;
mod error;
mod member;
mod members;
mod sweeper;

pub use error::{Duplicate, WrongType};
pub use member::Registrable;
pub use sweeper::Sweeper;

use crate::pool::{OwnedPooled, Pool};
use crate::reset::Reset;
use crate::stats::Stats;
use crate::upkeep::Clock;
use member::Member;
use members::{Label, Members};
use std::any::{TypeId, type_name};
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Instant;

/// Holds pools by their objects' type or by name, and sweeps, trims and reports on them together.
///
/// Each pool keeps its own settings, and stays until it is [removed](Self::remove) or the registry
/// is dropped. For a global registry, put one in a `LazyLock`.
///
/// ```
/// use magpool::{KeyedPool, Registry};
///
/// let pools = Registry::new();
/// pools.take::<String>().push_str("made on first use");
/// pools.insert("widgets", KeyedPool::<String, Vec<u8>>::new(Vec::clear))?;
///
/// let widgets = pools.get::<KeyedPool<String, Vec<u8>>>("widgets").unwrap();
/// drop(widgets.take_with("menu", Vec::new)?);
/// assert_eq!(pools.trim(0), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Registry {
    members: Arc<Members>,
}

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        // Asked now, so that no take waits for the answer.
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

    /// Takes from the pool of `T`s. If none is [registered](Self::register), it adds a
    /// [default](Pool::default) one, which has no caps and no expiry. It waits at `max_size`.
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

    /// Makes this the pool of `T`s.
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

    /// The pool of `T`s, if there is one.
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

    /// The pool of that name, which `make` builds if there is none. Racing callers may each build
    /// one; all get the same pool, and the others are dropped.
    ///
    /// # Errors
    ///
    /// If the name belongs to a pool of another type.
    pub fn get_or_insert_with<P: Registrable>(
        &self,
        name: &str,
        make: impl FnOnce() -> P,
    ) -> Result<Arc<P>, WrongType> {
        self.members.with_name(name, Member::downcast).unwrap_or_else(|| {
            self.add(Label::Name(name), name, make()).or_else(|(_, other)| other.downcast())
        })
    }

    /// Removes the pool that was added under this name, and says whether there was one. The pool is
    /// dropped once nothing else refers to it: a sweep or trim that is under way does. A pool that was
    /// added by type stays.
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

    /// Sweeps every pool, each by its own timeout, and then every asset cache. Says how many
    /// objects and assets went. A hook's panic resumes once all have been swept.
    ///
    /// From then on the upkeep thread leaves those pools to you, as after [`Pool::sweep`].
    pub fn sweep(&self) -> usize {
        self.members.sweep(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), on the caller's clock.
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.members.sweep(Clock::At(now))
    }

    /// Trims every pool and asset cache to `keep` each, and says how many went. What the trim of one
    /// leaves unused in another goes too.
    pub fn trim(&self, keep: usize) -> usize {
        self.members.trim(keep)
    }

    /// Each pool's name and counts, sorted by name. A pool that was added by type goes by
    /// [`type_name`] of its objects.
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
