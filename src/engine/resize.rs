//! Changing `max_size` while the pool is in use.

use super::{CLOSED, Engine, Locked, Node, WANTED};
use crate::error::ResizeError;
use crate::store::Age;
use crate::sync::Arc;
use crate::unwind::Deferred;
use std::iter;

impl<T> Engine<T> {
    pub(crate) fn max_size(&self) -> Option<usize> {
        self.locked.lock().max_size
    }

    /// How many more objects must go to get down to `max_size`.
    pub(super) fn surplus(&self, locked: &Locked<T>) -> usize {
        self.size.excess().saturating_sub(locked.condemned)
    }

    pub(crate) fn set_max_size(this: &Arc<Self>, objects: usize) -> Result<(), ResizeError> {
        let mut locked = this.locked.lock();
        let old = locked.max_size.ok_or(ResizeError::Uncapped)?;
        if objects == 0 {
            return Err(ResizeError::Zero);
        }
        locked.max_size = Some(objects);
        this.size.change_max(old, objects);

        let (mut condemned, surplus) = (Vec::new(), this.surplus(&locked));
        if surplus > 0 && this.signal() != CLOSED {
            this.raise(&locked, WANTED);
            this.store.search(Age::Stale, |node| {
                condemned.push(node);
                (condemned.len() == surplus).then_some(())
            });
            locked.condemned += condemned.len();
        }
        let wakes: Vec<_> = iter::from_fn(|| Self::serve_capacity(this, &mut locked)).collect();
        this.unlock(locked);

        Deferred::scope(|panics| {
            condemned.into_iter().for_each(|node| Self::destroy_condemned(node, panics));
            wakes.into_iter().flatten().for_each(|wake| _ = panics.run(|| wake.wake()));
        });
        if objects < old {
            this.shrink_bookkeeping();
        }
        Ok(())
    }

    pub(super) fn destroy_condemned(node: Node<T>, panics: &mut Deferred) {
        let this = node.empty(panics).into_engine();
        // Both counts fall under one lock, or a racing return would misjudge the surplus.
        let mut locked = this.locked.lock();
        locked.condemned -= 1;
        let left = this.size.shrink();
        drop(locked);
        panics.run(|| Self::permit_ended(&this, left));
    }
}
