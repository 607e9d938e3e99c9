//! A frame loop that requests the next level while it plays, prewarms its prefabs by key, and reloads
//! a bundle whose file has changed. Prints what happens in each frame, and the longest frame. Then a
//! player walks over tiles that stream in, and turns around.
//!
//! `cargo run --release --example scene_assets -- [DIR]`
//!
//! The bundle `NAME` is the UTF-8 file `DIR/NAME.txt`. Each of its lines names a bundle that it
//! needs, unless it is blank or starts with `#`. The levels are `town` and `cave`, and what a level
//! needs are its prefabs. Save a file while it plays to see a reload. With no `DIR`, it plays a copy
//! of the samples, and edits one itself.

mod files;
mod game;
mod walk;

use game::{FRAME, Game};
use magpool::AssetCache;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};
use tempfile::TempDir;
use walk::Player;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/scene_assets/bundles");

fn copy_of_samples() -> io::Result<TempDir> {
    let folder = tempfile::tempdir()?;
    for sample in fs::read_dir(SAMPLES)? {
        let sample = sample?;
        fs::write(folder.path().join(sample.file_name()), fs::read(sample.path())?)?;
    }
    Ok(folder)
}

/// Plays to the end, and gives the longest that a frame's work took. `on_event` gets each event with
/// its frame.
fn play(
    folder: &Path,
    mut on_event: impl FnMut(u32, &str) -> io::Result<()>,
) -> Result<Duration, Box<dyn Error>> {
    let (log, events) = mpsc::channel();
    let (mut game, mut longest) = (Game::new(folder, log)?, Duration::ZERO);
    while !game.is_over() {
        let start = Instant::now();
        game.frame()?;
        longest = longest.max(start.elapsed());
        events.try_iter().try_for_each(|event| on_event(game.frames, &event))?;
        thread::sleep(FRAME.saturating_sub(start.elapsed()));
    }
    Ok(longest)
}

/// Without `cancel` and `prioritize`, the first tile behind the player would take a second to come.
fn turn_around() {
    let mut player = Player::new(AssetCache::new(|_, _| {
        thread::sleep(Duration::from_millis(20));
        Ok(())
    }));
    player.frame();
    player.direction = -1;
    let (turned, cancelled) = (Instant::now(), player.frame());
    println!("the player turns around, and cancels {cancelled} tiles");
    while player.position >= 0 {
        thread::sleep(FRAME);
        player.frame();
    }
    println!("the player walks on after {:.0?}", turned.elapsed());
}

fn run() -> Result<(), Box<dyn Error>> {
    let given = env::args_os().nth(1).map(PathBuf::from);
    let copy = given.is_none().then(copy_of_samples).transpose()?;
    let folder = given.as_deref().or(copy.as_ref().map(TempDir::path)).expect("one is set");
    let longest = play(folder, |frame, event| {
        println!("frame {frame:3}: {event}");
        if copy.is_some() && event == "enter cave" {
            fs::write(folder.join("orc.txt"), "# A monster, with new armour.\nshaders\n")?;
        }
        Ok(())
    })?;
    println!("longest frame: {longest:.2?} of {FRAME:.2?}");
    turn_around();
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("scene_assets: {error}");
    ExitCode::FAILURE
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A game that moves only when it is told to, so that no test depends on the time.
    struct Session {
        game: Game,
        events: mpsc::Receiver<String>,
        folder: TempDir,
    }

    impl Session {
        fn new(menu: &str) -> Self {
            let (folder, (log, events)) = (copy_of_samples().unwrap(), mpsc::channel());
            fs::write(folder.path().join("menu.txt"), menu).unwrap();
            Self { game: Game::new(folder.path(), log).unwrap(), events, folder }
        }

        fn save(&self, name: &str, text: &str) {
            fs::write(self.folder.path().join(name), text).unwrap();
        }

        /// Plays up to the event, and gives those that came before it.
        fn until(&mut self, last: &str) -> Result<Vec<String>, Box<dyn Error>> {
            let mut before = Vec::new();
            while self.game.frames < 20_000 {
                match self.events.recv_timeout(Duration::from_millis(1)) {
                    Ok(event) if event.starts_with(last) => return Ok(before),
                    Ok(event) => before.push(event),
                    Err(_) => self.game.frame()?,
                }
            }
            panic!("no {last:?} after {before:?}")
        }
    }

    const MENU: &str = "ui_atlas\nfont\n";
    const TOWN: [&str; 6] =
        ["load shaders", "load ui_atlas", "load font", "load menu", "load spark", "load town"];

    #[test]
    fn the_next_level_loads_while_one_plays_and_the_last_one_unloads() {
        let mut session = Session::new(MENU);
        assert_eq!(session.until("enter town").unwrap(), TOWN);
        let town = ["prewarm 8 of menu", "prewarm 8 of spark", "load orc", "load cave"];
        assert_eq!(session.until("enter cave").unwrap(), town);
        let mut cave = session.until("unload ui_atlas").unwrap();
        cave.retain(|event| !event.ends_with("of spark"));
        assert_eq!(cave, ["prewarm 8 of orc", "unload town", "unload menu", "unload font"]);
    }

    #[test]
    fn a_saved_bundle_reloads_with_its_level_and_a_broken_one_is_survived() {
        let mut session = Session::new(MENU);
        session.until("unload ui_atlas").unwrap();
        session.save("orc.txt", "armour\n");
        assert_eq!(session.until("keep the old level").unwrap(), ["orc has changed"]);
        session.save("armour.txt", "");
        let reload = ["armour has changed", "load armour", "load orc", "load cave"];
        assert_eq!(session.until("reload cave").unwrap(), reload);
        assert!(session.until("unload orc").unwrap().contains(&"prewarm 8 of orc".to_owned()));
    }

    #[test]
    fn a_file_from_notepad_reads_the_same() {
        let mut session = Session::new("\u{feff}ui_atlas \r\n\r\n\tfont");
        assert_eq!(session.until("enter town").unwrap(), TOWN);
    }

    #[test]
    fn a_missing_file_a_missing_folder_and_a_cycle_are_named() {
        let error = |menu| Session::new(menu).until("enter town").unwrap_err().to_string();
        assert!(error("icons").contains("icons.txt"));
        assert!(error("menu").contains(r#""menu" -> "menu""#));
        let folder = copy_of_samples().unwrap().path().join("gone");
        assert!(play(&folder, |_, _| Ok(())).unwrap_err().to_string().contains("gone"));
    }
}
