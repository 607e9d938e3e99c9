//! A host and its plugin, each with a copy of the crate. It needs `cargo build --example plugin`.

#[path = "../common/mod.rs"]
mod common;
mod plugin;

use common::on_threads;
use libloading::Library;
use magpool::{Handle, KeyedPool, Pool};
use plugin::Shared;
use std::sync::LazyLock;

/// Never unloaded, since threads and pools keep pointers into it.
static PLUGIN: LazyLock<Library> = LazyLock::new(|| {
    let examples = std::env::current_exe().unwrap().with_file_name("../examples");
    // SAFETY: the library runs nothing as it loads.
    unsafe { Library::new(examples.join(libloading::library_filename("plugin"))) }.unwrap()
});

#[test]
fn both_copies_share_pools() {
    // SAFETY: this is its type, in the same source and from the same compiler.
    let theirs = *unsafe { PLUGIN.get::<fn(&Shared, u64) -> bool>("work") }.unwrap();
    let clear = |object: &mut u64| *object = 0;
    let shared = Shared { pool: Pool::new(|| 0, clear), keyed: KeyedPool::new(clear) };
    let alone = on_threads(4, |index| {
        let order = if index % 2 == 0 { [plugin::work, theirs] } else { [theirs, plugin::work] };
        order.iter().all(|work| work(&shared, 1 + index as u64))
    });
    assert_eq!(alone, [true; 4]);
    assert_eq!((shared.pool.stats().in_use, shared.keyed.stats().in_use), (0, 0));
}

#[test]
fn a_handle_from_the_other_copys_pool_is_refused() {
    // SAFETY: as above.
    let theirs = unsafe { PLUGIN.get::<fn() -> (Pool<u64>, Handle<u64>)>("first_handle") }.unwrap();
    let ((our_pool, ours), (their_pool, theirs)) = (plugin::first_handle(), theirs());
    assert!(our_pool.contains(ours) && their_pool.contains(theirs));
    assert!(!our_pool.contains(theirs) && !their_pool.contains(ours));
}
