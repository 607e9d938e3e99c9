//! A value that has forgotten its type.

use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};

/// It is like a `Box<dyn Any>` whose user knows the type, and so does not pay to ask for it. A value that fits in
/// so many words lies in place, and any other is boxed.
pub(crate) struct Erased<const WORDS: usize = 1> {
    /// Holds a `V` if that fits, and otherwise a `Box<V>`. The cell is for a `V` that has cells of its own.
    room: UnsafeCell<MaybeUninit<[usize; WORDS]>>,
    drop: unsafe fn(*mut ()),
}

// SAFETY: only `get` reaches the value through `&self`, and its caller answers for sharing it. It is `Send` because
// `new` requires that of the value.
unsafe impl<const WORDS: usize> Sync for Erased<WORDS> {}

impl<const WORDS: usize> Erased<WORDS> {
    const fn fits<V>() -> bool {
        size_of::<V>() <= size_of::<[usize; WORDS]>() && align_of::<V>() <= align_of::<usize>()
    }

    #[inline]
    pub(crate) fn new<V: Send + 'static>(value: V) -> Self {
        const { assert!(Self::fits::<Box<V>>()) };
        // SAFETY: what it is given fits.
        unsafe {
            if Self::fits::<V>() { Self::holding(value) } else { Self::holding(Box::new(value)) }
        }
    }

    /// # Safety
    ///
    /// An `H` fits.
    #[inline]
    unsafe fn holding<H>(held: H) -> Self {
        let mut room = MaybeUninit::<[usize; WORDS]>::uninit();
        // SAFETY: as the caller promises.
        unsafe { room.as_mut_ptr().cast::<H>().write(held) };
        // SAFETY: only `Drop` calls it, and with this room.
        let drop = |room: *mut ()| unsafe { room.cast::<H>().drop_in_place() };
        Self { room: UnsafeCell::new(room), drop }
    }

    /// # Safety
    ///
    /// It holds a `V`. If other threads can be reading that, `V` is `Sync`.
    #[inline(always)]
    pub(crate) unsafe fn get<V>(&self) -> &V {
        let room = self.room.get();
        // SAFETY: as the caller promises, and `new` made the same choice.
        unsafe { if Self::fits::<V>() { &*room.cast::<V>() } else { &*room.cast::<Box<V>>() } }
    }

    /// # Safety
    ///
    /// It holds a `V`.
    #[inline(always)]
    pub(crate) unsafe fn get_mut<V>(&mut self) -> &mut V {
        let room = self.room.get();
        // SAFETY: as in `get`.
        unsafe {
            if Self::fits::<V>() { &mut *room.cast::<V>() } else { &mut *room.cast::<Box<V>>() }
        }
    }

    /// # Safety
    ///
    /// It holds a `V`.
    pub(crate) unsafe fn into_inner<V>(self) -> V {
        let this = ManuallyDrop::new(self);
        let room = this.room.get();
        // SAFETY: as in `get`. It is never dropped, so the value moves out of it.
        unsafe {
            if Self::fits::<V>() { room.cast::<V>().read() } else { *room.cast::<Box<V>>().read() }
        }
    }
}

impl<const WORDS: usize> Drop for Erased<WORDS> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `holding` made the two fields together, and the value is not used again.
        unsafe { (self.drop)(self.room.get().cast()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;

    #[test]
    fn a_value_of_any_layout_is_reached_and_is_dropped_once() {
        #[repr(align(256))]
        struct Aligned;

        fn check<P: Send + 'static>(padding: fn() -> P) {
            let alive = Arc::new(());
            let new = || Erased::<2>::new((Arc::clone(&alive), padding()));
            let [mut dropped, moved_out] = [new(), new()];
            // SAFETY: both hold that type, and no other thread has them.
            let (shared, unique, value) = unsafe {
                let shared = std::ptr::from_ref(dropped.get::<(Arc<()>, P)>());
                (shared, dropped.get_mut::<(Arc<()>, P)>(), moved_out.into_inner::<(Arc<()>, P)>())
            };
            assert!(shared.is_aligned() && std::ptr::eq(shared, unique));
            assert!(Arc::ptr_eq(&unique.0, &alive) && Arc::ptr_eq(&value.0, &alive));
            assert_eq!(Arc::strong_count(&alive), 3);
            drop((dropped, value));
            assert_eq!(Arc::strong_count(&alive), 1);
        }
        check(|| ());
        check(|| 1_usize);
        check(|| [1_usize; 2]);
        check(|| Aligned);
    }
}
