//! Small ids for objects in use: a thin typed layer over the engine's handle table.

mod borrow;
mod id;
mod pool;
#[cfg(all(test, not(loom)))]
mod tests;

pub use borrow::{Ref, RefMut};
pub use id::{Handle, HandleError};
