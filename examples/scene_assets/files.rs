//! Bundles on disk: reading them, and noticing that they have changed.

use magpool::{Asset, Dependencies, LoadError};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io, thread};

/// Stands in for decoding textures and meshes. It is longer than two frames.
const DECODING: Duration = Duration::from_millis(40);

pub struct Bundle {
    pub name: String,
    pub needs: Vec<Asset<Bundle>>,
}

fn naming(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

pub fn load(
    folder: &Path,
    name: &str,
    dependencies: &mut Dependencies<'_, String, Bundle, io::Error>,
) -> Result<Bundle, LoadError<String, io::Error>> {
    let path = folder.join(format!("{name}.txt"));
    let text =
        fs::read_to_string(&path).map_err(|error| dependencies.fail(naming(&path, error)))?;
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    let names = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let needs = names.map(|name| dependencies.load(name)).collect::<Result<_, _>>()?;
    thread::sleep(DECODING);
    Ok(Bundle { name: name.to_owned(), needs })
}

/// Lists the folder at each look. With many files, use the system's notifications instead.
pub struct Watcher {
    folder: PathBuf,
    seen: BTreeSet<(String, SystemTime, u64)>,
}

impl Watcher {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let mut watcher = Self { folder: folder.to_owned(), seen: BTreeSet::new() };
        watcher.changes()?;
        Ok(watcher)
    }

    /// The bundles that have been saved, added or deleted since the last look.
    pub fn changes(&mut self) -> io::Result<BTreeSet<String>> {
        let entries = fs::read_dir(&self.folder).map_err(|error| naming(&self.folder, error))?;
        // A file can vanish for a moment while an editor saves it.
        let version = |entry: fs::DirEntry| {
            let name = entry.file_name().to_str()?.strip_suffix(".txt")?.to_owned();
            let metadata = fs::metadata(entry.path()).ok()?;
            Some((name, metadata.modified().ok()?, metadata.len()))
        };
        let before =
            std::mem::replace(&mut self.seen, entries.flatten().filter_map(version).collect());
        Ok(before.symmetric_difference(&self.seen).map(|(name, ..)| name.clone()).collect())
    }
}
