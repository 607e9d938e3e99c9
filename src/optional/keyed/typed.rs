//! A core that knows the types of its keys and values.

use super::core::{Caps, Core, Key, Name, Object, Permit};
use super::guard::{Bounds, KeyedPooled, KeyedVacantEntry};
use super::item::Item;
use super::take::{self, Look, Purpose};
use super::upkeep;
use crate::common::error::BuildError;
use crate::engine::object::Hooks;
use crate::sync::Arc;
use crate::typed::{HooksBuilder, Typed};
use crate::upkeep::Expiry;
use std::borrow::Borrow;
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr;
use std::time::Duration;

/// A builder's hooks. They see each key as a `K`.
pub(super) struct KeyedHooks<K, T> {
    hooks: HooksBuilder<T, Permit>,
    /// Keeps `K` from changing to another type after a hook has been made for it.
    invariance: PhantomData<fn(K) -> K>,
}

impl<K: Sync + 'static, T: Send + 'static> KeyedHooks<K, T> {
    pub(super) fn new(reset: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        Self { hooks: HooksBuilder::new(reset), invariance: PhantomData }
    }

    /// For the hooks that need no key.
    pub(super) fn of_values(&mut self) -> &mut HooksBuilder<T, Permit> {
        &mut self.hooks
    }

    pub(super) fn on_destroy(&mut self, hook: impl Fn(&K, T) + Send + Sync + 'static) {
        // SAFETY: a hook is given only its own pool's permits, and that is a `TypedCore<K, T>`.
        self.hooks.on_destroy(move |permit, value| hook(unsafe { permit.key().name() }, value));
    }
}

/// It derefs to the core, for all that needs no type. A method that is given a key, an object or a permit panics
/// if that is another pool's.
pub(super) struct TypedCore<K, T> {
    core: Arc<Core>,
    /// A pointer, so that the code which drops a key is that of the pool's builder, and not of a plugin that may
    /// be unloaded.
    erase_name: fn(K) -> Name,
    bounds: Bounds<K, T>,
}

impl<K: Send + Sync + 'static, T: Send + 'static> TypedCore<K, T> {
    pub(super) fn new(
        hooks: KeyedHooks<K, T>,
        caps: Caps,
        overtaking: Option<Duration>,
        expiry: Expiry,
    ) -> Result<Self, BuildError> {
        let core = build(hooks.hooks.build(), size_of::<K>(), caps, overtaking, expiry)?;
        Ok(Self { core, erase_name: Name::new, bounds: PhantomData })
    }
}

fn build(
    hooks: Hooks<Permit>,
    name_size: usize,
    caps: Caps,
    overtaking: Option<Duration>,
    expiry: Expiry,
) -> Result<Arc<Core>, BuildError> {
    BuildError::check_cap("max_size", Some(caps.size))?;
    BuildError::check_cap("max_size_per_key", Some(caps.size_per_key))?;
    expiry.check()?;
    let core = Arc::new(Core::new(hooks, name_size, caps, overtaking, expiry));
    if expiry.timeout().is_some() {
        upkeep::start(&core);
    }
    Ok(core)
}

impl<K: Hash + Eq, T> TypedCore<K, T> {
    #[inline(always)]
    fn assert_owns(&self, key: &Key) {
        assert!(ptr::eq::<Core>(&**key.core(), &*self.core), "the key is another pool's");
    }

    #[inline(always)]
    pub(super) fn name_of<'a>(&self, key: &'a Key) -> &'a K {
        self.assert_owns(key);
        // SAFETY: only `look` adds keys, and those are `K`s. `new` requires them to be `Sync`.
        unsafe { key.name() }
    }

    /// A test for the key with this name.
    #[inline(always)]
    pub(super) fn is_named<Q: Eq + ?Sized>(&self, name: &Q) -> impl Fn(&Key) -> bool
    where
        K: Borrow<Q>,
    {
        move |key| self.name_of(key).borrow() == name
    }

    /// Looks in the key's shard. If the key is new, `to_owned` may give its name, and otherwise this gives `None`.
    #[inline]
    pub(super) fn look<Q: Hash + Eq + ?Sized>(
        &self,
        name: &Q,
        purpose: Purpose,
        to_owned: impl FnOnce(&Q) -> Option<K>,
    ) -> Option<Look>
    where
        K: Borrow<Q>,
    {
        let store = &self.core.store;
        let new_key = || Some(((self.erase_name)(to_owned(name)?), store.quick_hash(name)));
        // SAFETY: the new key's name is a `K`.
        unsafe {
            take::look(&self.core, purpose, store.strong_hash(name), self.is_named(name), new_key)
        }
    }

    #[inline(always)]
    pub(super) fn guard(&self, object: Object) -> KeyedPooled<K, T> {
        self.assert_owns(object.key());
        // SAFETY: the object is this pool's.
        unsafe { KeyedPooled::new(object) }
    }

    #[inline]
    pub(super) fn vacant(&self, permit: Permit) -> KeyedVacantEntry<K, T> {
        self.assert_owns(permit.key());
        // SAFETY: the permit is this pool's.
        unsafe { KeyedVacantEntry::new(permit) }
    }

    /// See [`Typed::disown`].
    pub(super) fn disown(&self, object: Object) -> T {
        self.assert_owns(object.key());
        // SAFETY: the object is this pool's.
        unsafe { Typed::<T, _>::new(object) }.disown()
    }

    /// Destroys the idle objects that fail the test, and says how many.
    pub(super) fn retain(&self, mut keep: impl FnMut(&K, &T) -> bool) -> usize {
        upkeep::retain(&self.core, &mut |object| {
            let name = self.name_of(object.key());
            // SAFETY: `name_of` has checked that the object is this pool's. It is out of its shard during the test.
            keep(name, &*unsafe { Typed::new(object) })
        })
    }
}

impl<K, T> Deref for TypedCore<K, T> {
    type Target = Arc<Core>;

    #[inline(always)]
    fn deref(&self) -> &Arc<Core> {
        &self.core
    }
}
