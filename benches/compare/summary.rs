//! Writes the median ratios into the short tables of `docs/performance.md` and the README.
//!
//! Those tables are laid out by hand. A row begins with a label, a peer, and a ratio for each of the two builds, and
//! each build writes only its own cells.

use crate::{Outcome, page};
use std::{fs, io};

/// Each workload's name, and the label of its rows.
const ROWS: [(&str, &str); 30] = [
    ("take and return, 1 thread", "1 thread"),
    ("take and return, 2 threads", "2 threads"),
    ("take and return, 200 threads", "200 threads"),
    ("hold 16, 2 threads", "2 threads that each hold 16"),
    ("max_size(64), 2 threads", "2 threads, under `max_size`"),
    ("owned guards, 2 threads", "2 threads, with owned guards"),
    ("one takes, another returns", "One thread takes, and another returns"),
    ("shared get, 100,000", "Handles: a lookup"),
    ("entity get, 100,000", "`EntityPool`: a lookup"),
    ("entity pass, 100,000", "`EntityPool`: a pass"),
    (
        "entity release and spawn with a `Vec`, 100,000",
        "`EntityPool`: replacing an entity that has a `Vec`",
    ),
    ("buffers, 2 threads", "`BufferPool`: 2 threads"),
    ("keyed, 100 keys, 1 thread", "`KeyedPool`: 100 keys, 1 thread"),
    ("8 tasks, with a check that yields", "`ManagedPool`: 8 tasks, with a check that yields"),
    ("256 tasks that yield while holding", "`ManagedPool`: every take waits"),
    // The losses.
    ("1 thread, one call site", "1 thread, and one place in the code that takes"),
    ("hold 1024, 1 thread", "1 thread that holds 1,024"),
    ("hold 1024, 2 threads", "2 threads that each hold 1,024"),
    ("make a pool, use it once, drop it", "A pool that is used once"),
    ("bursts of 48 past max_idle(12), 2 threads", "2 threads that keep overflowing `max_idle`"),
    ("lists of 500", "Lists of 500 that pass between threads"),
    ("single objects over a channel", "Single objects over a channel"),
    ("`for_each`, 100,000", "Handles: a pass"),
    ("entity pass with a tenth released, 100,000", "`EntityPool`: a pass with a tenth released"),
    ("entity release and spawn, 100,000", "`EntityPool`: replacing a small plain entity"),
    (
        "entity spawn into a new pool, 100,000",
        "`EntityPool`: filling a new pool with plain entities",
    ),
    ("buffers, one takes, another returns", "`BufferPool`: one thread takes, and another returns"),
    ("keyed, 100 keys, 2 threads", "`KeyedPool`: 100 keys, 2 threads"),
    ("keyed, 20,000 keys in turn, 1 thread", "`KeyedPool`: 20,000 keys, 1 thread"),
    ("keyed, one key, max_size 1,000, 1 thread", "`KeyedPool`: a cap, 1 thread"),
];

fn label(workload: &str) -> Option<&'static str> {
    ROWS.iter().find(|(name, _)| *name == workload).map(|(_, label)| *label)
}

pub fn has(workload: &str) -> bool {
    label(workload).is_some()
}

fn two_digits(ratio: f64) -> String {
    let decimals = usize::from(ratio < 10.0) + usize::from(ratio < 1.0);
    format!("{ratio:.decimals$}")
}

/// The row, with this build's cells from the outcome.
fn updated(row: &str, outcome: &Outcome) -> String {
    let (peer, times) = outcome.fastest_peer();
    let ratio = two_digits(outcome.ratios(times).median());
    let mut cells: Vec<_> = row.split('|').map(str::to_owned).collect();
    if cfg!(feature = "membarrier") {
        cells[2] = format!(" `{}` ", peer.name);
        cells[3] = format!(" {ratio} ");
    } else {
        cells[4] = format!(" {ratio} ");
    }
    cells.join("|")
}

/// Rewrites the rows that the file has, and says how many.
fn fill_in(file: &str, outcomes: &[Outcome]) -> io::Result<usize> {
    let old = fs::read_to_string(page::path(file))?;
    let (mut new, mut rows) = (String::new(), 0);
    for line in old.split_inclusive('\n') {
        let first_cell = line.split('|').nth(1).unwrap_or_default().trim();
        match outcomes.iter().find(|outcome| label(&outcome.workload.name) == Some(first_cell)) {
            Some(outcome) => {
                new += &updated(line, outcome);
                rows += 1;
            }
            None => new += line,
        }
    }
    fs::write(page::path(file), new)?;
    Ok(rows)
}

pub fn fill(outcomes: &[Outcome]) -> io::Result<()> {
    fill_in("README.md", outcomes)?;
    let rows = fill_in("docs/performance.md", outcomes)?;
    if rows != ROWS.len() {
        let expected = ROWS.len();
        return Err(io::Error::other(format!("performance.md has {rows} of the {expected} rows")));
    }
    Ok(())
}
