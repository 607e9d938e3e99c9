use magpool::{Buffer, BufferPool};
use zeropool::ZeroPool;

#[test]
fn a_take_is_empty_until_it_is_resized() {
    let (theirs, ours) = (ZeroPool::new(), BufferPool::<u8>::new());
    let (a, mut b) = (theirs.alloc_uninit(100), ours.take(100));
    assert_eq!([(a.len(), a.capacity()), (b.len(), b.capacity())], [(100, 4096), (0, 128)]);
    b.extend_from_slice(&[7; 100]);
    assert_eq!(a.write_from_slice(&[7; 100])[..], b[..]);
    drop(b);

    let (a, mut b) = (theirs.alloc(100), ours.take(100));
    b.resize(100, 0);
    assert_eq!([a.into_vec(), Buffer::into_vec(b)], [[0; 100]; 2]);
    assert_eq!((ours.stats().created, ours.stats().size), (1, 0));
}

#[test]
fn only_zeropool_caps_what_it_keeps_by_default() {
    let (theirs, ours) = (ZeroPool::new(), BufferPool::<u8>::new());
    let capped = BufferPool::<u8>::builder().max_idle_bytes(8192).build();
    drop([(); 200].map(|()| (theirs.alloc(4096), ours.take(4096), capped.take(4096))));
    assert!((32..=128).contains(&theirs.len()));
    assert_eq!((ours.stats().idle, capped.stats().idle), (200, 2));
}

#[test]
fn only_magpool_counts_and_frees_a_threads_cache() {
    let (theirs, ours) = (ZeroPool::new().track_stats(true), BufferPool::<u8>::new());
    drop((theirs.alloc(4096), ours.take(4096)));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            assert_eq!((theirs.len(), ours.stats().idle), (0, 1));
            theirs.drain();
            assert_eq!(ours.trim(0), 1);
        });
    });
    drop((theirs.alloc(4096), ours.take(4096)));
    assert_eq!((theirs.stats().allocations, ours.stats().created), (1, 2));
}
