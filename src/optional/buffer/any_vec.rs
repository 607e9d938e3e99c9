//! A `Vec` that has forgotten the type of its elements, so that the pool is compiled once for all of them.

use crate::engine::erased::Erased;

/// A `Vec` is three words, and so lies in place.
type Storage = Erased<3>;

pub(super) struct AnyVec {
    /// Holds a `Vec` of the type that `methods` is for.
    vec: Storage,
    methods: &'static Methods,
}

/// Each needs a `Storage` that holds a `Vec` of its own type.
struct Methods {
    capacity: unsafe fn(&Storage) -> usize,
    try_grow_to: unsafe fn(&mut Storage, usize) -> bool,
}

impl AnyVec {
    /// An empty `Vec<T>`.
    pub(super) fn new<T: Send + 'static>() -> Self {
        let methods = &const {
            Methods {
                // SAFETY: these are called only on the storage below. This one reaches no element.
                capacity: |vec| unsafe { vec.get::<Vec<T>>() }.capacity(),
                try_grow_to: |vec, capacity| {
                    // SAFETY: as above.
                    let vec = unsafe { vec.get_mut::<Vec<T>>() };
                    vec.try_reserve_exact(capacity - vec.len()).is_ok()
                },
            }
        };
        Self { vec: Storage::new(Vec::<T>::new()), methods }
    }

    pub(super) fn capacity(&self) -> usize {
        // SAFETY: `new` made the two fields together.
        unsafe { (self.methods.capacity)(&self.vec) }
    }

    /// Gives it that capacity, which is at least its length. False if the allocator refuses.
    pub(super) fn try_grow_to(&mut self, capacity: usize) -> bool {
        // SAFETY: `new` made the two fields together.
        unsafe { (self.methods.try_grow_to)(&mut self.vec, capacity) }
    }

    /// # Safety
    ///
    /// It was made for `T`. If other threads can be reading it, `T` is `Sync`.
    #[inline(always)]
    pub(super) unsafe fn typed<T>(&self) -> &Vec<T> {
        // SAFETY: as the caller promises.
        unsafe { self.vec.get() }
    }

    /// # Safety
    ///
    /// It was made for `T`.
    #[inline(always)]
    pub(super) unsafe fn typed_mut<T>(&mut self) -> &mut Vec<T> {
        // SAFETY: as the caller promises.
        unsafe { self.vec.get_mut() }
    }
}
