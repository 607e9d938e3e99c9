//! The example `job_graph`, with mimalloc in place of the system allocator.

#[path = "../examples/job_graph/graph.rs"]
mod graph;
#[path = "../examples/job_graph/memory.rs"]
mod memory;
#[path = "../examples/job_graph/timing.rs"]
mod timing;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    // `cargo test --all-targets` runs this too, unoptimized and without `--bench`.
    if std::env::args().any(|argument| argument == "--bench") {
        print!("{}", timing::table("mimalloc"));
    }
}
