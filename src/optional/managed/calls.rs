//! Each call that the pool makes to a manager, wrapped so that the rest of the pool need not know its type.

use super::check::{Node, Reused, Slot};
use super::connect::{Create, Made};
use super::manager::Manager;
use super::supplier::{Error, OnError};
use crate::common::error::TakeError;
use crate::engine::core::Permit;
use crate::engine::erased::Erased;
use crate::sync::Relaxed;
use crate::typed::HooksBuilder;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};

/// What a slot's object is, in a pool of this manager.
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

/// For a pool whose objects are `Connection<M>`s, as `Factory::new` requires.
pub(super) fn hooks<M: Manager>() -> HooksBuilder<Slot, Permit> {
    // SAFETY: a hook is given only its own pool's objects.
    let on_return = |slot: &mut Slot| unsafe { slot.object_mut::<Connection<M>>() }.on_return();
    let mut hooks =
        HooksBuilder::with_test_for_reset(move |slot: &mut Slot| slot.on_return(on_return));
    // SAFETY: as above.
    hooks.on_destroy(|_, mut slot| unsafe { slot.object_mut::<Connection<M>>() }.on_remove());
    hooks
}

/// The manager is called at the first poll of each future.
pub(super) fn create<M: Manager>(manager: Arc<M>) -> Create {
    Box::new(move || {
        let manager = Arc::clone(&manager);
        Box::pin(async move {
            let object = manager.create().await.map_err(Erased::new)?;
            let object = Erased::new(Connection { object, manager });
            // SAFETY: `CheckFuture::begin` requires an object of this manager.
            let check_future = Reused::boxed(|node| unsafe { run_check::<M>(node) });
            Ok(Made { object, check_future })
        })
    })
}

/// Gives the object back, and says whether it is sound.
///
/// # Safety
///
/// The object is a `Connection<M>`.
async unsafe fn run_check<M: Manager>(mut node: Node) -> (Node, bool) {
    // SAFETY: as the caller promises.
    let (Connection::<M> { object, manager }, history, must_end) =
        unsafe { node.parts_for_check() };
    let is_sound = {
        let mut call = pin!(manager.check_with_history(object, history));
        let unless_ended = |context: &mut Context<'_>| {
            if must_end.load(Relaxed) { Poll::Ready(false) } else { call.as_mut().poll(context) }
        };
        poll_fn(unless_ended).await
    };
    (node, is_sound)
}

/// The user's `on_create_error`, for a manager whose error is `E`.
pub(super) struct ErrorHook<E, F>(pub(super) F, pub(super) PhantomData<fn(E)>);

impl<E: Send + 'static, F: Fn(&TakeError<E>) + Send + Sync> OnError for ErrorHook<E, F> {
    unsafe fn show(&self, error: Error) -> Error {
        // SAFETY: as the caller promises.
        let error = unsafe { typed_error(error) };
        self.0(&error);
        error.map_create(Erased::new)
    }
}

/// # Safety
///
/// The error is from a pool whose manager's error is `E`.
#[cold]
pub(super) unsafe fn typed_error<E>(error: Error) -> TakeError<E> {
    // SAFETY: as the caller promises.
    error.map_create(|error| unsafe { error.into_inner() })
}
