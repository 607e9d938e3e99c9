//! One value per thread, owned by the container and visible to all threads.

use super::{OnceBox, thread_id, unlikely};
use crate::sync::capacity;
use std::array;
use std::marker::PhantomData;
use std::ops::Deref;

const WIDTH: usize = capacity(64, 2);
const FAN_OUT: usize = capacity(8, 1);

/// A tree of pages indexed by thread id. The first page is inline, and a thread with a high id
/// adds only the pages on its path. A value outlives its thread, and passes to the id's next one.
pub(crate) struct PerThread<V> {
    values: [OnceBox<V>; WIDTH],
    children: [OnceBox<Self>; FAN_OUT],
}

/// The calling thread's value. No other thread has a `Local` to it, since this is not `Send`.
/// The value stays at one address until its container drops.
pub(crate) struct Local<'a, V>(&'a V, PhantomData<*const ()>);

impl<V> PerThread<V> {
    pub(crate) fn new() -> Self {
        thread_id::prepare();
        Self {
            values: array::from_fn(|_| OnceBox::new()),
            children: array::from_fn(|_| OnceBox::new()),
        }
    }

    /// Like `local`, in few enough instructions to inline anywhere, but only for low thread ids.
    #[inline(always)]
    pub(crate) fn local_if_near(&self) -> Option<Local<'_, V>> {
        if let Some(cell) = self.values.get(thread_id::peek())
            && let Some(value) = cell.get()
        {
            return Some(Local(value, PhantomData));
        }
        unlikely();
        None
    }

    /// This thread's value, if it has one. Wait-free.
    #[inline]
    pub(crate) fn local(&self) -> Option<Local<'_, V>> {
        let far = || Some(Local(self.beyond_first_page(thread_id::peek())?, PhantomData));
        self.local_if_near().or_else(far)
    }

    #[inline(never)]
    fn beyond_first_page(&self, id: usize) -> Option<&V> {
        self.cell(id, OnceBox::get)?.get()
    }

    /// This thread's value, made on first use. `None` late in the thread's exit.
    pub(crate) fn local_or(&self, make: impl FnOnce() -> V) -> Option<Local<'_, V>> {
        self.local().or_else(|| {
            let cell = self.cell(thread_id::claim()?, |page| Some(page.get_or_init(Self::new)))?;
            Some(Local(cell.get_or_init(make), PhantomData))
        })
    }

    fn cell(
        &self,
        id: usize,
        open: impl Fn(&OnceBox<Self>) -> Option<&Self>,
    ) -> Option<&OnceBox<V>> {
        let (mut page, mut path) = (self, id / WIDTH);
        while let Some(rest) = path.checked_sub(1) {
            page = open(&page.children[rest.checked_rem(FAN_OUT)?])?;
            path = rest / FAN_OUT;
        }
        Some(&page.values[id % WIDTH])
    }

    /// Calls `f` on each thread's value until it gives `Some`.
    pub(crate) fn find_map<R>(&self, f: &mut impl FnMut(&V) -> Option<R>) -> Option<R> {
        let here = self.values.iter().filter_map(OnceBox::get).find_map(&mut *f);
        here.or_else(|| self.children.iter().find_map(|child| child.get()?.find_map(f)))
    }

    pub(crate) fn for_each(&self, mut f: impl FnMut(&V)) {
        self.find_map(&mut |value| {
            f(value);
            None::<()>
        });
    }
}

impl<'a, V> Local<'a, V> {
    #[inline]
    pub(crate) fn get(self) -> &'a V {
        self.0
    }
}

impl<V> Clone for Local<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Local<'_, V> {}

impl<V> Deref for Local<'_, V> {
    type Target = V;

    #[inline]
    fn deref(&self) -> &V {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_id_has_a_cell_of_its_own() {
        let tree = PerThread::new();
        for id in 0..20_000 {
            let cell = tree.cell(id, |page| Some(page.get_or_init(PerThread::new))).unwrap();
            assert_eq!(*cell.get_or_init(|| id), id);
        }
        let mut seen = Vec::new();
        tree.for_each(|&id| seen.push(id));
        seen.sort_unstable();
        assert!(seen.into_iter().eq(0..20_000));
        assert_eq!(tree.beyond_first_page(usize::MAX), None);
    }
}
