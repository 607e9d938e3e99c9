//! Outcomes as Markdown.

use crate::workloads::{Entrant, Group, Role};
use crate::{Outcome, Samples};

/// The median, and the quartiles in brackets.
pub fn spread(samples: &Samples, decimals: usize) -> String {
    let [low, median, high] = [0.25, 0.5, 0.75].map(|share| samples.quantile(share));
    format!("{median:.decimals$} ({low:.decimals$}–{high:.decimals$})")
}

fn shows_each_peer(outcome: &Outcome) -> bool {
    outcome.workload.group == Group::Buffers
}

pub fn rows(outcome: &Outcome) -> String {
    let row = |(peer, times): (&Entrant, &Samples)| {
        let (ours, theirs) = (spread(&outcome.times[0], 1), spread(times, 1));
        let ratio = spread(&outcome.ratios(times), 2);
        format!("| {} | {ours} | `{}` | {theirs} | {ratio} |\n", outcome.workload.name, peer.name)
    };
    if shows_each_peer(outcome) {
        outcome.peers().map(row).collect()
    } else {
        row(outcome.fastest_peer())
    }
}

pub fn ratios(outcomes: &[&Outcome]) -> String {
    let peer = if shows_each_peer(outcomes[0]) { "Peer" } else { "Fastest peer" };
    format!("| Workload | magpool, ns | {peer} | Its ns | Ratio |\n|---|---|---|---|---|\n")
        + &outcomes.iter().map(|outcome| rows(outcome)).collect::<String>()
}

/// Every entrant's median, with a column for each entrant of the first workload.
pub fn everyone(outcomes: &[&Outcome]) -> String {
    let mut entrants: Vec<_> = outcomes[0].workload.entrants.iter().collect();
    entrants.sort_by_key(|entrant| entrant.role == Role::Reference);
    let names: Vec<_> = entrants.iter().map(|entrant| entrant.name).collect();
    let mut table =
        format!("| ns | {} |\n|---|{}\n", names.join(" | "), "--:|".repeat(names.len()));
    for outcome in outcomes {
        let cell = |name: &&str| match outcome.entrants().find(|(entrant, _)| entrant.name == *name)
        {
            Some((_, times)) => format!("{:.1}", times.median()),
            None => String::new(),
        };
        let cells: Vec<_> = names.iter().map(cell).collect();
        table += &format!("| {} | {} |\n", outcome.workload.name, cells.join(" | "));
    }
    table
}
