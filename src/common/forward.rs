//! The traits that guards pass on to their objects.

/// Implements `AsRef`, `Debug` and `Display` through `Deref`. A `mut` guard also gets `AsMut`, and is unwind safe as a
/// `Box` is. A `ref` guard is unwind safe as an `Arc` is.
///
/// There is no `Clone`, comparison or `Hash`, since those would hide the object's own methods.
macro_rules! forward {
    (mut [$($generics:tt)*] $guard:ty $(where $($bounds:tt)*)?) => {
        forward!(@common UnwindSafe [$($generics)*] $guard $(where $($bounds)*)?);

        impl<$($generics)*, U: ?Sized> AsMut<U> for $guard where T: AsMut<U>, $($($bounds)*)? {
            #[inline]
            fn as_mut(&mut self) -> &mut U {
                (**self).as_mut()
            }
        }
    };
    (ref $($guard:tt)*) => {
        forward!(@common RefUnwindSafe $($guard)*);
    };
    (@common $unwind_safe_if:ident [$($generics:tt)*] $guard:ty $(where $($bounds:tt)*)?) => {
        impl<$($generics)*, U: ?Sized> AsRef<U> for $guard where T: AsRef<U>, $($($bounds)*)? {
            #[inline]
            fn as_ref(&self) -> &U {
                (**self).as_ref()
            }
        }

        impl<$($generics)*> std::fmt::Debug for $guard where T: std::fmt::Debug, $($($bounds)*)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                (**self).fmt(f)
            }
        }

        impl<$($generics)*> std::fmt::Display for $guard where T: std::fmt::Display, $($($bounds)*)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                (**self).fmt(f)
            }
        }

        impl<$($generics)*> std::panic::UnwindSafe for $guard
        where T: std::panic::$unwind_safe_if, $($($bounds)*)? {}

        impl<$($generics)*> std::panic::RefUnwindSafe for $guard
        where T: std::panic::RefUnwindSafe, $($($bounds)*)? {}
    };
}

pub(crate) use forward;
