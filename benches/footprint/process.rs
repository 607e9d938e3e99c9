//! Resident memory, measured in a new process, which has no freed memory to reuse.

use std::process::{Command, Stdio};
use std::{env, fs, io};

/// A figure from `/proc/self/status`: `VmRSS` for now, or `VmHWM` for the peak.
pub fn resident_bytes(field: &str) -> io::Result<usize> {
    let status = fs::read_to_string("/proc/self/status")?;
    let figure = |line: &str| {
        line.strip_prefix(field)?.strip_prefix(':')?.strip_suffix("kB")?.trim().parse().ok()
    };
    let kib: Option<usize> = status.lines().find_map(figure);
    Ok(kib.ok_or_else(|| io::Error::other(format!("/proc/self/status has no {field}")))? << 10)
}

/// What this program prints when it is run with these arguments.
pub fn run_again(arguments: &[&str]) -> io::Result<String> {
    let mut child = Command::new(env::current_exe()?);
    let output = child.args(arguments).stderr(Stdio::inherit()).output()?;
    let failed = || io::Error::other(format!("measuring {arguments:?} failed"));
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).into())
        .ok_or_else(failed)
}
