//! A host and its plugin, each with a copy of the crate. It needs `cargo build --example plugin`.

#[path = "../common/mod.rs"]
mod common;
mod plugin;

use common::on_threads;
use libloading::Library;
use magpool::{BufferPool, Handle, KeyedPool, ManagedPool, Pool};
use plugin::Shared;
use std::path::PathBuf;
use std::sync::LazyLock;

/// Never unloaded, since threads and pools keep pointers into it.
static PLUGIN: LazyLock<Library> = LazyLock::new(|| {
    // SAFETY: the library runs nothing as it loads.
    unsafe { Library::new(plugin_path()) }.unwrap()
});

fn plugin_path() -> PathBuf {
    let examples = std::env::current_exe().unwrap().with_file_name("../examples");
    examples.join(libloading::library_filename("plugin"))
}

// Promise: A program and its plugin can share a pool.
#[test]
fn both_copies_share_pools() {
    // SAFETY: this is its type, in the same source and from the same compiler.
    let theirs = *unsafe { PLUGIN.get::<fn(&Shared, u64) -> bool>("work") }.unwrap();
    let clear = |object: &mut u64| *object = 0;
    let shared = Shared {
        pool: Pool::new(|| 0, clear),
        keyed: KeyedPool::new(clear),
        buffers: BufferPool::new(),
        managed: ManagedPool::builder(plugin::Zeroes).build(),
    };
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

// Promise: Dropping the last pool that needs a thread ends that thread and joins it.
/// glibc keeps a library for as long as any thread that has run its code has thread-locals to destroy.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_plugin_that_has_dropped_its_pools_can_be_unloaded_at_once() {
    // Under another name, it is another library than the one that stays.
    let copy =
        tempfile::NamedTempFile::new_in(plugin_path().parent().unwrap()).unwrap().into_temp_path();
    std::fs::copy(plugin_path(), &copy).unwrap();
    let name = copy.file_name().unwrap().to_str().unwrap();
    let is_loaded = || std::fs::read_to_string("/proc/self/maps").unwrap().contains(name);
    for _ in 0..20 {
        // SAFETY: as above.
        let library = unsafe { Library::new(copy.as_os_str()) }.unwrap();
        // SAFETY: as above.
        common::on_dead_thread(*unsafe { library.get::<fn()>("use_every_thread") }.unwrap());
        assert!(is_loaded());
        library.close().unwrap();
        assert!(!is_loaded());
    }
}
