//! Managers for the drivers of other async pools.

#[cfg(any(feature = "bb8", feature = "deadpool"))]
use super::manager::Manager;

/// Lets a [`ManagedPool`](crate::ManagedPool) use any driver that was written for bb8. Needs the
/// feature `bb8`.
///
/// The driver's `is_valid` is the check, and its `has_broken` tests each return. Guards deref to
/// the driver's own connection. The [PostgreSQL recipe](crate::guide::recipes#postgresql) is a
/// whole program.
///
/// ```
/// use magpool::{Bb8, ManagedPool};
///
/// fn pool<D: bb8::ManageConnection>(driver: D) -> ManagedPool<Bb8<D>> {
///     ManagedPool::builder(Bb8(driver)).min_idle(2).build()
/// }
/// ```
#[cfg(feature = "bb8")]
#[derive(Clone, Debug)]
pub struct Bb8<D>(pub D);

#[cfg(feature = "bb8")]
impl<D: bb8::ManageConnection> Manager for Bb8<D> {
    type Object = D::Connection;
    type Error = D::Error;

    fn create(&self) -> impl Future<Output = Result<D::Connection, D::Error>> + Send {
        self.0.connect()
    }

    async fn check(&self, connection: &mut D::Connection) -> bool {
        self.0.is_valid(connection).await.is_ok()
    }

    fn on_return(&self, connection: &mut D::Connection) -> bool {
        !self.0.has_broken(connection)
    }
}

/// Lets a [`ManagedPool`](crate::ManagedPool) use any driver that was written for deadpool. Needs
/// the feature `deadpool`.
///
/// The driver's `recycle` is the check, and gets the same `Metrics` as in deadpool. Its `detach`
/// runs before an object is destroyed or detached. Guards deref to the driver's own type.
///
/// ```
/// use magpool::{Deadpool, ManagedPool};
///
/// fn pool<D: deadpool::managed::Manager + 'static>(driver: D) -> ManagedPool<Deadpool<D>> {
///     ManagedPool::builder(Deadpool(driver)).min_idle(2).build()
/// }
/// ```
#[cfg(feature = "deadpool")]
#[derive(Clone, Debug)]
pub struct Deadpool<D>(pub D);

#[cfg(feature = "deadpool")]
impl<D: deadpool::managed::Manager + 'static> Manager for Deadpool<D> {
    type Object = D::Type;
    type Error = D::Error;

    fn create(&self) -> impl Future<Output = Result<D::Type, D::Error>> + Send {
        self.0.create()
    }

    async fn check(&self, object: &mut D::Type) -> bool {
        self.0.recycle(object, &Default::default()).await.is_ok()
    }

    fn on_remove(&self, object: &mut D::Type) {
        self.0.detach(object);
    }

    // There, `Metrics` has no times.
    #[cfg(not(target_arch = "wasm32"))]
    async fn check_with_history(
        &self,
        object: &mut D::Type,
        history: &mut super::manager::History,
    ) -> bool {
        let metrics = deadpool::managed::Metrics {
            created: history.created.expect("this target has a clock"),
            recycled: history.checked,
            recycle_count: history.checks,
        };
        let is_sound = self.0.recycle(object, &metrics).await.is_ok();
        history.checked = Some(std::time::Instant::now());
        history.checks += 1;
        is_sound
    }
}
