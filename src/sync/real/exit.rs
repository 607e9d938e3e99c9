//! A call at the very end of a thread, after the destructors of Rust's thread-locals.

/// Sets or clears what this thread calls as it exits. It is a POSIX thread key's destructor, which runs
/// even if it is set from within another key's.
#[cfg(unix)]
pub(crate) fn call_at_exit(function: Option<fn()>) {
    use std::ffi::c_void;
    use std::sync::OnceLock;

    unsafe extern "C" fn call(function: *mut c_void) {
        // SAFETY: the system passes the key's value, which is a `fn()` unless it is null.
        unsafe { std::mem::transmute::<*mut c_void, fn()>(function)() }
    }

    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let create = || {
        let mut key = 0;
        // SAFETY: `key` is there to be written.
        (unsafe { libc::pthread_key_create(&raw mut key, Some(call)) } == 0).then_some(key)
    };
    if let Some(key) = *KEY.get_or_init(create) {
        let value = function.map_or(std::ptr::null(), |function| function as *const c_void);
        // SAFETY: the key is never deleted.
        unsafe { libc::pthread_setspecific(key, value) };
    }
}

/// Other systems have no such keys.
#[cfg(not(unix))]
pub(crate) fn call_at_exit(_: Option<fn()>) {}
