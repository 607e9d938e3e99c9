use crossbeam::queue::ArrayQueue;
use magpool::{OwnedPooled, Pool};

pub type Block = [f32; 256];

/// How many blocks the decoder may run ahead.
const AHEAD: usize = 8;

pub struct Stream {
    blocks: Pool<Block>,
    ready: ArrayQueue<OwnedPooled<Block>>,
}

impl Stream {
    pub fn new() -> Self {
        let blocks = Pool::builder(|| [0.0; 256], |block| block.fill(0.0))
            .lazy_reset() // so the decoder clears each block, and the audio thread does not
            .prewarm(AHEAD + 2) // those in the queue, and one for each thread
            .build();
        Self { blocks, ready: ArrayQueue::new(AHEAD) }
    }

    /// For the decoder's thread. False if it is far enough ahead.
    pub fn decode(&self, fill: impl FnOnce(&mut Block)) -> bool {
        if self.ready.is_full() {
            return false;
        }
        let mut block = self.blocks.take_owned();
        fill(&mut block);
        self.ready.push(block).is_ok()
    }

    /// For the audio thread, before it has a deadline. A thread's first use of a pool allocates.
    pub fn join(&self) {
        drop(self.blocks.take());
    }

    /// For the audio callback. The block returns to the pool as its guard drops.
    pub fn play(&self, output: &mut Block) {
        match self.ready.pop() {
            Some(block) => *output = *block,
            None => output.fill(0.0),
        }
    }
}
