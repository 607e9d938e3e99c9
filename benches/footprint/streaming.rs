//! How long a game waits for assets that each take 20 ms, on the default four loader threads.

use magpool::{AssetCache, AssetRequest};
use std::thread::sleep;
use std::time::{Duration, Instant};

const LOAD: Duration = Duration::from_millis(20);
const ROUNDS: usize = 5;

type Request = AssetRequest<i32, ()>;

fn wait_for(request: &Request) {
    while request.result().is_none() {
        sleep(LOAD / 200);
    }
}

/// The player asks for 200 tiles, and a moment later for one in the other direction.
fn turn(hurry: fn(Vec<Request>, &Request)) -> Duration {
    let tiles = AssetCache::<i32, ()>::new(|_, _| {
        sleep(LOAD);
        Ok(())
    });
    let ahead = (1..=200).map(|tile| tiles.request(&tile)).collect();
    sleep(LOAD / 10);
    let (start, behind) = (Instant::now(), tiles.request(&-1));
    hurry(ahead, &behind);
    wait_for(&behind);
    start.elapsed()
}

fn level(is_side_by_side: bool) -> Duration {
    let parts = Vec::from_iter(1..=40);
    let assets = AssetCache::<i32, ()>::new(move |&key, needs| {
        match key {
            0 if is_side_by_side => drop(needs.load_all(&parts)?),
            0 => parts.iter().try_for_each(|part| needs.load(part).map(drop))?,
            _ => sleep(LOAD),
        }
        Ok(())
    });
    let start = Instant::now();
    wait_for(&assets.request(&0));
    start.elapsed()
}

fn row(name: &str, round: impl Fn() -> Duration) -> String {
    let mut times = [(); ROUNDS].map(|()| round());
    times.sort_unstable();
    format!("| {name} | {} |\n", times[ROUNDS / 2].as_millis())
}

pub fn table() -> String {
    let cancel = |ahead: Vec<Request>, _: &Request| ahead.into_iter().for_each(Request::cancel);
    let rows = [
        row("One tile, behind 200 others", || turn(|_, _| ())),
        row("The same, once those are cancelled", || turn(cancel)),
        row("The same, prioritized", || turn(|_, behind| behind.prioritize())),
        row("A level with 40 dependencies, by `load`", || level(false)),
        row("The same, by `load_all`", || level(true)),
    ];
    format!("| The wait for | ms |\n|---|--:|\n{}", rows.concat())
}
