//! Outcomes as Markdown.

use crate::workloads::Role;
use crate::{Outcome, Samples};

/// The median, and the quartiles in brackets.
pub fn spread(samples: &Samples, decimals: usize) -> String {
    format!("{:.decimals$} ({})", samples.median(), quartiles(samples, decimals))
}

fn quartiles(samples: &Samples, decimals: usize) -> String {
    format!("{:.decimals$}–{:.decimals$}", samples.quantile(0.25), samples.quantile(0.75))
}

fn ratio(outcome: &Outcome) -> String {
    quartiles(&outcome.ratios(outcome.fastest_peer().1), 2)
}

pub fn row(outcome: &Outcome) -> String {
    let (peer, times) = outcome.fastest_peer();
    let (ours, theirs) = (spread(&outcome.times[0], 1), spread(times, 1));
    let (name, ratio) = (&outcome.workload.name, ratio(outcome));
    format!("| {name} | {ours} | `{}` | {theirs} | {ratio} |\n", peer.name)
}

pub fn against_the_fastest(outcomes: &[&Outcome]) -> String {
    "| Workload | magpool, ns | Fastest peer | Its ns | Ratio |\n|---|---|---|---|---|\n".to_owned()
        + &outcomes.iter().map(|outcome| row(outcome)).collect::<String>()
}

/// Every entrant's median, with a column for each entrant of the first workload.
pub fn everyone(outcomes: &[&Outcome]) -> String {
    let mut entrants: Vec<_> = outcomes[0].workload.entrants.iter().collect();
    entrants.sort_by_key(|entrant| entrant.role == Role::Reference);
    let names: Vec<_> = entrants.iter().map(|entrant| entrant.name).collect();
    let mut table = format!(
        "| ns | Ratio | {} |\n|---|---|{}\n",
        names.join(" | "),
        "--:|".repeat(names.len())
    );
    for outcome in outcomes {
        let cell = |name: &&str| match outcome.entrants().find(|(entrant, _)| entrant.name == *name)
        {
            Some((_, times)) => format!("{:.1}", times.median()),
            None => String::new(),
        };
        let cells: Vec<_> = names.iter().map(cell).collect();
        let (name, ratio) = (&outcome.workload.name, ratio(outcome));
        table += &format!("| {name} | {ratio} | {} |\n", cells.join(" | "));
    }
    table
}
