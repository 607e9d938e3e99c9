//! The buffers of one capacity, as the budget sees them.

use super::block::Block;
use super::sizes::bytes;
use crate::engine::Engine;
use crate::store::{Quota, Room};
use crate::sync::Arc;
use std::num::NonZeroUsize;

pub(super) struct Class<T> {
    pub(super) engine: Arc<Engine<Block<T>>>,
    pub(super) capacity: usize,
    is_diverted: bool,
}

impl<T: 'static> Class<T> {
    pub(super) fn new(capacity: usize, idle_room: Option<&Arc<Quota>>) -> Self {
        let room = match (idle_room, NonZeroUsize::new(bytes::<T>(capacity))) {
            (Some(quota), Some(weight)) => Room::Shared(Arc::clone(quota), weight),
            _ => Room::Unlimited,
        };
        let engine = Arc::new(Engine::member(room, Block::overflow));
        Self { engine, capacity, is_diverted: false }
    }
}

impl<T> Class<T> {
    pub(super) fn idle_bytes(&self) -> usize {
        bytes::<T>(self.capacity).saturating_mul(self.engine.idle())
    }

    /// It can miss a buffer that is on the move.
    pub(super) fn take_idle(&self) -> Option<Vec<T>> {
        Some(Block::loosen(self.engine.take_unchecked()?).vec)
    }

    /// Gives the idle buffers of all the classes, and has each later return go to the budget.
    pub(super) fn divert_all(classes: &mut [Self]) -> Vec<Vec<T>> {
        let open = classes.iter().filter(|class| !class.is_diverted).map(|class| &*class.engine);
        let idle = || open.clone().flat_map(Engine::divert).map(|node| Block::loosen(node).vec);
        let idle = Engine::visit_together(open.clone(), || idle().collect());
        classes.iter_mut().for_each(|class| class.is_diverted = true);
        idle
    }

    pub(super) fn resume(&mut self) {
        if std::mem::take(&mut self.is_diverted) {
            self.engine.resume();
        }
    }
}
