//! The example `job_graph`, with mimalloc in place of the system allocator. It rewrites its table in
//! `benches/results.md`.

#[path = "../examples/job_graph/graph.rs"]
mod graph;
#[path = "../examples/job_graph/memory.rs"]
mod memory;
#[path = "common/page.rs"]
mod page;
#[path = "../examples/job_graph/timing.rs"]
mod timing;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::io::Result<()> {
    // `cargo test --all-targets` runs this too, unoptimized and without `--bench`.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    page::fill("job_graph", &timing::table("mimalloc"))
}
