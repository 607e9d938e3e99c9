//! Every workload under criterion, for tracking one change against a saved baseline.
//!
//! `cargo bench -p magpool-benches --bench criterion -- "take and return"`

#[path = "../examples/bullets/rules.rs"]
mod rules;
#[allow(dead_code, reason = "groups and roles matter only to `compare`")]
mod workloads;

use criterion::{Criterion, SamplingMode};
use std::time::Duration;

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_millis(600))
        .configure_from_args();
    for workload in workloads::all() {
        let mut group = criterion.benchmark_group(&workload.name);
        group.sampling_mode(SamplingMode::Flat);
        for entrant in &workload.entrants {
            group.bench_function(entrant.name, |bencher| bencher.iter_custom(&entrant.run));
        }
    }
    criterion.final_summary();
}
