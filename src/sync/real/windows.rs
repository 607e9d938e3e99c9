//! The heavy fence on Windows: `FlushProcessWriteBuffers`.

use std::ffi::{CStr, c_char, c_void};
use std::sync::LazyLock;

pub(super) const POSSIBLE: bool = true;

#[link(name = "kernel32")]
unsafe extern "system" {
    safe fn FlushProcessWriteBuffers();
    fn GetModuleHandleA(name: *const c_char) -> *mut c_void;
    fn GetProcAddress(module: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// Before Wine 10.2 the call does nothing there, and a fence that does nothing lends objects twice.
pub(super) fn register() -> bool {
    static IS_WINE: LazyLock<bool> = LazyLock::new(|| WINE_EXPORTS.into_iter().any(ntdll_exports));
    !*IS_WINE
}

/// wine-staging can hide the first, but not the second.
const WINE_EXPORTS: [&CStr; 2] = [c"wine_get_version", c"wine_server_call"];

fn ntdll_exports(name: &CStr) -> bool {
    // SAFETY: both names end in a zero, and every process has ntdll loaded for life.
    unsafe {
        let ntdll = GetModuleHandleA(c"ntdll.dll".as_ptr());
        !GetProcAddress(ntdll, name.as_ptr()).is_null()
    }
}

/// There is no `membarrier(2)` to avoid.
pub(super) fn avoid() -> bool {
    true
}

pub(super) fn fence_all_threads() -> bool {
    FlushProcessWriteBuffers();
    true
}

#[cfg(test)]
mod tests {
    /// `.ci/platforms` sets the variable.
    #[test]
    fn only_wine_takes_the_portable_path() {
        let is_wine = std::env::var_os("WINEPREFIX").is_some();
        assert_eq!(super::register(), !is_wine);
        assert_eq!(super::WINE_EXPORTS.map(super::ntdll_exports), [is_wine; 2]);
        assert!(super::fence_all_threads());
    }
}
