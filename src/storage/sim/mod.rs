//! A fake disk and an executor in virtual time. A seed decides everything that they do.

mod content;
mod disk;
mod executor;
mod file;
mod fs;
mod names;

pub use disk::{FakeDisk, flush_after, write_after};
pub use executor::Executor;
pub use fs::{FakeFs, Fault};
