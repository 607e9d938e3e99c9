//! All that a pool needs to know about PostgreSQL.

use tokio::task::JoinSet;
use tokio_postgres::{Client, Config, Error, NoTls};

pub struct Postgres(pub Config);

pub struct Connection {
    pub client: Client,
    /// Dropping it aborts the socket's task, which would otherwise outlive a query that hangs.
    _task: JoinSet<Result<(), Error>>,
}

impl magpool::Manager for Postgres {
    type Object = Connection;
    type Error = Error;

    async fn create(&self) -> Result<Connection, Error> {
        let (client, socket) = self.0.connect(NoTls).await?;
        Ok(Connection { client, _task: JoinSet::from_iter([socket]) })
    }

    async fn check(&self, connection: &mut Connection) -> bool {
        connection.client.check_connection().await.is_ok()
    }

    fn is_broken(&self, connection: &Connection) -> bool {
        connection.client.is_closed()
    }
}
