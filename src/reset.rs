//! How a type gets ready for reuse.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};

/// Gets an object ready for reuse. With `Default`, it is all that [`Pool::default`] and
/// [`Registry::take`] need.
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
/// [`Registry::take`]: crate::Registry::take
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
    String, Vec<T>, VecDeque<T>, LinkedList<T>, BinaryHeap<T>,
    BTreeMap<K, V>, BTreeSet<T>, HashMap<K, V, S>, HashSet<T, S>
);
