//! A call at the very end of a thread, after the destructors of Rust's thread-locals.

/// Sets or clears what this thread calls as it exits. It is a POSIX thread key's destructor, which runs
/// even if it is set from within another key's.
#[cfg(unix)]
pub(crate) fn call_at_exit(function: Option<fn()>) {
    use std::ffi::c_void;

    unsafe extern "C" fn call(function: *mut c_void) {
        // SAFETY: the system passes the key's value, which is a `fn()` unless it is null.
        unsafe { std::mem::transmute::<*mut c_void, fn()>(function)() }
    }

    struct Key(libc::pthread_key_t);

    impl Drop for Key {
        fn drop(&mut self) {
            // SAFETY: only a key that has lost the race to be the static is dropped, and no one has used it.
            unsafe { libc::pthread_key_delete(self.0) };
        }
    }

    fn create() -> Option<Key> {
        let mut key = 0;
        // SAFETY: `key` is there to be written.
        let status = unsafe { libc::pthread_key_create(&raw mut key, Some(call)) };
        if status == 0 { Some(Key(key)) } else { None }
    }

    super::global! { fn key() -> Option<Key> = create(); }
    if let Some(key) = key() {
        let value = function.map_or(std::ptr::null(), |function| function as *const c_void);
        // SAFETY: this key is never deleted.
        unsafe { libc::pthread_setspecific(key.0, value) };
    }
}

/// Other systems have no such keys.
#[cfg(not(unix))]
pub(crate) fn call_at_exit(_: Option<fn()>) {}
