//! With `--cfg loom` but not the `loom` feature, magpool is an ordinary build: it works outside a
//! model, where loom's types would panic.
//!
//! `cargo run --no-default-features --example one_switch`

fn main() {
    let pool = magpool::Pool::<String>::default();
    std::thread::scope(|scope| scope.spawn(|| pool.take().push('x')).join()).unwrap();
    assert_eq!(pool.take_idle().as_deref(), Some(&String::new()));
}
