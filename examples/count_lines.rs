//! Counts the newlines and bytes of every regular file under a folder, as `wc -lc` would, with
//! rayon workers that share one pool of read buffers. Links are not followed.
//!
//! `cargo run --release -p count_lines -- [DIR]`

use magpool::Pool;
use magpool::par::PooledIterator;
use rayon::prelude::*;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use walkdir::WalkDir;

const BUFFER_BYTES: usize = 64 * 1024;

#[derive(Debug, Default, PartialEq)]
struct Totals {
    lines: u64,
    bytes: u64,
    files: u64,
    /// A message for each file or folder that could not be read.
    failures: Vec<String>,
}

impl Totals {
    fn failure(path: &Path, error: &io::Error) -> Self {
        Self { failures: vec![format!("{}: {error}", path.display())], ..Self::default() }
    }

    fn plus(mut self, other: Self) -> Self {
        self.lines += other.lines;
        self.bytes += other.bytes;
        self.files += other.files;
        self.failures.extend(other.failures);
        self
    }
}

fn count_file(path: &Path, buffer: &mut [u8]) -> io::Result<Totals> {
    let (mut file, mut totals) = (File::open(path)?, Totals { files: 1, ..Totals::default() });
    loop {
        match file.read(buffer) {
            Ok(0) => return Ok(totals),
            Ok(read) => {
                totals.lines += buffer[..read].iter().filter(|&&byte| byte == b'\n').count() as u64;
                totals.bytes += read as u64;
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

fn count_tree(root: &Path, buffers: &Pool<Vec<u8>>) -> Totals {
    let count = |buffer: &mut Vec<u8>, entry: walkdir::Result<walkdir::DirEntry>| match entry {
        Ok(entry) => count_file(entry.path(), buffer)
            .unwrap_or_else(|error| Totals::failure(entry.path(), &error)),
        Err(error) => {
            let path = error.path().unwrap_or(root).to_owned();
            Totals::failure(&path, &error.into_io_error().unwrap_or(ErrorKind::Other.into()))
        }
    };
    WalkDir::new(root)
        .into_iter()
        .filter(|entry| entry.as_ref().map_or(true, |entry| entry.file_type().is_file()))
        .par_bridge()
        .map_pooled(buffers, count)
        .reduce(Totals::default, Totals::plus)
}

/// A read overwrites what it reports, so a buffer needs no reset.
fn buffer_pool() -> Arc<Pool<Vec<u8>>> {
    Arc::new(Pool::new(|| vec![0; BUFFER_BYTES], |_| ()))
}

fn main() -> ExitCode {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let root = match &arguments[..] {
        [] => Path::new("."),
        [root] => root,
        _ => {
            eprintln!("usage: count_lines [DIR]");
            return ExitCode::from(2);
        }
    };
    let buffers = buffer_pool();
    let Totals { lines, bytes, files, failures } = count_tree(root, &buffers);
    for failure in &failures {
        eprintln!("count_lines: {failure}");
    }
    println!("{lines} lines, {bytes} bytes");
    println!(
        "{} buffers of {} KiB served {files} files",
        buffers.stats().created,
        BUFFER_BYTES / 1024
    );
    if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn counts_newlines_and_bytes_whatever_the_encoding() -> io::Result<()> {
        let root = tempfile::tempdir()?;
        fs::create_dir_all(root.path().join("a/.hidden"))?;
        let large = b"x\n".repeat(BUFFER_BYTES + 1);
        let files: [(&str, &[u8]); 5] = [
            ("empty", b""),
            ("no final newline", b"one\ntwo"),
            ("a/windows", b"\xef\xbb\xbfone\r\ntwo\r\n"),
            ("a/.hidden/binary", b"\xff\0\n\r"),
            ("a/large", &large),
        ];
        files.iter().try_for_each(|(name, bytes)| fs::write(root.path().join(name), bytes))?;

        let buffers = buffer_pool();
        let expected = Totals { lines: 65_541, bytes: 131_098, files: 5, failures: vec![] };
        assert_eq!(count_tree(root.path(), &buffers), expected);
        assert!(buffers.stats().size <= rayon::current_num_threads());
        Ok(())
    }

    #[cfg(unix)]
    #[test]
    fn skips_links_and_special_files() -> io::Result<()> {
        let root = tempfile::tempdir()?;
        fs::write(root.path().join("file"), "\n")?;
        for (target, name) in [("file", "alias"), (".", "loop"), ("nowhere", "broken")] {
            std::os::unix::fs::symlink(target, root.path().join(name))?;
        }
        let _socket = std::os::unix::net::UnixListener::bind(root.path().join("socket"))?;
        let expected = Totals { lines: 1, bytes: 1, files: 1, failures: vec![] };
        assert_eq!(count_tree(root.path(), &buffer_pool()), expected);
        Ok(())
    }

    /// Permissions do not stop root, but a path that is too long stops anyone.
    #[cfg(target_os = "linux")]
    #[test]
    fn names_what_it_cannot_read_and_counts_the_rest() -> io::Result<()> {
        let root = tempfile::tempdir()?;
        let (name, short) = ("x".repeat(250), root.path().join("short"));
        fs::write(root.path().join("file"), "\n")?;
        fs::create_dir(&short)?;
        fs::write(short.join(&name), "\n")?;
        let mut deep = root.path().to_owned();
        while deep.as_os_str().len() < 3900 {
            deep.push("d".repeat(100));
        }
        fs::create_dir_all(&deep)?;
        fs::rename(&short, deep.join("short"))?;

        let totals = count_tree(root.path(), &buffer_pool());
        assert_eq!((totals.lines, totals.files, totals.failures.len()), (1, 1, 1));
        assert!(totals.failures[0].contains(&name));
        assert!(count_tree(&short, &buffer_pool()).failures[0].contains("short"));
        Ok(())
    }
}
