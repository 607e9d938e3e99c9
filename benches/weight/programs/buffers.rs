struct Object<const N: usize>([u32; N]);

#[inline(never)]
fn work<const N: usize>() {
    let pool = magpool::BufferPool::builder().max_bytes(1 << 20).build();
    std::hint::black_box(&pool).take(100).push(Object([0; N]));
    println!("{:?}", pool.try_take(10).map(|buffer| buffer.capacity()));
}
