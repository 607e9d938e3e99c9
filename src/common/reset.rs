//! How a type gets ready for reuse.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};
use std::ffi::OsString;
use std::io::Cursor;
use std::path::PathBuf;

/// Cleans an object for its next holder.
///
/// A type that has this and `Default` can be pooled with no closures, by [`Pool::default`] or
/// `Registry::take`. It is implemented for std's collections and strings, which it clears.
///
/// ```
/// use magpool::{Pool, Reset};
///
/// #[derive(Default)]
/// struct Path(Vec<(f32, f32)>);
///
/// impl Reset for Path {
///     fn reset(&mut self) {
///         self.0.clear();
///     }
/// }
///
/// let paths = Pool::<Path>::default();
/// paths.take().0.push((1.0, 2.0));
/// assert!(paths.take().0.is_empty());
/// ```
///
/// [`Pool::default`]: crate::Pool::default
pub trait Reset {
    /// Forgets the last holder's data, and keeps whatever is costly to make again.
    fn reset(&mut self);
}

macro_rules! reset_by_clear {
    ($($name:ident $(<$($parameter:ident),+>)?),+) => {$(
        impl $(<$($parameter),+>)? Reset for $name $(<$($parameter),+>)? {
            #[inline]
            fn reset(&mut self) {
                self.clear();
            }
        }
    )+};
}

reset_by_clear!(
    String, OsString, PathBuf, Vec<T>, VecDeque<T>, LinkedList<T>, BinaryHeap<T>,
    BTreeMap<K, V>, BTreeSet<T>, HashMap<K, V, S>, HashSet<T, S>
);

/// Needs the feature `bytes`. One that has been split can keep a larger block than its capacity shows.
#[cfg(feature = "bytes")]
impl Reset for bytes::BytesMut {
    #[inline]
    fn reset(&mut self) {
        self.clear();
    }
}

/// Empties the vector, and goes back to its start.
impl Reset for Cursor<Vec<u8>> {
    #[inline]
    fn reset(&mut self) {
        self.get_mut().clear();
        self.set_position(0);
    }
}

impl<T: Reset, const N: usize> Reset for [T; N] {
    #[inline]
    fn reset(&mut self) {
        for element in self {
            element.reset();
        }
    }
}

/// Implements it for the tuple of these types, and for each shorter one.
macro_rules! reset_tuples {
    () => {};
    ($first:ident $(, $rest:ident)*) => {
        impl<$first: Reset $(, $rest: Reset)*> Reset for ($first, $($rest),*) {
            #[inline]
            #[allow(non_snake_case, reason = "each field is named for its type")]
            fn reset(&mut self) {
                let ($first, $($rest),*) = self;
                $first.reset();
                $($rest.reset();)*
            }
        }

        reset_tuples!($($rest),*);
    };
}

// As many as `Default` covers.
reset_tuples!(A, B, C, D, E, F, G, H, I, J, K, L);
