//! The machine under a node: what a hardware profile wants of it, what it has, and changing that.
//!
//! Kernel files are found below a root, so that tests can stand a directory in for `/`.

mod apply;
mod disk_speed;
mod findings;
mod hardware;
mod knobs;
mod profile;
#[cfg(test)]
mod tests;

pub use apply::{Step, Tuner};
pub use disk_speed::DiskSpeed;
pub use findings::Finding;
pub use hardware::Machine;
pub use profile::Profile;
