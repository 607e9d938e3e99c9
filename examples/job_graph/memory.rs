//! The two places that a frame's memory can come from.

use crate::graph::{JOBS, LONGEST_OUTPUT, MOST_COMMANDS};
use magpool::{FramePool, OwnedPooled, Pool, SharedPooled};
use std::ops::DerefMut;
use std::sync::{Arc, Mutex};

pub type Command = [u32; 3];

pub struct Job<O> {
    pub number: usize,
    pub inputs: [Option<O>; 3],
}

impl<O> Job<O> {
    fn new(number: usize) -> Self {
        Self { number, inputs: [None, None, None] }
    }
}

pub trait Memory: Send + Sync {
    type Output: AsRef<[u32]> + Clone + Send + Sync;
    type Record: DerefMut<Target = Job<Self::Output>> + Send;

    fn new(workers: usize) -> Self;
    /// Each worker calls it before its first frame.
    fn join(&self) {}
    fn record(&self, number: usize) -> Self::Record;
    fn output(&self, values: impl Iterator<Item = u32>) -> Self::Output;
    /// An empty list for one job. The worker has `recorded` to keep it in, and hands that in after the frame.
    fn commands<'a>(&'a self, recorded: &'a mut Vec<Vec<Command>>) -> &'a mut Vec<Command>;
    fn hand_in(&self, _recorded: Vec<Vec<Command>>) {}
    fn end_frame(&mut self, submit: impl FnMut(&[Command]));
}

pub struct Pooled {
    records: Pool<Job<SharedPooled<Vec<u32>>>>,
    outputs: Pool<Vec<u32>>,
    commands: FramePool<Vec<Command>>,
}

impl Memory for Pooled {
    type Output = SharedPooled<Vec<u32>>;
    type Record = OwnedPooled<Job<Self::Output>>;

    /// Each pool is prewarmed for the most that a frame could need.
    fn new(workers: usize) -> Self {
        // The reset lets go of the job's inputs, and an output returns with its last reader.
        let records = Pool::builder(|| Job::new(0), |job| job.inputs = [None, None, None]);
        let outputs = Pool::builder(|| Vec::with_capacity(LONGEST_OUTPUT), Vec::clear);
        let mut commands = FramePool::new(|| Vec::with_capacity(MOST_COMMANDS), Vec::clear);
        // A worker sets aside up to 64 lists at a time.
        commands.prewarm(JOBS + 64 * workers);
        Self {
            records: records.prewarm(JOBS).build(),
            outputs: outputs.prewarm(JOBS).build(),
            commands,
        }
    }

    fn join(&self) {
        drop((self.records.take(), self.outputs.take()));
        _ = self.commands.take();
    }

    fn record(&self, number: usize) -> Self::Record {
        let mut record = self.records.take_owned();
        record.number = number;
        record
    }

    fn output(&self, values: impl Iterator<Item = u32>) -> Self::Output {
        let mut output = self.outputs.take_owned();
        output.extend(values);
        OwnedPooled::into_shared(output)
    }

    fn commands<'a>(&'a self, _: &'a mut Vec<Vec<Command>>) -> &'a mut Vec<Command> {
        self.commands.take()
    }

    fn end_frame(&mut self, mut submit: impl FnMut(&[Command])) {
        for commands in self.commands.iter_mut() {
            submit(commands);
        }
        self.commands.reset();
    }
}

/// It makes one allocation for each record, output and list.
pub struct Allocated {
    handed_in: Mutex<Vec<Vec<Vec<Command>>>>,
}

impl Memory for Allocated {
    type Output = Arc<[u32]>;
    type Record = Box<Job<Self::Output>>;

    fn new(_: usize) -> Self {
        Self { handed_in: Mutex::new(Vec::new()) }
    }

    fn record(&self, number: usize) -> Self::Record {
        Box::new(Job::new(number))
    }

    fn output(&self, values: impl Iterator<Item = u32>) -> Self::Output {
        values.collect()
    }

    fn commands<'a>(&'a self, recorded: &'a mut Vec<Vec<Command>>) -> &'a mut Vec<Command> {
        let at = recorded.len();
        recorded.push(Vec::with_capacity(MOST_COMMANDS));
        &mut recorded[at]
    }

    fn hand_in(&self, recorded: Vec<Vec<Command>>) {
        self.handed_in.lock().unwrap().push(recorded);
    }

    fn end_frame(&mut self, mut submit: impl FnMut(&[Command])) {
        for commands in self.handed_in.get_mut().unwrap().drain(..).flatten() {
            submit(&commands);
        }
    }
}
