//! The warm take and return. A *loan* is a guard without the type of its elements.

use super::any_vec::AnyVec;
use super::core::{Block, BlockClass, Core};
use super::take::{self, Take};
use crate::common::error::TakeError;
use crate::common::unwind::{Deferred, Payload};
use crate::engine::cache::Cache;
use crate::engine::wait::{self, Caller};
use std::future::poll_fn;
use std::ptr::NonNull;
use std::time::Duration;

/// A buffer in use, which was made for the core that lent it. Its holder ends it with `give_back`, `destroy` or
/// `detach`, or the pool goes on counting it.
pub(super) struct Loan {
    block: Box<Block>,
    /// The class that it was lent from, in the block's core. With it here, a return can find its magazine
    /// while the block is still being loaded.
    class: NonNull<BlockClass>,
}

// SAFETY: `class` stands for a reference to something that is `Sync`, which the block keeps alive.
unsafe impl Send for Loan {}
// SAFETY: as above.
unsafe impl Sync for Loan {}

impl Loan {
    /// The warm take. The element's size is the core's, given as a constant.
    #[inline(always)]
    pub(super) fn take_warm(core: &Core, len: usize, element_size: usize) -> Option<Self> {
        let class = core.classes().get(core.sizes().class_for(len, element_size)?)?;
        let (block, _) = class.cache.shortcut().pop()?;
        core.assert_owns(&block);
        Some(Self { block, class: class.into() })
    }

    /// Any other take. With no timeout, it does not wait at all.
    #[cold]
    #[inline(never)]
    pub(super) fn take(
        core: &Core,
        len: usize,
        timeout: Option<Duration>,
    ) -> Result<Self, TakeError> {
        let mut take = Take::new(core, len)?;
        let block = match timeout {
            Some(timeout) => wait::block_on(timeout, |caller| take.poll(caller))?,
            None => wait::try_now(|caller| take.poll(caller))?,
        };
        Ok(Self::new(core, block, len))
    }

    /// Like `take`, and waits for as long as it must.
    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(super) fn take_or_panic(core: &Core, len: usize) -> Self {
        match Self::take(core, len, Some(Duration::MAX)) {
            Ok(loan) => loan,
            Err(error) => panic!("take({len}) failed: {error}"),
        }
    }

    /// Like `take`, as a task.
    pub(super) async fn take_async(core: &Core, len: usize) -> Result<Self, TakeError> {
        let mut take = Take::new(core, len)?;
        let block = poll_fn(|context| take.poll(Caller::Task(context.waker()))).await?;
        Ok(Self::new(core, block, len))
    }

    /// For a block that was asked for with this length. One with an odd capacity gets that length's class.
    fn new(core: &Core, block: Box<Block>, len: usize) -> Self {
        core.assert_owns(&block);
        let (sizes, classes) = (core.sizes(), core.classes());
        let mut choices = [block.charged, len].into_iter();
        let class = choices.find_map(|len| classes.get(sizes.class_of(len)?));
        let class = class.expect("a take opens its class").into();
        Self { block, class }
    }

    #[inline(always)]
    pub(super) fn vec(&self) -> &AnyVec {
        self.block.vec()
    }

    /// # Safety
    ///
    /// As for [`AnyVec::typed_mut`].
    #[inline(always)]
    pub(super) unsafe fn vec_mut<T>(&mut self) -> &mut Vec<T> {
        // SAFETY: as the caller promises.
        unsafe { self.block.typed_mut() }
    }

    /// See [`take::grow`].
    pub(super) fn grow(&mut self, len: usize) -> Result<(), TakeError> {
        take::grow(&mut self.block, len)
    }

    /// See [`take::recount`].
    pub(super) fn recount(&mut self) {
        take::recount(&mut self.block);
    }

    /// The warm return of a buffer that is empty, and has this capacity.
    #[inline(always)]
    pub(super) fn give_back(self, capacity: usize) {
        let Self { mut block, class } = self;
        // SAFETY: the class is in the block's core, which the block keeps alive.
        let (class_capacity, cache) =
            unsafe { (class.as_ref().capacity, &raw const class.as_ref().cache) };
        if capacity == class_capacity && block.charged == class_capacity {
            // SAFETY: as above.
            let Err(refused) = (unsafe { Cache::push_last(cache, block) }) else { return };
            block = refused;
        }
        Self { block, class }.finish_return();
    }

    #[cold]
    #[inline(never)]
    fn finish_return(self) {
        let core = self.block.core().clone();
        // SAFETY: the class is in that core.
        let class = unsafe { self.class.as_ref() };
        let is_unchanged =
            self.vec().capacity() == class.capacity && self.block.charged == class.capacity;
        if is_unchanged { core.store(self.block, class) } else { core.store_changed(self.block) }
    }

    /// For a buffer whose element has panicked as it dropped. It passes the panic on.
    #[cold]
    #[inline(never)]
    pub(super) fn destroy(self, panic: Payload) {
        let core = self.block.core().clone();
        core.destroy(self.block);
        Deferred::of(Some(panic)).resume();
    }

    /// For a buffer whose `Vec` has been taken.
    pub(super) fn detach(self) {
        let core = self.block.core();
        core.change(|state| {
            state.ledger.remove(core.sizes().bytes(self.block.charged));
            state.ledger.counts.detached += 1;
        });
    }
}
