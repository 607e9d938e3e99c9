//! What a user tells a managed pool about its objects.

use crate::upkeep::HAS_CLOCK;
use std::future;
use std::time::Instant;

/// Tells a [`ManagedPool`](crate::ManagedPool) how to open and check its connections.
///
/// Only `create` is required. Write it and `check` as `async fn`s. If your driver was written for
/// bb8 or deadpool, you need no manager of your own: turn on the feature of that name, and wrap the
/// driver in `Bb8` or `Deadpool`.
///
/// The futures run under no lock, inside the take that needs them. If a method panics, the pool
/// destroys its object, and the panic goes on to the caller. If the take ends first, the pool
/// finishes its future in the [background](crate::ManagedPool::run), where a panic fails no take.
/// So a take gets only an object that its own `create` has made, or its own `check` has passed.
///
/// A task can be cancelled before its reply has come, and the next holder must not read that reply.
/// So mark a connection during each exchange, and have `is_broken` look at the mark.
///
/// ```
/// use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
/// use tokio::net::TcpStream;
///
/// struct Connection {
///     stream: TcpStream,
///     is_mid_exchange: bool,
/// }
///
/// struct Echo(std::net::SocketAddr);
///
/// impl magpool::Manager for Echo {
///     type Object = Connection;
///     type Error = io::Error;
///
///     async fn create(&self) -> io::Result<Connection> {
///         Ok(Connection { stream: TcpStream::connect(self.0).await?, is_mid_exchange: false })
///     }
///
///     async fn check(&self, Connection { stream, .. }: &mut Connection) -> bool {
///         stream.write_u8(1).await.is_ok() && matches!(stream.read_u8().await, Ok(1))
///     }
///
///     fn is_broken(&self, connection: &Connection) -> bool {
///         connection.is_mid_exchange
///     }
/// }
/// ```
///
/// [The recipe](crate::guide::recipes#async-connections-with-no-driver) also has the exchange that sets the mark.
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

    /// Tests an object as it returns. If this says true, the pool destroys it. It runs in the
    /// guard's `Drop`, so it should not block. By default no object is broken.
    ///
    /// ```
    /// struct Connection {
    ///     /// Set it before you send, and clear it once you have read the reply.
    ///     is_mid_exchange: bool,
    /// }
    ///
    /// struct Server;
    ///
    /// impl magpool::Manager for Server {
    ///     type Object = Connection;
    ///     type Error = std::io::Error;
    ///
    ///     async fn create(&self) -> std::io::Result<Connection> {
    ///         Ok(Connection { is_mid_exchange: false })
    ///     }
    ///
    ///     /// If a task was cancelled before its reply came, the next holder would read that reply.
    ///     fn is_broken(&self, connection: &Connection) -> bool {
    ///         connection.is_mid_exchange
    ///     }
    /// }
    /// ```
    fn is_broken(&self, object: &Self::Object) -> bool {
        let _ = object;
        false
    }

    /// Like [`is_broken`](Self::is_broken), for a test that needs `&mut`, but here true *keeps* the
    /// object. By default it asks `is_broken`.
    fn on_return(&self, object: &mut Self::Object) -> bool {
        !self.is_broken(object)
    }

    /// Runs just before an object is destroyed or detached, for whatever reason.
    fn on_remove(&self, object: &mut Self::Object) {
        let _ = object;
    }

    /// What the pool calls for a check. No other crate can name `History`, and so none can replace it.
    #[doc(hidden)]
    fn check_with_history(
        &self,
        object: &mut Self::Object,
        _: &mut History,
    ) -> impl Future<Output = bool> + Send {
        self.check(object)
    }
}

/// What deadpool's drivers are told about an object. Only their adapter keeps it up to date.
#[derive(Debug)]
#[cfg_attr(not(feature = "deadpool"), allow(dead_code))]
pub struct History {
    pub(super) created: Option<Instant>,
    pub(super) checked: Option<Instant>,
    pub(super) checks: usize,
}

impl History {
    pub(super) fn new() -> Self {
        Self { created: HAS_CLOCK.then(Instant::now), checked: None, checks: 0 }
    }
}
