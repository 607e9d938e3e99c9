//! The pools that are found by their objects' type: a tree that only grows, and needs no lock.

use super::member::Member;
use crate::sync::OnceBox;
use foldhash::fast::FixedState;
use std::any::TypeId;
use std::array;
use std::hash::BuildHasher;
use std::sync::Arc;

/// At each level of the tree, so many bits of the type's hash choose the child.
const BITS: u32 = 2;

pub(super) struct ByType(OnceBox<Node>);

struct Node {
    id: TypeId,
    member: Arc<Member>,
    children: [ByType; 1 << BITS],
}

impl ByType {
    pub(super) fn new() -> Self {
        Self(OnceBox::new())
    }

    /// Follows the type's path, and has `open` get each node on it.
    #[inline]
    fn walk<'a>(
        &'a self,
        id: TypeId,
        open: impl Fn(&'a OnceBox<Node>) -> Option<&'a Node>,
    ) -> Option<&'a Arc<Member>> {
        let mut node = open(&self.0)?;
        let mut path = FixedState::default().hash_one(id);
        while node.id != id {
            node = open(&node.children[path as usize % (1 << BITS)].0)?;
            path = path.rotate_right(BITS);
        }
        Some(&node.member)
    }

    #[inline]
    pub(super) fn get(&self, id: TypeId) -> Option<&Arc<Member>> {
        self.walk(id, OnceBox::get)
    }

    /// Adds the member, unless the type has one.
    pub(super) fn add(&self, id: TypeId, member: &Arc<Member>) {
        let children = || array::from_fn(|_| Self::new());
        let new = || Node { id, member: Arc::clone(member), children: children() };
        // The new node fills the first empty place on the type's path, and the walk ends there.
        self.walk(id, |place| Some(place.get_or_init(new)));
    }
}
