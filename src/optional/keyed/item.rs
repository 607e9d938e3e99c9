//! What the shards and fronts need to know of keys and objects.

use std::ptr;

/// Each is worked out once, when the key is new.
#[derive(Clone, Copy)]
pub(super) struct Hashes {
    /// For the shards. It is SipHash, so that keys from outside cannot be chosen to collide.
    pub(super) strong: u64,
    /// For the fronts, where a collision only sends an object to its shard.
    pub(super) quick: u64,
}

/// One value that all of a key's objects share.
pub(super) trait Hashed {
    fn hashes(&self) -> Hashes;

    /// No other key has it while this one exists.
    #[inline(always)]
    fn id(&self) -> usize {
        ptr::from_ref(self).addr()
    }
}

pub(super) trait Item {
    type Key: Hashed;

    fn key(&self) -> &Self::Key;
}
