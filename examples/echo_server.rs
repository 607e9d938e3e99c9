//! A tokio server on loopback that echoes whole messages, under a budget in bytes.
//!
//! A message is its length as four big-endian bytes, and then that many bytes. A client that does not know
//! the length sends four bytes of 255, and ends the message by shutting down its side.
//!
//! ```sh
//! cargo run --example echo_server -- 7000
//! printf '\0\0\0\5hello' | nc -N 127.0.0.1 7000
//! printf '\377\377\377\377hello' | nc -N 127.0.0.1 7000
//! ```

use magpool::{Buffer, BufferPool, TakeError};
use std::error::Error;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

/// For the messages of all clients together. One that is larger ends its connection.
const MAX_BYTES: usize = 4 << 20;
const MAX_IDLE_BYTES: usize = 2 << 20;
/// A client that stalls in the middle of a message would otherwise keep its buffer for ever.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(30);
const UNKNOWN_LENGTH: u32 = u32::MAX;
/// What a message of unknown length starts with, and reads at a time.
const STEP: usize = 16 << 10;

fn buffer_pool() -> Arc<BufferPool> {
    Arc::new(BufferPool::builder().max_bytes(MAX_BYTES).max_idle_bytes(MAX_IDLE_BYTES).build())
}

/// A quiet client holds no buffer. Nor is one that waits for a buffer read from, so TCP holds it back.
async fn echo(mut client: TcpStream, buffers: Arc<BufferPool>) -> io::Result<()> {
    client.set_nodelay(true)?;
    while client.peek(&mut [0]).await? > 0 {
        let length = client.read_u32().await?;
        let room = if length == UNKNOWN_LENGTH { STEP } else { length as usize };
        let mut body = buffers.take_async(room).await.map_err(|error| refused(room, error))?;
        let reply = async {
            if length == UNKNOWN_LENGTH {
                read_to_end(&mut client, &mut body).await?;
            } else {
                body.resize(room, 0);
                client.read_exact(&mut body).await?;
            }
            client.write_u32(body.len() as u32).await?;
            client.write_all(&body).await
        };
        timeout(MESSAGE_TIMEOUT, reply).await??;
    }
    Ok(())
}

/// It fails rather than waits if the budget is used up: clients that each held part of it while they waited
/// for more could hold each other up for good.
async fn read_to_end(client: &mut TcpStream, body: &mut Buffer) -> io::Result<()> {
    while client.peek(&mut [0]).await? > 0 {
        let len = body.len();
        Buffer::grow(body, 1).map_err(|error| refused(len + 1, error))?;
        let end = body.capacity().min(len + STEP);
        body.resize(end, 0);
        let count = client.read(&mut body[len..]).await?;
        body.truncate(len + count);
    }
    Ok(())
}

fn refused(bytes: usize, error: TakeError) -> io::Error {
    io::Error::other(format!("no room for a message of {bytes} bytes: {error}"))
}

async fn serve(listener: TcpListener, buffers: Arc<BufferPool>) -> io::Result<()> {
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
    println!("echoing on {} with a budget of {MAX_BYTES} bytes", listener.local_addr()?);
    Ok(serve(listener, buffer_pool()).await?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::SocketAddr;

    const CLIENTS: usize = 100;

    async fn exchange(server: &mut TcpStream, length: usize, seed: usize) -> io::Result<()> {
        let mut message = vec![seed as u8; length];
        fastrand::Rng::with_seed(seed as u64).fill(&mut message[length - length.min(64)..]);
        server.write_u32(length as u32).await?;
        server.write_all(&message).await?;
        let mut reply = vec![0; server.read_u32().await? as usize];
        server.read_exact(&mut reply).await?;
        assert!(reply == message, "client {seed} got a wrong reply");
        Ok(())
    }

    /// One client in four hangs up in the middle of a message.
    async fn client(address: SocketAddr, number: usize) -> io::Result<()> {
        let mut server = TcpStream::connect(address).await?;
        if number.is_multiple_of(4) {
            return server.write_u32(MAX_BYTES as u32).await;
        }
        for length in [fastrand::Rng::with_seed(number as u64).usize(..=MAX_BYTES), 0, number] {
            exchange(&mut server, length, number).await?;
        }
        Ok(())
    }

    /// Gives the most bytes that the pool was seen to have meanwhile.
    async fn until(buffers: &BufferPool, condition: impl Fn() -> bool) -> usize {
        let mut peak = 0;
        while !condition() {
            peak = peak.max(buffers.total_bytes());
            tokio::task::yield_now().await;
        }
        peak
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
    async fn a_flood_of_large_messages_stays_in_the_budget() -> Result<(), Box<dyn Error>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, buffers) = (listener.local_addr()?, buffer_pool());
        let server = tokio::spawn(serve(listener, Arc::clone(&buffers)));

        let run = async {
            // With the whole budget held here at first, each client has to queue.
            let held = buffers.take(MAX_BYTES);
            let clients: Vec<_> = (0..CLIENTS).map(|n| tokio::spawn(client(address, n))).collect();
            until(&buffers, || buffers.stats().waiting == CLIENTS).await;
            drop(held);
            let peak = until(&buffers, || clients.iter().all(|client| client.is_finished())).await;
            assert!(peak <= MAX_BYTES, "{peak} bytes");
            for client in clients {
                client.await??;
            }
            server.abort();
            until(&buffers, || Arc::strong_count(&buffers) == 1).await;
            io::Result::Ok(())
        };
        timeout(Duration::from_secs(600), run).await??;
        assert!(buffers.stats().in_use == 0 && buffers.total_bytes() <= MAX_IDLE_BYTES);
        Ok(())
    }

    #[tokio::test]
    async fn a_message_of_unknown_length_grows_up_to_the_budget() -> io::Result<()> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, buffers) = (listener.local_addr()?, buffer_pool());
        tokio::spawn(serve(listener, Arc::clone(&buffers)));
        for length in [0, 5, STEP + 1, MAX_BYTES, MAX_BYTES + 1] {
            let mut message = vec![0; length];
            fastrand::Rng::with_seed(1).fill(&mut message);
            let mut server = TcpStream::connect(address).await?;
            server.write_u32(UNKNOWN_LENGTH).await?;
            let mut reply = Vec::new();
            let exchange = async {
                server.write_all(&message).await?;
                server.shutdown().await?;
                server.read_to_end(&mut reply).await
            };
            let is_echoed = exchange.await.is_ok() && reply.get(4..) == Some(&message);
            assert_eq!(is_echoed, length <= MAX_BYTES, "{length} bytes");
            assert!(until(&buffers, || buffers.stats().in_use == 0).await <= MAX_BYTES);
        }
        Ok(())
    }

    #[tokio::test]
    async fn a_length_above_the_budget_ends_only_its_connection() -> io::Result<()> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        tokio::spawn(serve(listener, buffer_pool()));
        for length in [MAX_BYTES as u32 + 1, u32::MAX - 1] {
            let mut server = TcpStream::connect(address).await?;
            server.write_u32(length).await?;
            assert_eq!(server.read(&mut [0]).await?, 0);
        }
        exchange(&mut TcpStream::connect(address).await?, MAX_BYTES, 1).await
    }
}
