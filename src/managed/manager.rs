//! What a user tells a managed pool about its objects.

use std::future;

/// Makes and tests the objects of a [`ManagedPool`](crate::ManagedPool).
///
/// Write `create` and `check` as `async fn`s. They run inside the future that needs them, under no
/// lock, and are cancelled with it. If a method panics, its object is destroyed, its place under
/// `max_size` is freed, and the panic goes on to the caller.
///
/// ```
/// use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
/// use tokio::net::TcpStream;
///
/// struct Echo(std::net::SocketAddr);
///
/// impl magpool::Manager for Echo {
///     type Object = TcpStream;
///     type Error = io::Error;
///
///     async fn create(&self) -> io::Result<TcpStream> {
///         TcpStream::connect(self.0).await
///     }
///
///     async fn check(&self, stream: &mut TcpStream) -> bool {
///         stream.write_u8(1).await.is_ok() && matches!(stream.read_u8().await, Ok(1))
///     }
/// }
/// ```
pub trait Manager: Send + Sync + 'static {
    /// What the pool lends. Dropping one should close it.
    type Object: Send + 'static;
    /// Why one could not be made.
    type Error: Send + 'static;

    /// Makes an object, in a place that the pool has reserved under `max_size`.
    fn create(&self) -> impl Future<Output = Result<Self::Object, Self::Error>> + Send;

    /// Tests an idle object, and resets it if need be, before a take gets it. False destroys it.
    /// By default every object passes.
    fn check(&self, object: &mut Self::Object) -> impl Future<Output = bool> + Send {
        let _ = object;
        future::ready(true)
    }

    /// Tests an object at its return, in the guard's `Drop`, so it should not block. True destroys it.
    /// By default none is broken.
    fn is_broken(&self, object: &Self::Object) -> bool {
        let _ = object;
        false
    }
}
