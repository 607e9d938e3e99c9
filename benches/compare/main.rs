//! Runs every contender in every workload, in alternating rounds, and reports ratios.
//!
//! `cargo bench -p magpool-benches --bench compare` rewrites its tables in `benches/results.md`, and the ratios in
//! `docs/performance.md` and the README. With `--no-default-features` it rewrites only the portable path's figures.
//! With `-- WORD..` it runs the workloads whose names contain one of the words, and only prints.

mod convoy;
mod latency;
#[path = "../common/page.rs"]
mod page;
#[cfg(unix)]
mod paused;
#[path = "../../examples/bullets/rules.rs"]
mod rules;
mod summary;
mod tables;
#[path = "../workloads/mod.rs"]
mod workloads;

use std::time::Duration;
use workloads::{Entrant, Group, Role, Workload};

const ROUNDS: usize = 21;
const SAMPLE: Duration = Duration::from_millis(30);

/// A figure from each round.
struct Samples(Vec<f64>);

impl Samples {
    fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[((sorted.len() - 1) as f64 * share).round() as usize]
    }

    fn median(&self) -> f64 {
        self.quantile(0.5)
    }
}

struct Outcome {
    workload: Workload,
    /// Nanoseconds per operation, in the order of the entrants.
    times: Vec<Samples>,
}

impl Outcome {
    fn measure(workload: Workload) -> Self {
        let ops: Vec<_> = workload.entrants.iter().map(ops_per_sample).collect();
        let mut times: Vec<_> = ops.iter().map(|_| Samples(Vec::new())).collect();
        for round in 0..ROUNDS {
            for turn in 0..ops.len() {
                let index = (turn + round) % ops.len();
                let time = (workload.entrants[index].run)(ops[index]);
                times[index].0.push(time.as_nanos() as f64 / ops[index] as f64);
            }
        }
        Self { workload, times }
    }

    fn entrants(&self) -> impl Iterator<Item = (&Entrant, &Samples)> {
        self.workload.entrants.iter().zip(&self.times)
    }

    fn peers(&self) -> impl Iterator<Item = (&Entrant, &Samples)> {
        self.entrants().filter(|(entrant, _)| entrant.role == Role::Peer)
    }

    fn fastest_peer(&self) -> (&Entrant, &Samples) {
        self.peers()
            .min_by(|a, b| a.1.median().total_cmp(&b.1.median()))
            .expect("each workload has a peer")
    }

    /// A peer's time over ours, round by round.
    fn ratios(&self, peer: &Samples) -> Samples {
        let rounds = peer.0.iter().zip(&self.times[0].0);
        Samples(rounds.map(|(peer, ours)| peer / ours).collect())
    }
}

fn ops_per_sample(entrant: &Entrant) -> u64 {
    let mut ops = 16_384;
    loop {
        // One stall would otherwise leave samples so short that starting the threads fills them.
        let time = (0..3).map(|_| (entrant.run)(ops)).fold(Duration::MAX, Duration::min);
        if time >= SAMPLE / 4 {
            return (ops as f64 * SAMPLE.div_duration_f64(time)) as u64 + 1;
        }
        ops *= 4;
    }
}

fn main() -> std::io::Result<()> {
    // `cargo test --all-targets` runs this too, unoptimized and without `--bench`.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let wanted = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));

    let portable = words.is_empty() && !cfg!(feature = "membarrier");

    let mut outcomes = Vec::new();
    for workload in workloads::all() {
        let is_in_both =
            matches!(workload.group, Group::Core | Group::Settings) || summary::has(&workload.name);
        if wanted(&workload.name) && (!portable || is_in_both) {
            let outcome = Outcome::measure(workload);
            print!("{}", tables::row(&outcome));
            outcomes.push(outcome);
        }
    }
    if !words.is_empty() {
        if wanted("convoy") {
            print!("{}", convoy::table());
        }
        #[cfg(unix)]
        if wanted("paused") {
            print!("{}", paused::table());
        }
        return Ok(());
    }

    let group = |group| {
        outcomes.iter().filter(|outcome| outcome.workload.group == group).collect::<Vec<_>>()
    };
    if portable {
        let (settings, others): (Vec<_>, Vec<_>) =
            outcomes.iter().partition(|outcome| outcome.workload.group == Group::Settings);
        page::fill("portable", &tables::against_the_fastest(&others))?;
        page::fill("portable settings", &tables::against_the_fastest(&settings))?;
        return summary::fill(&outcomes);
    }
    page::fill("core", &tables::everyone(&group(Group::Core)))?;
    page::fill("held", &tables::against_the_fastest(&group(Group::Held)))?;
    page::fill("settings", &tables::against_the_fastest(&group(Group::Settings)))?;
    page::fill("capped", &tables::against_the_fastest(&group(Group::Capped)))?;
    page::fill("convoy", &convoy::table())?;
    page::fill("connections", &tables::against_the_fastest(&group(Group::Connections)))?;
    page::fill("buffers", &tables::everyone(&group(Group::Buffers)))?;
    page::fill("cold", &tables::against_the_fastest(&group(Group::Cold)))?;
    page::fill("travel", &tables::against_the_fastest(&group(Group::Travel)))?;
    #[cfg(unix)]
    page::fill("paused", &paused::table())?;
    page::fill("entities", &tables::against_the_fastest(&group(Group::Entities)))?;
    page::fill("handles", &tables::against_the_fastest(&group(Group::Handles)))?;
    page::fill("tools", &tables::against_the_fastest(&group(Group::Tools)))?;
    page::fill("keys", &tables::against_the_fastest(&group(Group::Keys)))?;
    page::fill("latency", &latency::table())?;
    summary::fill(&outcomes)
}
