//! A tokio echo server on loopback, whose read buffers come from a capped pool.
//!
//! `cargo run --example echo_server -- [PORT]`, and then `nc 127.0.0.1 PORT`.

use magpool::Pool;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

const BUFFERS: usize = 4;
const BUFFER_BYTES: usize = 4096;
/// A client that stops reading would otherwise keep a buffer for ever.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

type Buffers = Arc<Pool<Vec<u8>>>;

fn buffer_pool() -> Buffers {
    Arc::new(
        Pool::builder(|| Vec::with_capacity(BUFFER_BYTES), Vec::clear).max_size(BUFFERS).build(),
    )
}

/// Takes a buffer only once there is something to read, so that a quiet client holds none.
async fn echo(mut client: TcpStream, buffers: Buffers) -> io::Result<()> {
    loop {
        client.readable().await?;
        let mut buffer = buffers.take_async().await.map_err(io::Error::other)?;
        match client.try_read_buf(&mut *buffer) {
            Ok(0) => return Ok(()),
            Ok(_) => tokio::time::timeout(WRITE_TIMEOUT, client.write_all(&buffer)).await??,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
}

async fn serve(listener: TcpListener, buffers: Buffers) -> io::Result<()> {
    loop {
        let (client, address) = listener.accept().await?;
        let buffers = Arc::clone(&buffers);
        tokio::spawn(async move {
            if let Err(error) = echo(client, buffers).await {
                eprintln!("{address}: {error}");
            }
        });
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let port = std::env::args().nth(1).unwrap_or_else(|| "0".to_owned());
    let port: u16 = port.parse().map_err(|error| format!("bad port {port}: {error}"))?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    println!("echoing on {} with {BUFFERS} buffers", listener.local_addr()?);
    Ok(serve(listener, buffer_pool()).await?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::SocketAddr;
    use tokio::io::AsyncReadExt;

    const CLIENTS: usize = 100;

    /// One client in four hangs up without reading its reply.
    async fn client(address: SocketAddr, number: usize) -> io::Result<()> {
        let mut rng = fastrand::Rng::with_seed(number as u64);
        let message: Vec<_> = (0..rng.usize(1..10 * BUFFER_BYTES)).map(|_| rng.u8(..)).collect();
        let (mut from_server, mut to_server) = TcpStream::connect(address).await?.into_split();
        if number.is_multiple_of(4) {
            return to_server.write_all(&message[..message.len().min(BUFFER_BYTES)]).await;
        }
        let send = async {
            to_server.write_all(&message).await?;
            to_server.shutdown().await
        };
        let mut reply = Vec::new();
        tokio::try_join!(send, from_server.read_to_end(&mut reply))?;
        assert!(reply == message, "client {number} got a wrong reply");
        Ok(())
    }

    async fn until(condition: impl Fn() -> bool) {
        while !condition() {
            tokio::task::yield_now().await;
        }
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
    async fn many_clients_share_a_few_buffers() -> Result<(), Box<dyn Error>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, buffers) = (listener.local_addr()?, buffer_pool());
        let server = tokio::spawn(serve(listener, Arc::clone(&buffers)));

        let run = async {
            // With every buffer held here at first, each client has to queue.
            let held: Vec<_> = (0..BUFFERS).map(|_| buffers.take_owned()).collect();
            let clients: Vec<_> = (0..CLIENTS).map(|n| tokio::spawn(client(address, n))).collect();
            until(|| buffers.stats().waiting == CLIENTS).await;
            drop(held);
            for client in clients {
                client.await??;
            }
            server.abort();
            until(|| Arc::strong_count(&buffers) == 1).await;
            io::Result::Ok(())
        };
        tokio::time::timeout(Duration::from_secs(120), run).await??;

        let stats = buffers.stats();
        assert_eq!((stats.created, stats.idle, stats.in_use), (BUFFERS as u64, BUFFERS, 0));
        Ok(())
    }
}
