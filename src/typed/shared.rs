//! A value that several holders read.

use super::value::Typed;
use crate::engine::core::Node;
use crate::engine::core::loan::SharedLoan;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

/// Like an `Arc<T>`, it is `Send` and `Sync` only if `T` is both.
pub(crate) struct Shared<T>(Typed<T, SharedLoan>, PhantomData<Arc<T>>);

impl<T> Shared<T> {
    #[inline(always)]
    pub(crate) fn new(node: Typed<T, Node>) -> Self {
        // SAFETY: it is the same node, and its holders stay on one thread unless `T` is `Sync`.
        Self(unsafe { Typed::new(SharedLoan::new(node.into_untyped())) }, PhantomData)
    }
}

impl<T> Clone for Shared<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        // SAFETY: as in `new`.
        Self(unsafe { Typed::new(self.0.untyped().clone()) }, PhantomData)
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}
