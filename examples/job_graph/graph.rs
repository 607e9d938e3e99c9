//! The jobs, and the workers that run them.
//!
//! The jobs lie in a grid. Each reads the outputs of the three that are nearest in the row above, writes an output of
//! its own, and records a few commands. The frame then submits all the commands.

use crate::memory::{Command, Job, Memory};
use crossbeam_deque::{Stealer, Worker};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, Mutex, RwLock};
use std::thread;

const ROWS: usize = 64;
const COLUMNS: usize = 64;
pub const JOBS: usize = ROWS * COLUMNS;

pub const LONGEST_OUTPUT: usize = 48;
pub const MOST_COMMANDS: usize = 4;

struct Graph<M: Memory> {
    /// Workers read it during a frame, and the first one writes it between frames.
    memory: RwLock<M>,
    /// Each job's record, from when its first input is ready until its last one is.
    waiting: Vec<Mutex<Option<M::Record>>>,
    stealers: Vec<Stealer<M::Record>>,
    /// The jobs of the last row that have yet to run. All other jobs come before one of those.
    unfinished: AtomicUsize,
    all_here: Barrier,
}

/// Each worker calls `begin` before each frame, with its number. The first worker gives `end` the frame's checksum.
pub fn run<M: Memory>(
    workers: usize,
    frames: u32,
    begin: impl Fn(u32) + Sync,
    mut end: impl FnMut(u64),
) {
    let mut deques: Vec<_> = (0..workers).map(|_| Worker::new_lifo()).collect();
    let graph = Graph::<M> {
        memory: RwLock::new(M::new(workers)),
        waiting: (0..JOBS).map(|_| Mutex::new(None)).collect(),
        stealers: deques.iter().map(Worker::stealer).collect(),
        unfinished: AtomicUsize::new(0),
        all_here: Barrier::new(workers),
    };
    let first = deques.remove(0);
    thread::scope(|scope| {
        for deque in deques {
            let (graph, begin) = (&graph, &begin);
            scope.spawn(move || {
                graph.join();
                for frame in 0..frames {
                    begin(frame);
                    graph.work(&deque, frame);
                }
            });
        }
        graph.join();
        for frame in 0..frames {
            begin(frame);
            graph.queue_first_row(&first);
            graph.work(&first, frame);
            end(graph.submit());
        }
    });
}

impl<M: Memory> Graph<M> {
    /// A thread's first use of a pool allocates, and so does its first steal.
    fn join(&self) {
        self.memory.read().unwrap().join();
        assert!(self.stealers[0].steal().is_empty());
        self.all_here.wait();
    }

    fn queue_first_row(&self, deque: &Worker<M::Record>) {
        let memory = self.memory.read().unwrap();
        self.unfinished.store(COLUMNS, Relaxed);
        for column in 0..COLUMNS {
            deque.push(memory.record(column));
        }
    }

    fn work(&self, deque: &Worker<M::Record>, frame: u32) {
        self.all_here.wait();
        let memory = self.memory.read().unwrap();
        let mut recorded = Vec::new();
        while self.unfinished.load(Relaxed) > 0 {
            let steal = || self.stealers.iter().find_map(|other| other.steal().success());
            match deque.pop().or_else(steal) {
                Some(record) => self.run_job(&memory, record, frame, deque, &mut recorded),
                None => thread::yield_now(),
            }
        }
        memory.hand_in(recorded);
        drop(memory);
        self.all_here.wait();
    }

    fn run_job(
        &self,
        memory: &M,
        record: M::Record,
        frame: u32,
        deque: &Worker<M::Record>,
        recorded: &mut Vec<Vec<Command>>,
    ) {
        let (row, column) = (record.number / COLUMNS, record.number % COLUMNS);
        let seed = seed_of(&record, frame);
        let commands = (0..=seed % MOST_COMMANDS as u32).map(|at| [record.number as u32, at, seed]);
        memory.commands(recorded).extend(commands);
        drop(record);

        if row == ROWS - 1 {
            self.unfinished.fetch_sub(1, Relaxed);
            return;
        }
        let len = LONGEST_OUTPUT as u32 - seed % 32;
        let output = memory.output((0..len).map(|at| seed.rotate_left(at) ^ at));
        let reader = |shift| (row + 1) * COLUMNS + (column + COLUMNS + shift - 1) % COLUMNS;
        for (input, output) in [output.clone(), output.clone(), output].into_iter().enumerate() {
            let mut waiting = self.waiting[reader(input)].lock().unwrap();
            let record = waiting.get_or_insert_with(|| memory.record(reader(input)));
            record.inputs[input] = Some(output);
            if let Some(ready) = waiting.take_if(|job| job.inputs.iter().all(Option::is_some)) {
                deque.push(ready);
            }
        }
    }

    /// The checksum does not depend on the order of the lists.
    fn submit(&self) -> u64 {
        let mut checksum = 0_u64;
        self.memory.write().unwrap().end_frame(|commands| {
            for &[job, at, value] in commands {
                checksum = checksum.wrapping_add(u64::from(job + at + 1) * u64::from(value));
            }
        });
        checksum
    }
}

/// Stands for a job's real work, and depends on all of its inputs.
fn seed_of<O: AsRef<[u32]>>(job: &Job<O>, frame: u32) -> u32 {
    let mut seed = frame ^ (job.number as u32) << 16;
    for input in job.inputs.iter().flatten() {
        let sum = input.as_ref().iter().fold(0_u32, |sum, value| sum.wrapping_add(*value));
        seed = (seed ^ sum).rotate_left(5);
    }
    seed.wrapping_mul(0x9e37_79b1).rotate_left(15)
}
