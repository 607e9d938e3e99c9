//! Outcomes as Markdown.

use crate::{Outcome, Samples};

/// The median, and the quartiles in brackets.
pub fn spread(samples: &Samples, decimals: usize) -> String {
    let [low, median, high] = [0.25, 0.5, 0.75].map(|share| samples.quantile(share));
    format!("{median:.decimals$} ({low:.decimals$}–{high:.decimals$})")
}

pub fn ratio_row(outcome: &Outcome) -> String {
    let (peer, peer_times) = outcome.fastest_peer();
    let (ours, theirs) = (spread(&outcome.times[0], 1), spread(peer_times, 1));
    let ratio = spread(&outcome.ratios(), 2);
    format!("| {} | {ours} | `{}` | {theirs} | {ratio} |\n", outcome.workload.name, peer.name)
}

pub fn ratios(outcomes: &[&Outcome]) -> String {
    let head =
        "| Workload | magpool, ns | Fastest peer | Its ns | Ratio |\n|---|---|---|---|---|\n";
    head.to_owned() + &outcomes.iter().map(|outcome| ratio_row(outcome)).collect::<String>()
}

/// Every entrant's median, with a column for each entrant of the first workload.
pub fn everyone(outcomes: &[&Outcome]) -> String {
    let names: Vec<_> = outcomes[0].entrants().map(|(entrant, _)| entrant.name).collect();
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
