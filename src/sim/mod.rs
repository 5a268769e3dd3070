//! The seeded simulator, which runs whole nodes and their clients on one thread in virtual time.

pub mod world;
