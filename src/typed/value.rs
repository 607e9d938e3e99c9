//! Reaching the value in a node.
//!
//! A function that holds a `T` by value needs a stack frame that large. So all such are kept out of
//! line, where a take that only reuses an object never enters them.

use crate::engine::core;
use crate::engine::core::handles::Borrow;
use crate::engine::core::loan::{Loan, OwnedLoan, SharedLoan};
use crate::engine::object::cell::{Address, header_offset};
use crate::engine::object::{Change, Node, Origin, Permit};
use crate::engine::slots::{Access, Exclusive};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

/// # Safety
///
/// It is the address of a node of a pool of `T`.
#[inline(always)]
pub(super) unsafe fn value_of<T>(node: Address) -> NonNull<T> {
    // SAFETY: the value is in the same cell, that far before the header.
    unsafe { node.sub(header_offset(size_of::<T>())) }.cast()
}

/// Something that keeps a node's value alive, and keeps writers away from it.
///
/// # Safety
///
/// It does so for as long as it exists, and always gives the same address.
pub(crate) unsafe trait Reader {
    fn address(&self) -> Address;
}

/// A [`Reader`] that keeps other readers away too.
///
/// # Safety
///
/// It does so for as long as it exists.
pub(crate) unsafe trait Writer: Reader {}

// SAFETY: a node owns its value.
unsafe impl<P: Permit> Reader for Node<P> {
    #[inline(always)]
    fn address(&self) -> Address {
        self.address()
    }
}

// SAFETY: the node owns its value, and cannot change or drop while it is borrowed.
unsafe impl<P: Permit> Reader for &Node<P> {
    #[inline(always)]
    fn address(&self) -> Address {
        Node::address(self)
    }
}

// SAFETY: a loan owns its node.
unsafe impl Reader for Loan<'_> {
    #[inline(always)]
    fn address(&self) -> Address {
        self.node().address()
    }
}

// SAFETY: as above.
unsafe impl Reader for OwnedLoan {
    #[inline(always)]
    fn address(&self) -> Address {
        self.node().address()
    }
}

// SAFETY: the node stays with its holders until the last has gone, and none of them is a `Writer`.
unsafe impl Reader for SharedLoan {
    #[inline(always)]
    fn address(&self) -> Address {
        self.address()
    }
}

// SAFETY: while a slot counts a borrow, it keeps the object and lends it to no other writer.
unsafe impl<A: Access> Reader for Borrow<'_, A> {
    #[inline(always)]
    fn address(&self) -> Address {
        self.address()
    }
}

// SAFETY: it owns the value.
unsafe impl<P: Permit> Writer for Node<P> {}
// SAFETY: as above.
unsafe impl Writer for Loan<'_> {}
// SAFETY: as above.
unsafe impl Writer for OwnedLoan {}
// SAFETY: a slot counts no other borrow beside it.
unsafe impl Writer for Borrow<'_, Exclusive> {}

/// A holder `H` of a node whose value is a `T`. It derefs to that.
///
/// Like a `Box<T>`, it is `Send` only if `T` is, and `Sync` only if `T` is. It is invariant in `T`, because the
/// value goes back to hooks that take `&mut T`.
pub(crate) struct Typed<T, H> {
    holder: H,
    bounds: PhantomData<Box<T>>,
    invariance: PhantomData<fn(T) -> T>,
}

impl<T, H> Typed<T, H> {
    /// # Safety
    ///
    /// The node is of a pool of `T`. If other threads may read its value meanwhile, `T` is `Sync`.
    #[inline(always)]
    pub(crate) unsafe fn new(holder: H) -> Self {
        Self { holder, bounds: PhantomData, invariance: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn untyped(&self) -> &H {
        &self.holder
    }

    #[inline(always)]
    pub(crate) fn into_untyped(self) -> H {
        self.holder
    }
}

impl<T, H: Reader> Deref for Typed<T, H> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the value is a `T`, and the holder keeps it alive and writers away.
        unsafe { value_of(self.holder.address()).as_ref() }
    }
}

impl<T, H: Writer> DerefMut for Typed<T, H> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and the holder keeps readers away too.
        unsafe { value_of(self.holder.address()).as_mut() }
    }
}

impl<T, P: Permit> Typed<T, Node<P>> {
    /// Puts the value into a new node. Runs no hook.
    ///
    /// # Safety
    ///
    /// The permit is of a pool of `T`.
    #[inline(always)]
    pub(crate) unsafe fn create(permit: P, value: T, origin: Origin) -> Self {
        // SAFETY: the value has the pool's type, and is written at once.
        unsafe {
            let node = Node::allocate(permit, origin);
            value_of(node.address()).write(value);
            Self::new(node)
        }
    }

    /// See [`Node::check_out`].
    pub(crate) fn check_out(self) -> Result<Self, P> {
        let node = self.holder.check_out()?;
        // SAFETY: it is the same node.
        Ok(unsafe { Self::new(node) })
    }

    /// Takes the object out of its pool for good. Runs no hook.
    pub(crate) fn detach(self) -> T {
        self.into_value(Change::Detached)
    }

    /// Undoes the `create` of an attached object.
    pub(crate) fn disown(self) -> T {
        self.into_value(Change::NeverAttached)
    }

    #[inline(never)]
    fn into_value(self, change: Change) -> T {
        // SAFETY: this owns the node, which does not use its value again.
        let (value, permit) =
            unsafe { (value_of(self.holder.address()).read(), self.holder.free(change)) };
        // It can run a waker. If that panics after the `return`, the value leaks.
        drop(permit);
        value
    }
}

// The conversions below keep the node, and so its type.

impl<T> Typed<T, core::Node> {
    /// Has the object return when the result drops.
    #[inline(always)]
    pub(crate) fn into_owned_loan(self) -> Typed<T, OwnedLoan> {
        // SAFETY: it is the same node.
        unsafe { Typed::new(OwnedLoan::new(self.holder)) }
    }
}

impl<T> Typed<T, Loan<'_>> {
    #[inline(always)]
    pub(crate) fn into_node(self) -> Typed<T, core::Node> {
        // SAFETY: it is the same node.
        unsafe { Typed::new(self.holder.into_node()) }
    }
}

impl<T> Typed<T, OwnedLoan> {
    #[inline(always)]
    pub(crate) fn into_node(self) -> Typed<T, core::Node> {
        // SAFETY: it is the same node.
        unsafe { Typed::new(self.holder.into_node()) }
    }
}

impl<'a, T> Typed<T, Borrow<'a, Exclusive>> {
    /// See [`Borrow::evict`].
    #[inline(always)]
    pub(crate) fn evict(self) -> (Typed<T, Loan<'a>>, bool) {
        let (loan, was_live) = self.holder.evict();
        // SAFETY: it is the same node.
        (unsafe { Typed::new(loan) }, was_live)
    }
}
