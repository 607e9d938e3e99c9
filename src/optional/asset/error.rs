//! Why an asset did not get into the cache.

use std::convert::Infallible;
use std::error::Error;
use std::fmt::{self, Debug, Display, Formatter};
use std::io::ErrorKind;

/// Why a load failed. Failures are not cached: the next load tries again.
///
/// ```
/// use magpool::{AssetCache, LoadError};
///
/// let assets = AssetCache::<u8, u8>::new(|key, dependencies| Ok(*dependencies.load(&(1 - key))?));
/// let error = assets.load(&0).unwrap_err();
/// assert_eq!(error, LoadError::Cycle(vec![0, 1]));
/// assert_eq!(error.to_string(), "assets depend on each other in a cycle: 0 -> 1 -> 0");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadError<K, E = Infallible> {
    /// A loader failed.
    Failed {
        /// The asset whose loader failed, which may be a dependency of the one asked for.
        key: K,
        /// The loader's error.
        source: E,
    },
    /// The asset has failed before, within the same load, which tries it only once. The cause went to the
    /// loader that asked first.
    #[non_exhaustive]
    FailedBefore {
        /// The asset that was not tried again.
        key: K,
    },
    /// Each of these assets needs the next, and the last needs the first.
    Cycle(Vec<K>),
    /// A chain of dependencies is longer than [`MAX_DEPTH`](crate::AssetCache::MAX_DEPTH).
    ///
    /// After 256 of these beneath one dependency of the asset that you asked for, all further loads
    /// beneath it get this too. Otherwise a chain that forks would never end.
    TooDeep {
        /// The dependency that would have made the chain too long.
        key: K,
        /// The most assets in one chain.
        limit: usize,
    },
    /// The key's load or unload is waiting for this very call, and not through dependencies: a call
    /// of [`load`](crate::AssetCache::load) has come to run beneath a loader, as a rayon job can.
    #[non_exhaustive]
    WouldDeadlock {
        /// The asset that could not be waited for.
        key: K,
    },
    /// A loader panicked during a request or a [`load_all`](crate::Dependencies::load_all). The panic hook has reported it.
    #[non_exhaustive]
    Panicked {
        /// The asset that was asked for.
        key: K,
    },
    /// The cache has been closed or dropped.
    Closed,
    /// The request was [cancelled](crate::AssetRequest::cancel) before it had a result. Only callbacks see this.
    Cancelled,
    /// A request found the cache with no loader thread, and the system refused to start one.
    NoThread(ErrorKind),
}

impl<K: Debug, E: Display> Display for LoadError<K, E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed { key, source } => write!(f, "could not load {key:?}: {source}"),
            Self::FailedBefore { key } => write!(f, "{key:?} has already failed during this load"),
            Self::Cycle(keys) => {
                let keys: Vec<_> =
                    keys.iter().chain(keys.first()).map(|key| format!("{key:?}")).collect();
                write!(f, "assets depend on each other in a cycle: {}", keys.join(" -> "))
            }
            Self::TooDeep { key, limit } => {
                write!(f, "{key:?} makes a chain of dependencies longer than {limit}")
            }
            Self::WouldDeadlock { key } => write!(
                f,
                "waiting for {key:?} would deadlock, because a blocking load is running beneath the \
                 load that it waits for; in a rayon job, use request"
            ),
            Self::Panicked { key } => write!(f, "a loader panicked while loading {key:?}"),
            Self::Closed => f.write_str("the asset cache has been closed or dropped"),
            Self::Cancelled => f.write_str("the request was cancelled"),
            Self::NoThread(kind) => write!(f, "could not start a loader thread: {kind}"),
        }
    }
}

impl<K: Debug, E: Error + 'static> Error for LoadError<K, E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        if let Self::Failed { source, .. } = self { Some(source) } else { None }
    }
}

/// Why [`AssetCache::insert`](crate::AssetCache::insert) refused a value. It hands the value back.
///
/// ```
/// let assets = magpool::AssetCache::<u8, &str>::new(|_, _| Ok("loaded"));
/// let _first = assets.load(&1);
/// assert_eq!(assets.insert(1, "second", []).unwrap_err().into_inner(), "second");
/// ```
#[derive(PartialEq, Eq)]
#[non_exhaustive]
pub enum InsertError<T> {
    /// The key is loaded, or is being loaded or unloaded.
    Occupied(T),
    /// The value would make a chain longer than [`MAX_DEPTH`](crate::AssetCache::MAX_DEPTH).
    TooDeep(T),
    /// The cache has been closed.
    Closed(T),
}

impl<T> InsertError<T> {
    /// Hands the value back.
    pub fn into_inner(self) -> T {
        let (Self::Occupied(value) | Self::TooDeep(value) | Self::Closed(value)) = self;
        value
    }
}

impl<T> Debug for InsertError<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Occupied(_) => "Occupied(..)",
            Self::TooDeep(_) => "TooDeep(..)",
            Self::Closed(_) => "Closed(..)",
        })
    }
}

impl<T> Display for InsertError<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Occupied(_) => "the key's asset is loaded, or is being loaded or unloaded",
            Self::TooDeep(_) => "the asset makes a chain of dependencies longer than MAX_DEPTH",
            Self::Closed(_) => "the asset cache has been closed",
        })
    }
}

impl<T> Error for InsertError<T> {}
