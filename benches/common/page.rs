//! Writes measured tables into `docs/performance.md`.

use std::path::{Path, PathBuf};
use std::{fs, io};

pub fn docs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs")
}

/// Prints the table, and puts it between `<!-- name -->` and `<!-- end -->`.
pub fn fill(name: &str, table: &str) -> io::Result<()> {
    println!("\n{table}");
    let path = docs().join("performance.md");
    let page = fs::read_to_string(&path)?;
    let (open, close) = (format!("<!-- {name} -->\n"), "<!-- end -->");
    let parts =
        page.split_once(&open).and_then(|(before, rest)| Some((before, rest.split_once(close)?.1)));
    let missing =
        || io::Error::other(format!("{} has no place for the table {name}", path.display()));
    let (before, after) = parts.ok_or_else(missing)?;
    fs::write(&path, format!("{before}{open}{table}{close}{after}"))
}
