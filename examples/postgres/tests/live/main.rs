//! Real drivers, against the real servers that `.ci/postgres` starts.

mod beside_bb8;
mod drivers;
mod lifecycle;
mod server;
