//! A player who walks along a row of tiles that stream in, and turns around.

use magpool::{AssetCache, AssetRequest};
use std::collections::BTreeMap;

/// The player asks for this many tiles ahead, far more than can load in a frame.
const AHEAD: i32 = 200;
/// And keeps asking for this many behind, in case of another turn.
const BEHIND: i32 = 20;

pub struct Player {
    tiles: AssetCache<i32, ()>,
    /// A request keeps its tile loaded.
    wanted: BTreeMap<i32, AssetRequest<i32, ()>>,
    pub position: i32,
    /// 1 or -1.
    pub direction: i32,
}

impl Player {
    pub fn new(tiles: AssetCache<i32, ()>) -> Self {
        Self { tiles, wanted: BTreeMap::new(), position: 0, direction: 1 }
    }

    /// Takes a step if the next tile has loaded. Says how many requests it has cancelled.
    pub fn frame(&mut self) -> usize {
        let tile = |steps| self.position + steps * self.direction;
        let mut kept = BTreeMap::new();
        for at in (1..=AHEAD).chain(-BEHIND..=0) {
            let old = self.wanted.remove(&tile(at));
            let new = || (at > 0).then(|| self.tiles.request(&tile(at)));
            kept.extend(old.or_else(new).map(|request| (tile(at), request)));
        }
        let unwanted = std::mem::replace(&mut self.wanted, kept);
        let cancelled = unwanted.into_values().map(AssetRequest::cancel).count();

        let next = &self.wanted[&tile(1)];
        match next.result() {
            Some(_) => self.position += self.direction,
            // Requests from before the turn may still be ahead of it.
            None => next.prioritize(),
        }
        cancelled
    }
}

#[test]
fn after_a_turn_the_next_tile_loads_first_and_the_far_ones_never() {
    use std::sync::{Mutex, mpsc};
    let ((began, loads), (permit, permits)) = (mpsc::channel(), mpsc::channel::<()>());
    let permits = Mutex::new(permits);
    let builder = AssetCache::builder(move |&tile, _| {
        _ = (began.send(tile), permits.lock().unwrap().recv());
        Ok(())
    });
    let mut player = Player::new(builder.loader_threads(1).build());
    assert_eq!((player.frame(), loads.recv()), (0, Ok(1)));

    player.direction = -1;
    assert_eq!(player.frame(), 180);
    drop(permit);
    let order: Vec<_> = loads.iter().take(21).collect();
    assert_eq!(order, Vec::from_iter([-1].into_iter().chain(2..=20).chain([-2])));
    while player.position == 0 {
        player.frame();
    }
    assert_eq!(player.position, -1);
}
