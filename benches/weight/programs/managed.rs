use std::task::{Context, Poll, Waker};

struct Object<const N: usize>(Vec<u8>, [u32; N]);

struct Server<const N: usize>;

impl<const N: usize> magpool::Manager for Server<N> {
    type Object = Object<N>;
    type Error = std::io::Error;

    async fn create(&self) -> std::io::Result<Object<N>> {
        Ok(Object(Vec::new(), [0; N]))
    }

    async fn check(&self, object: &mut Object<N>) -> bool {
        object.0.is_empty()
    }
}

#[inline(never)]
fn work<const N: usize>() {
    let pool = magpool::ManagedPool::builder(Server::<N>).build();
    let take = std::pin::pin!(std::hint::black_box(&pool).take());
    if let Poll::Ready(Ok(object)) = take.poll(&mut Context::from_waker(Waker::noop())) {
        println!("{}", object.0.len());
    }
}
