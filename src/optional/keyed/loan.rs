//! The warm return. A *loan* is a guard without its types.

use super::core::{self, Object};
use super::item::Item;
use crate::engine::object::cell::Address;
use crate::sync::Arc;
use crate::typed::{Reader, Writer};
use std::mem::ManuallyDrop;

/// An object in use, which returns when this drops.
pub(super) struct Loan(ManuallyDrop<Object>);

impl Loan {
    #[inline(always)]
    pub(super) fn new(object: Object) -> Self {
        Self(ManuallyDrop::new(object))
    }

    #[inline(always)]
    pub(super) fn object(&self) -> &Object {
        &self.0
    }

    #[inline(always)]
    pub(super) fn into_object(self) -> Object {
        // SAFETY: the loan is never dropped, so the field is not used again.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }
}

impl Drop for Loan {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let Some(object) = unsafe { ManuallyDrop::take(&mut self.0) }.check_in() else { return };
        // SAFETY: the object keeps its core alive. No other thread can reach the object, and so end that, until the
        // latch that `push` gives is released. By then no call has this reference. A counted one would be a write
        // that all threads share.
        let core = unsafe { &*Arc::as_ptr(object.key().core()) };
        match core.store.push(object, |object| object.permit().refusal().is_none()) {
            Ok(latch) => drop(latch),
            Err(object) => core::shelve_or_destroy(object),
        }
    }
}

// SAFETY: a loan owns its node.
unsafe impl Reader for Loan {
    #[inline(always)]
    fn address(&self) -> Address {
        self.0.address()
    }
}

// SAFETY: as above.
unsafe impl Writer for Loan {}
