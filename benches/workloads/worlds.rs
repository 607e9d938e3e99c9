//! Containers of game entities that are found by id, and a population that has been through a churn.

use magpool::{EntityId, EntityPool, Handle, Pool, Pooled};
use slotmap::{DefaultKey, SlotMap};

pub trait Object: Clone + Default + 'static {
    /// Leaves what `default` makes.
    fn reset(&mut self);
    /// What a spawn does to it.
    fn set_up(&mut self);
    /// What a pass does to it.
    fn step(&mut self);
    fn read(&self) -> u64;
}

/// A small game object of 32 bytes, which allocates nothing.
pub type Plain = [u64; 4];

impl Object for Plain {
    #[inline(always)]
    fn reset(&mut self) {
        *self = Self::default();
    }

    #[inline(always)]
    fn set_up(&mut self) {
        self[1] = 1;
    }

    #[inline(always)]
    fn step(&mut self) {
        self[0] = self[0].wrapping_add(self[1] | 1);
    }

    #[inline(always)]
    fn read(&self) -> u64 {
        self[0]
    }
}

/// One of 32 bytes that owns an allocation.
#[derive(Default)]
pub struct WithVec {
    position: u64,
    path: Vec<u32>,
}

impl Clone for WithVec {
    #[inline]
    fn clone(&self) -> Self {
        Self { position: self.position, path: self.path.clone() }
    }

    #[inline]
    fn clone_from(&mut self, source: &Self) {
        self.position = source.position;
        self.path.clone_from(&source.path);
    }
}

impl Object for WithVec {
    #[inline(always)]
    fn reset(&mut self) {
        self.position = 0;
        self.path.clear();
    }

    #[inline(always)]
    fn set_up(&mut self) {
        self.path.extend([1, 2, 3, 4]);
    }

    #[inline(always)]
    fn step(&mut self) {
        self.position += 1;
    }

    #[inline(always)]
    fn read(&self) -> u64 {
        self.position
    }
}

#[inline(always)]
fn spawned<O: Object>() -> O {
    let mut object = O::default();
    object.set_up();
    object
}

pub trait Container {
    const NAME: &str;
    type Id: Copy;
    fn with_room_for(entities: usize) -> Self;
    fn insert(&mut self) -> Self::Id;
    fn release(&mut self, id: Self::Id);
    fn read(&self, id: Self::Id) -> u64;
    fn pass(&mut self);
}

impl<O: Object> Container for EntityPool<O> {
    const NAME: &str = "magpool";
    type Id = EntityId<O>;

    fn with_room_for(entities: usize) -> Self {
        let mut pool = Self::new(O::default, O::reset);
        pool.prewarm(entities);
        pool
    }

    #[inline]
    fn insert(&mut self) -> Self::Id {
        let (id, object) = self.spawn().unwrap();
        object.set_up();
        id
    }

    #[inline]
    fn release(&mut self, id: Self::Id) {
        assert!(EntityPool::release(self, id));
    }

    #[inline]
    fn read(&self, id: Self::Id) -> u64 {
        self[id].read()
    }

    fn pass(&mut self) {
        for (_, object) in self.iter_mut() {
            object.step();
        }
    }
}

impl Container for Pool<Plain> {
    const NAME: &str = "magpool";
    type Id = Handle<Plain>;

    fn with_room_for(_: usize) -> Self {
        Pool::new(Plain::default, Plain::reset)
    }

    #[inline]
    fn insert(&mut self) -> Self::Id {
        let mut object = self.take();
        object.set_up();
        Pooled::into_handle(object)
    }

    #[inline]
    fn release(&mut self, id: Self::Id) {
        Pool::release(self, id).unwrap();
    }

    #[inline]
    fn read(&self, id: Self::Id) -> u64 {
        self.get(id).unwrap().read()
    }

    fn pass(&mut self) {
        assert!(self.for_each(|mut object| object.step()).is_empty());
    }
}

pub type Slots<O> = SlotMap<DefaultKey, O>;

impl<O: Object> Container for Slots<O> {
    const NAME: &str = "slotmap";
    type Id = DefaultKey;

    fn with_room_for(entities: usize) -> Self {
        Self::with_capacity(entities)
    }

    #[inline]
    fn insert(&mut self) -> Self::Id {
        SlotMap::insert(self, spawned())
    }

    #[inline]
    fn release(&mut self, id: Self::Id) {
        self.remove(id).unwrap();
    }

    #[inline]
    fn read(&self, id: Self::Id) -> u64 {
        self[id].read()
    }

    fn pass(&mut self) {
        for (_, object) in self.iter_mut() {
            object.step();
        }
    }
}

pub type Slab = sharded_slab::Slab<Plain>;

impl Container for Slab {
    const NAME: &str = "sharded-slab";
    type Id = usize;

    fn with_room_for(_: usize) -> Self {
        Self::new()
    }

    #[inline]
    fn insert(&mut self) -> Self::Id {
        Slab::insert(self, spawned()).unwrap()
    }

    #[inline]
    fn release(&mut self, id: Self::Id) {
        assert!(self.remove(id));
    }

    #[inline]
    fn read(&self, id: Self::Id) -> u64 {
        self.get(id).unwrap().read()
    }

    /// It has no pass that writes.
    fn pass(&mut self) {
        std::hint::black_box(self.unique_iter().fold(0, |bits, entity| bits | entity[0]));
    }
}

pub struct World<C: Container> {
    pub container: C,
    pub ids: Vec<C::Id>,
    pub rng: fastrand::Rng,
}

impl<C: Container> World<C> {
    /// A hundred times over, a random tenth of the entities dies and is then replaced. `ids` is an empty list to use.
    pub fn churned(entities: usize, mut ids: Vec<C::Id>) -> Self {
        let mut container = C::with_room_for(entities);
        ids.extend((0..entities).map(|_| container.insert()));
        let mut world = Self { container, ids, rng: fastrand::Rng::with_seed(7) };
        for _ in 0..100 {
            world.thin_out(entities - entities / 10);
            world.ids.resize_with(entities, || world.container.insert());
        }
        world
    }

    /// Releases all but so many, chosen at random.
    pub fn thin_out(&mut self, survivors: usize) {
        while self.ids.len() > survivors {
            let id = self.ids.swap_remove(self.rng.usize(..self.ids.len()));
            self.container.release(id);
        }
    }
}
