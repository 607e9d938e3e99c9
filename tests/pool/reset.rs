//! The types that have `Reset`.

use magpool::{Pool, Reset};
use std::collections::*;
use std::ffi::OsString;
use std::io::{Cursor, Write};
use std::path::PathBuf;

#[test]
fn std_collections_reset_to_empty() {
    fn check<C: Reset + FromIterator<I> + IntoIterator, I>(item: I) {
        let mut collection = C::from_iter([item]);
        collection.reset();
        assert_eq!(collection.into_iter().count(), 0);
    }
    check::<Vec<_>, _>(1);
    check::<VecDeque<_>, _>(1);
    check::<LinkedList<_>, _>(1);
    check::<BinaryHeap<_>, _>(1);
    check::<BTreeSet<_>, _>(1);
    check::<HashSet<_>, _>(1);
    check::<BTreeMap<_, _>, _>((1, 2));
    check::<HashMap<_, _>, _>((1, 2));
}

#[test]
fn paths_and_cursors_start_over_and_keep_their_memory() {
    let pool = Pool::<(PathBuf, OsString, Cursor<Vec<u8>>)>::default();
    let mut parts = pool.take();
    parts.0.push("folder");
    parts.1.push("name");
    parts.2.write_all(b"bytes").unwrap();
    drop(parts);
    let parts = pool.take();
    assert_eq!(*parts, Default::default());
    assert!(parts.0.capacity() > 0 && parts.1.capacity() > 0 && parts.2.get_ref().capacity() > 0);
}

#[test]
fn arrays_and_tuples_reset_every_part() {
    let mut twelve: (_, _, _, _, _, _, _, _, _, _, _, _) = ["a"; 12].map(String::from).into();
    twelve.reset();
    assert_eq!(twelve, Default::default());
    let mut nested = [(vec![1],), (vec![2],)];
    nested.reset();
    assert_eq!(nested, [(vec![],), (vec![],)]);
}

#[test]
#[cfg(feature = "bytes")]
fn bytes_mut_keeps_its_capacity() {
    let mut bytes = bytes::BytesMut::zeroed(100);
    bytes.reset();
    assert_eq!((bytes.len(), bytes.capacity()), (0, 100));
}
