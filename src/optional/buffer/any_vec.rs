//! A `Vec` that has forgotten the type of its elements, so that the pool is compiled once for all of them.

use std::mem::MaybeUninit;

/// Room for any `Vec`.
type Storage = MaybeUninit<Vec<u8>>;

pub(super) struct AnyVec {
    /// Holds a `Vec` of the type that `methods` is for.
    vec: Storage,
    methods: &'static Methods,
}

// SAFETY: `new` requires the elements to be `Send`. Through `&self`, only `typed` reaches them, and its caller
// answers for sharing them.
unsafe impl Sync for AnyVec {}

/// Each needs a `Storage` that holds a `Vec` of its own type.
struct Methods {
    capacity: unsafe fn(&Storage) -> usize,
    try_grow_to: unsafe fn(&mut Storage, usize) -> bool,
    drop: unsafe fn(&mut Storage),
}

impl AnyVec {
    /// An empty `Vec<T>`.
    pub(super) fn new<T: Send + 'static>() -> Self {
        const {
            assert!(size_of::<Vec<T>>() <= size_of::<Storage>());
            assert!(align_of::<Vec<T>>() <= align_of::<Storage>());
        }
        let methods = &const {
            Methods {
                // SAFETY: these are called only on the storage below.
                capacity: |vec| unsafe { &*vec.as_ptr().cast::<Vec<T>>() }.capacity(),
                try_grow_to: |vec, capacity| {
                    // SAFETY: as above.
                    let vec = unsafe { &mut *vec.as_mut_ptr().cast::<Vec<T>>() };
                    vec.try_reserve_exact(capacity - vec.len()).is_ok()
                },
                // SAFETY: as above, and only `Drop` calls this one.
                drop: |vec| unsafe { vec.as_mut_ptr().cast::<Vec<T>>().drop_in_place() },
            }
        };
        let mut vec = Storage::uninit();
        // SAFETY: it fits, as the assertions show.
        unsafe { vec.as_mut_ptr().cast::<Vec<T>>().write(Vec::new()) };
        Self { vec, methods }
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
        unsafe { &*self.vec.as_ptr().cast() }
    }

    /// # Safety
    ///
    /// It was made for `T`.
    #[inline(always)]
    pub(super) unsafe fn typed_mut<T>(&mut self) -> &mut Vec<T> {
        // SAFETY: as the caller promises.
        unsafe { &mut *self.vec.as_mut_ptr().cast() }
    }
}

impl Drop for AnyVec {
    fn drop(&mut self) {
        // SAFETY: `new` made the two fields together, and the `Vec` is not used again.
        unsafe { (self.methods.drop)(&mut self.vec) }
    }
}
