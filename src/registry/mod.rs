//! Pools by type and by name, looked after together.

mod error;
mod member;
mod sweeper;

pub use error::{Duplicate, WrongType};
pub use member::Registrable;
pub use sweeper::Sweeper;

use crate::period::Clock;
use crate::sync::{self, Map};
use crate::unwind::Deferred;
use crate::{OwnedPooled, Pool, Reset, Stats};
use member::{Member, Upkeep};
use std::any::{TypeId, type_name};
use std::fmt;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Instant;

/// Holds pools by their objects' type or by name, and sweeps, trims and reports on them together.
///
/// Each pool keeps its own settings, and stays for as long as the registry does. For a global
/// registry, put one in a `LazyLock`.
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

struct Members {
    by_type: Map<TypeId, Member>,
    by_name: Map<String, Member>,
}

impl Members {
    /// Pools come before asset caches, since destroying an object can leave its assets unused.
    fn in_upkeep_order(&self) -> Vec<sync::Arc<Member>> {
        let mut members = self.by_type.values();
        members.extend(self.by_name.values());
        members.sort_by(|a, b| a.rank().cmp(&b.rank()));
        members
    }

    /// Reaches every member even if one panics, and then resumes the first panic.
    fn sum(&self, f: impl Fn(&dyn Upkeep) -> usize) -> usize {
        Deferred::scope(|panics| {
            let members = self.in_upkeep_order();
            members.iter().filter_map(|member| panics.run(|| f(member.upkeep()))).sum()
        })
    }

    fn sweep(&self, clock: Clock) -> usize {
        self.sum(|pool| pool.sweep_by(clock))
    }
}

/// Adds the pool, or hands it back along with the member that is in its way.
fn add<I: Hash + Eq + Clone + Send + Sync, P: Registrable>(
    map: &Map<I, Member>,
    index: I,
    name: &str,
    pool: P,
) -> Result<Arc<P>, (Duplicate<P>, sync::Arc<Member>)> {
    let pool = Arc::new(pool);
    let inserted = map.try_insert(&index, &sync::Arc::new(Member::new(name, &pool)), |_| false);
    match inserted {
        Ok(()) => Ok(pool),
        Err(other) => {
            let pool = Arc::into_inner(pool).expect("the map has kept no reference");
            Err((Duplicate { name: name.to_owned(), pool: Box::new(pool) }, other))
        }
    }
}

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        // Asked now, so that no take waits for the answer.
        crate::sync::HeavyFence::request();
        Self { members: Arc::new(Members { by_type: Map::new(), by_name: Map::new() }) }
    }

    /// Takes from the pool of `T`s. If none is [registered](Self::register), it adds a
    /// [default](Pool::default) one, which has no caps and no expiry.
    ///
    /// # Panics
    ///
    /// If that pool has been closed.
    #[inline]
    pub fn take<T: Default + Reset + Send + 'static>(&self) -> OwnedPooled<T> {
        loop {
            let take =
                |member: &sync::Arc<Member>| member.downcast_ref().map(Pool::<T>::take_owned);
            if let Some(guard) = self.members.by_type.with(&TypeId::of::<T>(), take).flatten() {
                return guard;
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
        add(&self.members.by_type, TypeId::of::<T>(), type_name::<T>(), pool)
            .map_err(|(error, _)| error)
    }

    /// The pool of `T`s, if there is one.
    pub fn pool<T: Send + 'static>(&self) -> Option<Arc<Pool<T>>> {
        self.members.by_type.with(&TypeId::of::<T>(), |member| member.downcast().ok())?
    }

    /// Adds any [`Registrable`] pool under a name.
    ///
    /// # Errors
    ///
    /// Hands the pool back if the name is taken.
    pub fn insert<P: Registrable>(&self, name: &str, pool: P) -> Result<Arc<P>, Duplicate<P>> {
        add(&self.members.by_name, name.to_owned(), name, pool).map_err(|(error, _)| error)
    }

    /// The pool of that name, if there is one and it is a `P`.
    pub fn get<P: Registrable>(&self, name: &str) -> Option<Arc<P>> {
        self.members.by_name.with(name, |member| member.downcast().ok())?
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
        let by_name = &self.members.by_name;
        by_name.with(name, |member| member.downcast()).unwrap_or_else(|| {
            add(by_name, name.to_owned(), name, make()).or_else(|(_, other)| other.downcast())
        })
    }

    /// Sweeps every pool, each by its own timeout, and then every asset cache. Says how many
    /// objects and assets went. A hook's panic resumes once all have been swept.
    pub fn sweep(&self) -> usize {
        self.members.sweep(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), on the caller's clock.
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.members.sweep(Clock::At(now))
    }

    /// Trims every pool, and then every asset cache, to `keep` each. Says how many went.
    pub fn trim(&self, keep: usize) -> usize {
        self.members.sum(|pool| pool.trim(keep))
    }

    /// Each pool's name and counts, sorted by name. A pool that was added by type goes by
    /// [`type_name`] of its objects.
    pub fn stats(&self) -> Vec<(String, Stats)> {
        let members = self.members.in_upkeep_order();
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
