//! UI, monster and effect pools with different timeouts, over asset bundles that are read from
//! files. Prints the timeline of load, reuse, expiry and unload on a simulated clock.
//!
//! `cargo run --example scene_assets -- [DIR]`
//!
//! The bundle `NAME` is the UTF-8 file `DIR/NAME.txt`. Each of its lines names a bundle that it
//! needs, unless it is blank or starts with `#`. The scene uses `menu`, `orc` and `spark`.

use magpool::{Asset, AssetCache, KeyedPool, KeyedPooled, Registry};
use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, io};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/scene_assets/bundles");

/// Each pool's name, and its timeout in seconds.
const POOLS: [(&str, u64); 3] = [("ui", 20), ("monsters", 8), ("effects", 2)];
const BUNDLE_TIMEOUT: u64 = 5;
/// A pool, a prefab, and the seconds at which an instance appears and goes.
const SCENE: [(&str, &str, u64, u64); 5] = [
    ("ui", "menu", 0, 3),
    ("monsters", "orc", 4, 9),
    ("effects", "spark", 5, 6),
    ("effects", "spark", 7, 8),
    ("effects", "spark", 14, 15),
];
const LAST_SECOND: u64 = 60;

/// A real one would hold textures and meshes.
struct Bundle;

struct Instance {
    _bundle: Asset<Bundle>,
}

type Bundles = AssetCache<String, Bundle, io::Error>;
type Instances = KeyedPool<String, Instance>;

/// The current second, and the events so far.
#[derive(Clone, Default)]
struct Timeline(Arc<Mutex<(u64, Vec<String>)>>);

impl Timeline {
    fn note(&self, verb: &str, name: &str) {
        let (second, events) = &mut *self.0.lock().unwrap();
        events.push(format!("{second:2}s {verb} {name}"));
    }
}

fn bundle_cache(folder: PathBuf, timeline: &Timeline) -> Bundles {
    let (loads, unloads) = (timeline.clone(), timeline.clone());
    let builder = Bundles::builder(move |name, dependencies| {
        let path = folder.join(format!("{name}.txt"));
        let text = fs::read_to_string(&path).map_err(|error| {
            dependencies.fail(io::Error::other(format!("{}: {error}", path.display())))
        })?;
        let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
        for needed in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            dependencies.load(needed)?;
        }
        loads.note("load", name);
        Ok(Bundle)
    });
    let builder = builder.idle_timeout(Duration::from_secs(BUNDLE_TIMEOUT));
    builder.on_unload(move |name, _| unloads.note("unload", name)).build()
}

fn play(folder: PathBuf) -> Result<Vec<String>, Box<dyn Error>> {
    let (registry, timeline) = (Registry::new(), Timeline::default());
    let bundles = registry.insert("bundles", bundle_cache(folder, &timeline))?;
    for (name, timeout) in POOLS {
        let timeline = timeline.clone();
        let pool = Instances::builder(|_| ())
            .idle_timeout(Duration::from_secs(timeout))
            .on_destroy(move |prefab, _| timeline.note("expire", prefab));
        registry.insert(name, pool.build())?;
    }

    let start = Instant::now();
    let mut on_stage: Vec<(u64, KeyedPooled<String, Instance>)> = Vec::new();
    for second in 0..=LAST_SECOND {
        timeline.0.lock().unwrap().0 = second;
        on_stage.retain(|&(goes, _)| goes != second);
        for (pool, prefab, _, goes) in SCENE.into_iter().filter(|cue| cue.2 == second) {
            let pool = registry.get::<Instances>(pool).ok_or("the scene names no such pool")?;
            let mut verb = "reuse";
            let instance = pool.try_take_with(prefab, || {
                verb = "create";
                bundles.load(prefab).map(|bundle| Instance { _bundle: bundle })
            })?;
            timeline.note(verb, prefab);
            on_stage.push((goes, instance));
        }
        registry.sweep_at(start + Duration::from_secs(second));
    }
    Ok(std::mem::take(&mut timeline.0.lock().unwrap().1))
}

fn main() -> ExitCode {
    match play(std::env::args_os().nth(1).map_or(SAMPLES.into(), PathBuf::from)) {
        Ok(events) => println!("{}", events.join("\n")),
        Err(error) => {
            eprintln!("scene_assets: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMELINE: [&str; 21] = [
        " 0s load shaders",
        " 0s load ui_atlas",
        " 0s load font",
        " 0s load menu",
        " 0s create menu",
        " 4s load orc",
        " 4s create orc",
        " 5s load spark",
        " 5s create spark",
        " 7s reuse spark",
        "10s expire spark",
        // The bundle is still lingering, so it does not load again.
        "14s create spark",
        "18s expire spark",
        "23s unload spark",
        "24s expire orc",
        "29s unload orc",
        "40s expire menu",
        "45s unload menu",
        "45s unload font",
        "45s unload ui_atlas",
        "45s unload shaders",
    ];

    /// Plays the scene with `menu.txt` replaced.
    fn with_menu(text: &str) -> Result<Vec<String>, Box<dyn Error>> {
        let folder = tempfile::tempdir()?;
        for sample in fs::read_dir(SAMPLES)?.map(Result::unwrap) {
            fs::copy(sample.path(), folder.path().join(sample.file_name()))?;
        }
        fs::write(folder.path().join("menu.txt"), text)?;
        play(folder.path().to_owned())
    }

    #[test]
    fn events_come_in_order() {
        assert_eq!(play(SAMPLES.into()).unwrap(), TIMELINE);
    }

    #[test]
    fn a_file_from_notepad_reads_the_same() {
        assert_eq!(with_menu("\u{feff}ui_atlas \r\n\r\n\tfont").unwrap(), TIMELINE);
    }

    #[test]
    fn a_missing_file_and_a_cycle_are_named() {
        assert!(with_menu("icons").unwrap_err().to_string().contains("icons.txt"));
        assert!(with_menu("menu").unwrap_err().to_string().contains(r#""menu" -> "menu""#));
    }
}
