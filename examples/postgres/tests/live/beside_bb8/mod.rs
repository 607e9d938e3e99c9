//! What goes wrong in production, done to bb8 and to magpool.
//!
//! Each test prints what both did: pass `-- --nocapture` to see it.

mod either;
mod faults;
mod loads;
mod proxy;
