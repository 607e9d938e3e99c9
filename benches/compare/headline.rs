//! The short table of ratios that leads the README and the page on performance.
//!
//! Its two columns come from two builds, so it is read back from the full tables that each has written.

use crate::page;
use std::{fs, io};

/// Each workload's name, and what the table calls it.
const ROWS: [(&str, &str); 16] = [
    ("take and return, 1 thread", "`Pool`, 1 thread"),
    ("1 thread, one call site", "`Pool`, 1 thread, and only one place in the code that takes"),
    ("take and return, 2 threads", "`Pool`, 2 threads"),
    ("take and return, 200 threads", "`Pool`, 200 threads"),
    ("max_size(64), 2 threads", "`Pool` with `max_size`, 2 threads"),
    ("owned guards, 2 threads", "`Pool` with owned guards, 2 threads"),
    ("one takes, another returns", "`Pool`, one thread takes and another returns"),
    ("buffers, 2 threads", "`BufferPool`, 2 threads"),
    ("8 tasks", "`ManagedPool`, 8 tasks"),
    ("8 tasks, with a check that yields", "`ManagedPool`, with a check that yields"),
    ("256 tasks that yield while holding", "`ManagedPool`, every take waits"),
    ("keyed, 100 keys, 1 thread", "`KeyedPool`, 100 keys, 1 thread"),
    ("shared get, 100,000", "Handles, a lookup in a shared pool"),
    ("entity get, 100,000", "`EntityPool`, a lookup"),
    ("entity pass, 100,000", "`EntityPool`, a pass over all objects"),
    (
        "entity release and spawn with a `Vec`, 100,000",
        "`EntityPool`, replacing an object that has a `Vec`",
    ),
];

pub fn has(workload: &str) -> bool {
    ROWS.iter().any(|(name, _)| *name == workload)
}

/// The peer and the median ratio, from the workload's first row.
fn find<'a>(tables: &'a str, workload: &str) -> Option<(&'a str, f64)> {
    tables.lines().find_map(|row| match row.split(" | ").collect::<Vec<_>>()[..] {
        [name, _, peer, _, ratio] if name.strip_prefix("| ") == Some(workload) => {
            Some((peer, ratio.split(' ').next()?.parse().ok()?))
        }
        _ => None,
    })
}

fn two_digits(ratio: f64) -> String {
    let decimals = usize::from(ratio < 10.0) + usize::from(ratio < 1.0);
    format!("{ratio:.decimals$}")
}

pub fn fill() -> io::Result<()> {
    let tables = fs::read_to_string(page::path(page::PERFORMANCE))?;
    let (linux, portable) = tables.split_once("<!-- portable -->").unwrap_or_default();
    let mut table =
        "| Workload | Fastest peer | Linux | Portable |\n|---|---|--:|--:|\n".to_owned();
    for (name, label) in ROWS {
        let missing = || io::Error::other(format!("one build has no row for {name}: run both"));
        let ((peer, linux), (_, portable)) =
            find(linux, name).zip(find(portable, name)).ok_or_else(missing)?;
        table +=
            &format!("| {label} | {peer} | {} | {} |\n", two_digits(linux), two_digits(portable));
    }
    page::fill("headline", &table)?;
    page::fill_in("README.md", "headline", &table)
}
