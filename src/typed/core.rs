//! A core that knows the type of its objects.

use super::hooks::HooksBuilder;
use super::value::Typed;
use crate::engine::core::handles::Borrow;
use crate::engine::core::loan::Loan;
use crate::engine::core::{Core, Limits, Node, Permit, sweep};
use crate::engine::object::Origin;
use crate::engine::slots::{Denied, Exclusive, Id, Shared};
use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex};

/// It derefs to the engine's core, for all that needs no type. A method that is given a node or a permit panics
/// if that is another pool's.
pub(crate) struct TypedCore<T> {
    core: Core,
    /// Objects pass between threads, and are never shared. So it is `Send` and `Sync` if `T` is `Send`, and
    /// is invariant.
    bounds: PhantomData<Arc<Mutex<T>>>,
}

impl<T: Send + 'static> TypedCore<T> {
    /// See [`Core::new`].
    pub(crate) fn new(hooks: HooksBuilder<T, Permit>, limits: Limits, may_wait: bool) -> Self {
        Self { core: Core::new(hooks.build(), limits, may_wait), bounds: PhantomData }
    }
}

impl<T> TypedCore<T> {
    /// See [`Loan::take_warm`].
    #[inline(always)]
    pub(crate) fn take_warm(&self) -> Option<Typed<T, Loan<'_>>> {
        let loan = Loan::take_warm(&self.core)?;
        // SAFETY: a core's cache holds only its own nodes.
        Some(unsafe { Typed::new(loan) })
    }

    /// Has the object return when the result drops.
    #[inline(always)]
    pub(crate) fn lend(&self, node: Node) -> Typed<T, Loan<'_>> {
        // SAFETY: `Loan::new` checks that the node is this core's.
        unsafe { Typed::new(Loan::new(&self.core, node)) }
    }

    #[inline(always)]
    pub(crate) fn give_type(&self, node: Node) -> Typed<T, Node> {
        self.core.assert_owns(node.permit());
        // SAFETY: the node is this core's.
        unsafe { Typed::new(node) }
    }

    /// Spends the permit on the value. Runs no hook.
    #[inline(always)]
    pub(crate) fn create(&self, permit: Permit, value: T, origin: Origin) -> Node {
        self.core.assert_owns(&permit);
        // SAFETY: the permit is this core's.
        unsafe { Typed::create(permit, value, origin) }.into_untyped()
    }

    /// See [`sweep::retain`].
    pub(crate) fn retain(&self, mut keep: impl FnMut(&T) -> bool) -> usize {
        // SAFETY: the node is this core's, and is out of the cache during the test.
        sweep::retain(&self.core, &mut |node| keep(&*unsafe { Typed::new(node) }))
    }

    #[inline(always)]
    pub(crate) fn borrow_shared(&self, id: Id) -> Result<Typed<T, Borrow<'_, Shared>>, Denied>
    where
        T: Sync,
    {
        let borrow = Borrow::new(&self.core, id)?;
        // SAFETY: a core's table holds only its own nodes, and `T` is `Sync`.
        Ok(unsafe { Typed::new(borrow) })
    }

    #[inline(always)]
    pub(crate) fn borrow_exclusive(
        &self,
        id: Id,
    ) -> Result<Typed<T, Borrow<'_, Exclusive>>, Denied> {
        let borrow = Borrow::new(&self.core, id)?;
        // SAFETY: a core's table holds only its own nodes, and there is no other reader.
        Ok(unsafe { Typed::new(borrow) })
    }

    /// See [`Borrow::each`].
    #[inline(always)]
    pub(crate) fn borrow_each<'a>(
        &'a self,
        slots: Range<usize>,
        mut f: impl FnMut(Id, Option<Typed<T, Borrow<'a, Exclusive>>>),
    ) {
        // SAFETY: as in `borrow_exclusive`.
        let give_type = |borrow| unsafe { Typed::new(borrow) };
        Borrow::each(&self.core, slots, |id, borrow| f(id, borrow.map(give_type)));
    }
}

impl<T> Clone for TypedCore<T> {
    fn clone(&self) -> Self {
        Self { core: self.core.clone(), bounds: PhantomData }
    }
}

impl<T> Deref for TypedCore<T> {
    type Target = Core;

    #[inline(always)]
    fn deref(&self) -> &Core {
        &self.core
    }
}
