//! Containers of game entities that are found by id, and a population that has been through a churn.

use magpool::{Handle, Pool, Pooled};
use slotmap::{DefaultKey, SlotMap};

/// A small game object of 32 bytes, which allocates nothing.
pub type Entity = [u64; 4];

/// What a pass does to each.
#[inline(always)]
pub fn step(entity: &mut Entity) {
    entity[0] = entity[0].wrapping_add(entity[1] | 1);
}

pub trait Container {
    const NAME: &str;
    type Id: Copy;
    fn with_room_for(entities: usize) -> Self;
    fn insert(&mut self) -> Self::Id;
    fn release(&mut self, id: Self::Id);
    fn read(&self, id: Self::Id) -> u64;
    /// The fastest way to meet every entity.
    fn pass(&mut self);
}

/// Only its pass makes use of `&mut`.
impl Container for Pool<Entity> {
    const NAME: &str = "magpool";
    type Id = Handle<Entity>;

    fn with_room_for(_: usize) -> Self {
        Pool::new(Entity::default, |entity| *entity = Entity::default())
    }

    #[inline]
    fn insert(&mut self) -> Self::Id {
        Pooled::into_handle(self.take())
    }

    #[inline]
    fn release(&mut self, id: Self::Id) {
        Pool::release(self, id).unwrap();
    }

    #[inline]
    fn read(&self, id: Self::Id) -> u64 {
        self.get(id).unwrap()[0]
    }

    fn pass(&mut self) {
        self.live_mut().iter_mut().for_each(|(_, entity)| step(entity));
    }
}

pub type Slots = SlotMap<DefaultKey, Entity>;

impl Container for Slots {
    const NAME: &str = "slotmap";
    type Id = DefaultKey;

    fn with_room_for(entities: usize) -> Self {
        Self::with_capacity(entities)
    }

    #[inline]
    fn insert(&mut self) -> Self::Id {
        SlotMap::insert(self, Entity::default())
    }

    #[inline]
    fn release(&mut self, id: Self::Id) {
        self.remove(id).unwrap();
    }

    #[inline]
    fn read(&self, id: Self::Id) -> u64 {
        self[id][0]
    }

    fn pass(&mut self) {
        self.iter_mut().for_each(|(_, entity)| step(entity));
    }
}

pub type Slab = sharded_slab::Slab<Entity>;

impl Container for Slab {
    const NAME: &str = "sharded-slab";
    type Id = usize;

    fn with_room_for(_: usize) -> Self {
        Self::new()
    }

    #[inline]
    fn insert(&mut self) -> Self::Id {
        Slab::insert(self, Entity::default()).unwrap()
    }

    #[inline]
    fn release(&mut self, id: Self::Id) {
        assert!(self.remove(id));
    }

    #[inline]
    fn read(&self, id: Self::Id) -> u64 {
        self.get(id).unwrap()[0]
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
