//! What the crate costs a program to build: its crates, its binary and its compile time.
//!
//! `cargo bench -p magpool-benches --bench weight` rewrites its table in `benches/results.md`. For each kind of
//! pool, it builds a program with only that kind's feature, and with no pooled type, one and eleven. CPU time is
//! read as Linux reports it.

#[path = "../common/page.rs"]
mod page;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// The further types, whose cost is averaged.
const FURTHER: usize = 10;

/// The quickest of so many rebuilds counts.
const REBUILDS: usize = 3;

/// Linux reports times in hundredths of a second.
const TICKS_PER_SECOND: f64 = 100.0;

struct Kind {
    name: &'static str,
    feature: Option<&'static str>,
    /// Defines `work::<N>`, which pools an `Object<N>`.
    program: &'static str,
}

const KINDS: [Kind; 4] = [
    Kind { name: "Pool", feature: None, program: include_str!("programs/pool.rs") },
    Kind {
        name: "BufferPool",
        feature: Some("buffers"),
        program: include_str!("programs/buffers.rs"),
    },
    Kind { name: "KeyedPool", feature: Some("keyed"), program: include_str!("programs/keyed.rs") },
    Kind {
        name: "ManagedPool",
        feature: Some("managed"),
        program: include_str!("programs/managed.rs"),
    },
];

struct Cost {
    kilobytes: f64,
    seconds: f64,
}

impl Cost {
    fn cells(&self, baseline: &Self, types: usize) -> String {
        let kilobytes = (self.kilobytes - baseline.kilobytes) / types as f64;
        let seconds = (self.seconds - baseline.seconds) / types as f64;
        format!("{kilobytes:.1} | {seconds:.2}")
    }
}

/// A user's package.
struct Package(PathBuf);

impl Package {
    fn new(kind: &Kind) -> io::Result<Self> {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("weight");
        fs::create_dir_all(folder.join("src"))?;
        let features: Vec<_> = ["membarrier"].into_iter().chain(kind.feature).collect();
        let manifest = format!(
            "[package]\nname = \"weight\"\nedition = \"2024\"\n\n[workspace]\n\n[profile.release]\nstrip = true\n\n\
             [dependencies]\nmagpool = {{ path = {:?}, default-features = false, features = {features:?} }}\n",
            page::path("")
        );
        fs::write(folder.join("Cargo.toml"), manifest)?;
        fs::copy(page::path("Cargo.lock"), folder.join("Cargo.lock"))?;
        Ok(Self(folder))
    }

    /// Gives what it prints.
    fn cargo(&self, arguments: &[&str]) -> io::Result<String> {
        let mut command = Command::new(env!("CARGO"));
        command.args(arguments).current_dir(&self.0).env("CARGO_TARGET_DIR", "target");
        let output = command.output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// It counts magpool, and not the program.
    fn crates(&self) -> io::Result<usize> {
        let tree = self.cargo(&["tree", "--edges", "normal", "--prefix", "none"])?;
        let names: BTreeSet<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
        Ok(names.len() - 1)
    }

    /// The stripped binary, and the CPU time to build it again after an edit.
    fn cost(&self, kind: &Kind, types: usize) -> io::Result<Cost> {
        let calls: String = (1..=types).map(|number| format!("work::<{number}>(); ")).collect();
        // Every program starts a thread and prints, so that std's code for those is not counted as the pool's.
        let source = format!(
            "#![allow(dead_code)]\n{}\nfn main() {{\n\
             std::thread::spawn(|| println!(\"{{}}\", std::env::args().count())).join().unwrap();\n{calls}}}\n",
            kind.program
        );
        let mut seconds = f64::INFINITY;
        // The first may also build the dependencies.
        for _ in 0..=REBUILDS {
            fs::write(self.0.join("src/main.rs"), &source)?;
            let before = seconds_of_children()?;
            self.cargo(&["build", "--release"])?;
            seconds = seconds.min(seconds_of_children()? - before);
        }
        let bytes = fs::metadata(self.0.join("target/release/weight"))?.len();
        Ok(Cost { kilobytes: bytes as f64 / 1000.0, seconds })
    }
}

/// The CPU time of the processes that this one has waited for: `cutime` and `cstime` in proc(5).
fn seconds_of_children() -> io::Result<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let fields = after_name.split_whitespace().skip(13).take(2);
    let ticks: Result<f64, _> = fields.map(str::parse::<f64>).sum();
    Ok(ticks.map_err(io::Error::other)? / TICKS_PER_SECOND)
}

fn main() -> io::Result<()> {
    // `cargo test --all-targets` runs this too, unoptimized and without `--bench`.
    if !env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let mut table =
        "| Only | Crates | First type, KB | CPU seconds | Each further type, KB | CPU seconds |\n\
                     |---|--:|--:|--:|--:|--:|\n"
            .to_owned();
    for kind in &KINDS {
        let package = Package::new(kind)?;
        let none = package.cost(kind, 0)?;
        let one = package.cost(kind, 1)?;
        let many = package.cost(kind, 1 + FURTHER)?;
        let (first, further) = (one.cells(&none, 1), many.cells(&one, FURTHER));
        table += &format!("| `{}` | {} | {first} | {further} |\n", kind.name, package.crates()?);
    }
    page::fill("weight", &table)
}
