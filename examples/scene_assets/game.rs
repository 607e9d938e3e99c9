//! One frame's work. Nothing here waits for a load.

use crate::files::{self, Bundle, Watcher};
use magpool::{Asset, AssetCache, AssetRequest, KeyedPool, KeyedPooled, Registry};
use std::collections::VecDeque;
use std::error::Error;
use std::io;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

pub const FRAME: Duration = Duration::from_micros(16_667);
const LEVELS: [&str; 2] = ["town", "cave"];
const FRAMES_PER_LEVEL: u32 = 120;
const FRAMES_PER_LOOK: u32 = 10;
/// The most instances on stage at once.
const CAST: usize = 8;

struct Instance {
    prefab: Asset<Bundle>,
}

type Bundles = AssetCache<String, Bundle, io::Error>;
type Request = AssetRequest<String, Bundle, io::Error>;
type Instances = KeyedPool<String, Instance>;

pub struct Game {
    registry: Registry,
    bundles: Arc<Bundles>,
    instances: Arc<Instances>,
    watcher: Watcher,
    log: mpsc::Sender<String>,
    start: Instant,
    pub frames: u32,
    /// How many levels have been entered.
    entered: usize,
    level: Option<Asset<Bundle>>,
    level_ends: u32,
    next: Option<Request>,
    reload: Option<Request>,
    stage: VecDeque<KeyedPooled<String, Instance>>,
}

impl Game {
    pub fn new(folder: &Path, log: mpsc::Sender<String>) -> Result<Self, Box<dyn Error>> {
        let (watcher, folder) = (Watcher::new(folder)?, folder.to_owned());
        let (loads, unloads) = (log.clone(), log.clone());
        let bundles = Bundles::builder(move |name, dependencies| {
            let bundle = files::load(&folder, name, dependencies)?;
            _ = loads.send(format!("load {name}"));
            Ok(bundle)
        })
        .idle_timeout(15 * FRAME)
        .on_unload(move |name, _| _ = unloads.send(format!("unload {name}")));
        let instances = Instances::builder(|_| ())
            .idle_timeout(15 * FRAME)
            .keep_if(|instance| !Asset::is_outdated(&instance.prefab));

        let registry = Registry::new();
        let bundles = registry.insert("bundles", bundles.build())?;
        Ok(Self {
            next: Some(bundles.request(LEVELS[0])),
            instances: registry.insert("instances", instances.build())?,
            registry,
            bundles,
            watcher,
            log,
            start: Instant::now(),
            frames: 0,
            entered: 0,
            level: None,
            level_ends: 0,
            reload: None,
            stage: VecDeque::new(),
        })
    }

    pub fn is_over(&self) -> bool {
        self.entered == LEVELS.len() && self.frames >= self.level_ends
    }

    pub fn frame(&mut self) -> Result<(), Box<dyn Error>> {
        self.frames += 1;
        if self.frames.is_multiple_of(FRAMES_PER_LOOK) {
            self.notice_changes()?;
        }
        self.finish_reload();
        self.enter_next_level()?;
        self.spawn()?;
        self.registry.sweep_at(self.start + self.frames * FRAME);
        Ok(())
    }

    fn note(&self, event: String) {
        _ = self.log.send(event);
    }

    fn request_next_level(&mut self) {
        self.next = LEVELS.get(self.entered).map(|&name| self.bundles.request(name));
    }

    fn notice_changes(&mut self) -> io::Result<()> {
        for name in self.watcher.changes()? {
            self.note(format!("{name} has changed"));
            self.bundles.invalidate(&name);
            self.request_next_level();
            let outdated = self.level.as_ref().filter(|level| Asset::is_outdated(level));
            self.reload = outdated.map(|level| self.bundles.request(&level.name));
        }
        Ok(())
    }

    /// The old level plays on until the new one has loaded, or for good if the edit broke it.
    fn finish_reload(&mut self) {
        let Some(result) = self.reload.as_ref().and_then(Request::result) else { return };
        self.reload = None;
        match result {
            Ok(level) => self.set_level("reload", level),
            Err(error) => self.note(format!("keep the old level: {error}")),
        }
    }

    /// A level plays on for as long as the next one takes.
    fn enter_next_level(&mut self) -> Result<(), Box<dyn Error>> {
        let due = self.next.as_ref().filter(|_| self.frames >= self.level_ends);
        let Some(level) = due.and_then(Request::result).transpose()? else { return Ok(()) };
        (self.entered, self.level_ends) = (self.entered + 1, self.frames + FRAMES_PER_LEVEL);
        self.reload = None;
        self.set_level("enter", level);
        self.request_next_level();
        Ok(())
    }

    fn set_level(&mut self, verb: &str, level: Asset<Bundle>) {
        self.note(format!("{verb} {}", level.name));
        self.instances.retain(|_, instance| !Asset::is_outdated(&instance.prefab));
        for prefab in &level.needs {
            let make = || Instance { prefab: prefab.clone() };
            let made = self.instances.prewarm(&prefab.name, CAST, make);
            self.note(format!("prewarm {made} of {}", prefab.name));
        }
        self.level = Some(level);
    }

    /// Each frame, one of the level's prefabs comes on stage, and the oldest instance leaves.
    fn spawn(&mut self) -> Result<(), Box<dyn Error>> {
        self.stage.truncate(CAST - 1);
        let prefabs = self.level.iter().flat_map(|level| &level.needs);
        if let Some(prefab) = prefabs.cycle().nth(self.frames as usize) {
            let make = || Instance { prefab: prefab.clone() };
            self.stage.push_front(self.instances.take_with(&prefab.name, make)?);
        }
        Ok(())
    }
}
