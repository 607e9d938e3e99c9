//! What the budget gives to a take, and which idle buffers give way to it.

use super::class::Class;
use super::sizes::Ask;
use super::stock::{Grant, Stock};
use crate::sync::capacity;

/// Beyond this many on the shelf, each new buffer replaces the oldest there. Otherwise a program
/// that takes small buffers and grows them would fill it without end.
const SHELF_LEN: usize = capacity(32, 2);

/// One loan in this many of an odd capacity makes a standard buffer in its place. So odd ones, which
/// need the lock, do not serve a steady load for ever.
const ODD_LOANS: usize = 64;

impl<T> Stock<T> {
    /// For a take that has no one ahead of it. After `None`, nothing is idle, and every class is
    /// suspended.
    pub(super) fn supply(&mut self, ask: Ask) -> Option<Grant<T>> {
        let idle = self.take_from_shelf(ask).or_else(|| self.make_room(ask));
        let grant = idle.map(Grant::Buffer).or_else(|| self.reserve(ask.capacity))?;
        self.resume(ask.capacity);
        Some(grant)
    }

    fn take_from_shelf(&mut self, ask: Ask) -> Option<Vec<T>> {
        let unwanted = match self.shelf.take_within(ask.capacities()) {
            Some(vec) if vec.capacity() == ask.capacity => return Some(vec),
            Some(odd) => {
                self.odd_loans = (self.odd_loans + 1) % ODD_LOANS;
                if self.odd_loans > 0 || !self.allows(odd.capacity(), ask.capacity) {
                    return Some(odd);
                }
                odd
            }
            None if self.shelf.len() > SHELF_LEN => self.shelf.take_oldest()?,
            None => return None,
        };
        self.destroy(unwanted);
        None
    }

    /// Destroys idle buffers until a new one fits in `max_bytes`, unless it meets one that will do.
    fn make_room(&mut self, ask: Ask) -> Option<Vec<T>> {
        let will_do = |vec: &Vec<T>| ask.capacities().contains(&vec.capacity());
        self.hand = self.hand.wrapping_add(1);
        while !self.allows(0, ask.capacity) {
            match self.take_victim() {
                Some(vec) if will_do(&vec) => return Some(vec),
                Some(vec) => self.destroy(vec),
                None => {
                    let mut missed = self.suspend_all();
                    let found = missed.iter().position(will_do).map(|at| missed.swap_remove(at));
                    missed.into_iter().for_each(|vec| self.destroy(vec));
                    return found;
                }
            }
        }
        None
    }

    fn take_victim(&mut self) -> Option<Vec<T>> {
        self.shelf.take_oldest().or_else(|| {
            self.classes.iter().find_map(|_| {
                self.hand %= self.classes.len();
                let victim = self.classes[self.hand].cache.take().map(|block| block.vec);
                self.hand += usize::from(victim.is_none());
                victim
            })
        })
    }

    /// Gives the idle buffers of all the classes, and has each later return go to the budget.
    pub(super) fn suspend_all(&mut self) -> Vec<Vec<T>> {
        let open = self.classes.iter().filter(|class| !class.cache.is_suspended());
        open.flat_map(Class::suspend).collect()
    }

    /// Destroys every idle buffer, and lets go of the classes, which stay suspended for good.
    pub(super) fn clear(&mut self) {
        self.suspend_all().into_iter().for_each(|vec| self.destroy(vec));
        self.classes.clear();
        while let Some(vec) = self.shelf.take_oldest() {
            self.destroy(vec);
        }
    }
}
