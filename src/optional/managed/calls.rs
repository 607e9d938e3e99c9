//! Each call that the pool makes to a manager, wrapped so that the rest of the pool need not know its type.

use super::any_object::AnyObject;
use super::check::{Node, Reused, Slot};
use super::connect::{Create, Made};
use super::manager::Manager;
use super::supplier::{AnyError, Error, OnError};
use crate::common::error::TakeError;
use crate::raw::core::Permit;
use crate::sync::Relaxed;
use crate::typed::HooksBuilder;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};

/// What an `AnyObject` of this manager holds.
// Aligned, so that two threads' objects never share a cache line.
#[repr(align(64))]
pub(super) struct Connection<M: Manager> {
    pub(super) object: M::Object,
    /// A reference for each object, so that neither a check nor a return has to count one.
    manager: Arc<M>,
}

impl<M: Manager> Connection<M> {
    fn on_return(&mut self) -> bool {
        self.manager.on_return(&mut self.object)
    }

    pub(super) fn on_remove(&mut self) {
        self.manager.on_remove(&mut self.object);
    }
}

pub(super) fn hooks<M: Manager>() -> HooksBuilder<Slot, Permit> {
    let mut hooks = HooksBuilder::with_test_for_reset(|slot: &mut Slot| {
        slot.on_return(|object| object.get_mut::<Connection<M>>().on_return())
    });
    hooks.on_destroy(|_, mut slot| slot.object.get_mut::<Connection<M>>().on_remove());
    hooks
}

/// The manager is called at the first poll of each future.
pub(super) fn create<M: Manager>(manager: Arc<M>) -> Create {
    Box::new(move || {
        let manager = Arc::clone(&manager);
        Box::pin(async move {
            let object = manager.create().await.map_err(erase_error)?;
            let object = AnyObject::new(Connection { object, manager });
            Ok(Made { object, check_future: Reused::boxed(run_check::<M>) })
        })
    })
}

/// Gives the object back, and says whether it is sound.
async fn run_check<M: Manager>(mut node: Node) -> (Node, bool) {
    let Slot { object, history, must_end, .. } = &mut *node;
    let Connection::<M> { object, manager } = object.get_mut();
    let is_sound = {
        let mut call = pin!(manager.check_with_history(object, history));
        let unless_ended = |context: &mut Context<'_>| {
            if must_end.load(Relaxed) { Poll::Ready(false) } else { call.as_mut().poll(context) }
        };
        poll_fn(unless_ended).await
    };
    (node, is_sound)
}

pub(super) fn on_error<E: Send + 'static>(
    hook: impl Fn(&TakeError<E>) + Send + Sync + 'static,
) -> OnError {
    Box::new(move |error| {
        let error = typed_error(error);
        hook(&error);
        error.map_create(erase_error)
    })
}

fn erase_error(error: impl Send + 'static) -> AnyError {
    Box::new(error)
}

/// `E` is the manager's error.
#[cold]
pub(super) fn typed_error<E: 'static>(error: Error) -> TakeError<E> {
    error.map_create(|error| *error.downcast().expect("the error is the manager's"))
}
