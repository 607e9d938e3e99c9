//! Writes measured tables into `benches/results.md`, each between `<!-- its name -->` and `<!-- end -->`.

use std::path::{Path, PathBuf};
use std::{fs, io};

pub fn path(from_root: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(from_root)
}

/// Prints the table, and puts it into the page.
pub fn fill(name: &str, table: &str) -> io::Result<()> {
    println!("\n{table}");
    let file = path("benches/results.md");
    let page = fs::read_to_string(&file)?;
    let (open, close) = (format!("<!-- {name} -->\n"), "<!-- end -->");
    let missing = || io::Error::other(format!("results.md has no place for the table {name}"));
    let (before, rest) = page.split_once(&open).ok_or_else(missing)?;
    let (_, after) = rest.split_once(close).ok_or_else(missing)?;
    fs::write(file, format!("{before}{open}{table}{close}{after}"))
}
