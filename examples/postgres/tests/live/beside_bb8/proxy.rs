//! A network between a pool and the server, which loses what a test tells it to.

use crate::server::folder;
use std::future::pending;
use std::io;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::watch;
use tokio_postgres::Config;

#[derive(Clone, Copy, Default)]
struct Network {
    /// Connections are numbered from 0.
    accepted: usize,
    /// Nothing more gets through on those below this number, as when a firewall has forgotten them.
    silent_below: usize,
    /// Open connections hold their bytes until this ends, as TCP does. One that begins meanwhile is never answered.
    is_dark: bool,
}

/// It listens on loopback until its runtime ends.
pub struct Proxy {
    port: u16,
    network: watch::Sender<Network>,
}

impl Proxy {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, network) = (listener.local_addr().unwrap().port(), watch::Sender::default());
        tokio::spawn(accept(listener, network.clone()));
        Self { port, network }
    }

    pub fn config(&self, name: &str) -> Config {
        let port = self.port;
        format!("host=127.0.0.1 port={port} user=postgres application_name={name}").parse().unwrap()
    }

    pub fn accepted(&self) -> usize {
        self.network.borrow().accepted
    }

    /// Silences the first so many connections, whether they have begun yet or not.
    pub fn silence(&self, count: usize) {
        self.network.send_modify(|network| network.silent_below = count);
    }

    pub fn set_dark(&self, is_dark: bool) {
        self.network.send_modify(|network| network.is_dark = is_dark);
    }
}

async fn accept(listener: TcpListener, network: watch::Sender<Network>) {
    loop {
        let (client, _) = listener.accept().await.unwrap();
        let before = *network.borrow();
        network.send_modify(|network| network.accepted += 1);
        tokio::spawn(carry(client, before, network.subscribe()));
    }
}

async fn carry(
    mut client: TcpStream,
    at_start: Network,
    network: watch::Receiver<Network>,
) -> io::Result<()> {
    if at_start.is_dark {
        pending::<()>().await;
    }
    client.set_nodelay(true)?;
    let mut server = UnixStream::connect(format!("{}/.s.PGSQL.5432", folder())).await?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::select! {
        ended = pump(from_client, to_server, at_start.accepted, network.clone()) => ended,
        ended = pump(from_server, to_client, at_start.accepted, network) => ended,
    }
}

/// Carries one direction of a connection, until its sender closes it.
async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    number: usize,
    mut network: watch::Receiver<Network>,
) -> io::Result<()> {
    let mut bytes = [0; 4096];
    loop {
        let count = from.read(&mut bytes).await?;
        let is_open = |network: &Network| !network.is_dark && number >= network.silent_below;
        network.wait_for(is_open).await.map_err(io::Error::other)?;
        if count == 0 {
            return Ok(());
        }
        to.write_all(&bytes[..count]).await?;
    }
}
