//! Writes measured tables into the docs, each between `<!-- its name -->` and `<!-- end -->`.

use std::path::{Path, PathBuf};
use std::{fs, io};

pub const PERFORMANCE: &str = "docs/performance.md";

pub fn path(from_root: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(from_root)
}

/// Prints the table, and puts it into the page on performance.
pub fn fill(name: &str, table: &str) -> io::Result<()> {
    println!("\n{table}");
    fill_in(PERFORMANCE, name, table)
}

pub fn fill_in(file: &str, name: &str, table: &str) -> io::Result<()> {
    let page = fs::read_to_string(path(file))?;
    let (open, close) = (format!("<!-- {name} -->\n"), "<!-- end -->");
    let parts =
        page.split_once(&open).and_then(|(before, rest)| Some((before, rest.split_once(close)?.1)));
    let missing = || io::Error::other(format!("{file} has no place for the table {name}"));
    let (before, after) = parts.ok_or_else(missing)?;
    fs::write(path(file), format!("{before}{open}{table}{close}{after}"))
}
