struct Object<const N: usize>(Vec<u8>, [u32; N]);

#[inline(never)]
fn work<const N: usize>() {
    let make = || Object(Vec::new(), [0; N]);
    let pool = magpool::Pool::builder(make, |object| object.0.clear()).max_idle(64).build();
    std::hint::black_box(&pool).take().0.push(1);
    println!("{}", pool.take_owned().0.len());
}
