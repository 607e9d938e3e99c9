struct Object<const N: usize>(Vec<u8>, [u32; N]);

#[inline(never)]
fn work<const N: usize>() {
    let make = || Object(Vec::new(), [0; N]);
    let pool = magpool::KeyedPool::<String, Object<N>>::builder(|object| object.0.clear()).max_size(64).build();
    std::hint::black_box(&pool).take_with("key", make).unwrap().0.push(1);
    println!("{:?}", pool.take_idle("key").map(|object| object.0.len()));
}
