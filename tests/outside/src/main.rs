//! Uses every kind of pool, with `panic = "abort"`.

mod plain;
#[cfg(not(target_family = "wasm"))]
mod timed;

fn main() {
    const { assert!(cfg!(panic = "abort")) };
    plain::run();
    #[cfg(not(target_family = "wasm"))]
    timed::run();
}
