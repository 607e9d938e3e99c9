//! The traits that guards pass on to their objects.

/// Implements `AsRef` and `Debug` through `Deref`, and with `mut` also `AsMut`.
macro_rules! forward {
    (mut [$($generics:tt)*] $guard:ty $(where $($bounds:tt)*)?) => {
        forward!([$($generics)*] $guard $(where $($bounds)*)?);

        impl<$($generics)*, U: ?Sized> AsMut<U> for $guard where T: AsMut<U>, $($($bounds)*)? {
            #[inline]
            fn as_mut(&mut self) -> &mut U {
                (**self).as_mut()
            }
        }
    };
    ([$($generics:tt)*] $guard:ty $(where $($bounds:tt)*)?) => {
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
    };
}

pub(crate) use forward;
