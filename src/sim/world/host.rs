//! Machines: their addresses, their wall clocks, and whether they and their disks work.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Process, elapsed, net, with};
use crate::storage::sim::FakeFs;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host(pub u8);

pub(super) type Hosts = BTreeMap<Host, Machine>;

#[derive(Default)]
pub(super) struct Machine {
    off: bool,
    clock_error: i64,
    disks_resume: Duration,
    mounts: BTreeMap<PathBuf, FakeFs>,
}

impl Host {
    /// Where the test itself runs. No fault hits it.
    pub const OUTSIDE: Self = Self(0);

    pub fn current() -> Self {
        Process::current().host()
    }

    /// From a block that is kept for documentation.
    pub fn address(self) -> Ipv4Addr {
        Ipv4Addr::new(192, 0, 2, self.0)
    }

    pub fn named(address: &str) -> Option<Self> {
        let address: Ipv4Addr = address.parse().ok()?;
        Some(Self(address.octets()[3])).filter(|host| host.address() == address)
    }

    fn machine<T>(self, action: impl FnOnce(&mut Machine) -> T) -> T {
        with(|world| action(world.hosts.borrow_mut().entry(self).or_default()))
    }

    pub fn has_power(self) -> bool {
        self.machine(|machine| !machine.off)
    }

    /// A process that is killed while its host is off tells its peers nothing.
    pub fn set_power(self, on: bool) {
        self.machine(|machine| machine.off = !on);
        net::wake_all();
    }

    pub(super) fn clock_error(self) -> i64 {
        self.machine(|machine| machine.clock_error)
    }

    /// From now on its wall clock is ahead by this much.
    pub fn set_clock_error(self, milliseconds: i64) {
        self.machine(|machine| machine.clock_error = milliseconds);
    }

    pub fn mount(self, path: PathBuf, disk: FakeFs) {
        self.machine(|machine| machine.mounts.insert(path, disk));
    }

    pub fn disk_at(self, path: &Path) -> FakeFs {
        self.machine(|machine| machine.mounts[path].clone())
    }

    /// No operation on its disks ends before `duration` has passed, or this is called again.
    pub fn stall_disks(self, duration: Duration) {
        let resume = elapsed() + duration;
        self.machine(|machine| machine.disks_resume = resume);
    }

    pub(super) fn disks_are_stalled(self) -> bool {
        self.machine(|machine| machine.disks_resume) > elapsed()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address().fmt(f)
    }
}
