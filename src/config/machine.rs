//! What the machine offers, and the cores and memory that a node takes of it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity};

use super::ConfigError;
use super::kind::items;
use super::values::Values;

/// Clients pay for every broker, so more cores than this must be asked for.
const MAX_DEFAULT_CORES: usize = 8;
/// With more physical cores than this, one is left to the kernel and the controller.
const MAX_CORES_WITHOUT_SPARE: usize = 4;
/// A longer `cores` list stops the start.
const MAX_CORES: usize = CpuSet::MAX_CPU;
/// Less stops the start.
const MIN_MEMORY_PER_CORE: u64 = 32 << 20;

pub(super) struct Machine {
    /// The CPUs in the process's affinity mask.
    pub cpus: Vec<usize>,
    /// One of those CPUs for each physical core.
    pub physical: Vec<usize>,
    /// How many CPUs the cgroup's quota keeps busy.
    pub cpu_quota: usize,
    /// RAM, or the cgroup's limit if that is lower.
    pub memory_bytes: u64,
    pub host_name: String,
}

impl Machine {
    pub fn probe() -> Result<Self, ConfigError> {
        let mask = sched_getaffinity(Some(rustix::process::getpid())).map_err(|cause| {
            ConfigError::Conflict(format!("Cannot read the process's CPU affinity: {cause}"))
        })?;
        let cpus: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&c| mask.is_set(c)).collect();
        let system = rustix::system::sysinfo();
        let ram = system.totalram as u64 * u64::from(system.mem_unit);
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let limit = cgroup_memory_limit(Path::new("/sys/fs/cgroup"), &groups);
        Ok(Self {
            physical: one_per_physical_core(Path::new("/sys/devices/system/cpu"), &cpus),
            cpu_quota: std::thread::available_parallelism().map_or(cpus.len(), usize::from),
            cpus,
            memory_bytes: ram.min(limit.unwrap_or(ram)),
            host_name: rustix::system::uname().nodename().to_string_lossy().into(),
        })
    }

    /// The values of `cores` and `memory.bytes`.
    pub fn share(&self, values: &Values) -> Result<(Vec<usize>, u64), ConfigError> {
        let given_memory = values.optional("memory.bytes");
        let memory = given_memory.unwrap_or(self.memory_bytes / 4);
        let cores = match values.given("cores") {
            Some(list) => self
                .parse_cores(list)
                .map_err(|why| values.invalid("cores", why))?,
            None if given_memory.is_some() => self.default_cores(usize::MAX),
            // A small container starts with no settings, on fewer cores.
            None => self.default_cores((memory / MIN_MEMORY_PER_CORE).max(1) as usize),
        };
        let needed = cores.len() as u64 * MIN_MEMORY_PER_CORE;
        if memory < needed {
            return Err(ConfigError::Conflict(format!(
                "memory.bytes is {memory}, but each core needs 32 MiB and cores has {}. \
                 Set memory.bytes to at least {needed}, or use fewer cores",
                cores.len()
            )));
        }
        Ok((cores, memory))
    }

    fn default_cores(&self, most: usize) -> Vec<usize> {
        // The first CPU is the spare, since it tends to get the most interrupts.
        let spare = usize::from(self.physical.len() > MAX_CORES_WITHOUT_SPARE);
        let count = most.min(self.cpu_quota).min(MAX_DEFAULT_CORES);
        self.physical[spare..].iter().copied().take(count).collect()
    }

    fn parse_cores(&self, list: &str) -> Result<Vec<usize>, String> {
        const FORM: &str = "Expected CPU numbers such as 0, 0-7 or 2,4,6";
        let mut cores = Vec::new();
        for item in items(list) {
            for cpu in cpu_range(item).ok_or(FORM)? {
                if !self.cpus.contains(&cpu) {
                    return Err(format!(
                        "This process may not run on CPU {cpu}. \
                         The setting lists CPU numbers, not a count; choose from {:?}",
                        self.cpus
                    ));
                }
                if cores.len() == MAX_CORES {
                    return Err(format!("A node has at most {MAX_CORES} cores"));
                }
                cores.push(cpu);
            }
        }
        if cores.is_empty() {
            return Err(FORM.into());
        }
        Ok(cores)
    }
}

/// Parses `first`, `first-last` or `first-last:step`.
pub fn cpu_range(item: &str) -> Option<impl Iterator<Item = usize>> {
    let (range, step) = item.split_once(':').unwrap_or((item, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let [first, last, step] = [first, last, step].map(|n| n.trim().parse::<usize>().ok());
    let (first, last, step) = (first?, last?, step?);
    (first <= last && step > 0).then(|| (first..=last).step_by(step))
}

/// A CPU whose topology is hidden counts as a core of its own.
fn one_per_physical_core(sysfs: &Path, cpus: &[usize]) -> Vec<usize> {
    let mut seen = BTreeSet::new();
    let is_first = |cpu: &usize| {
        let siblings = sysfs.join(format!("cpu{cpu}/topology/thread_siblings_list"));
        fs::read_to_string(siblings).map_or(true, |siblings| seen.insert(siblings))
    };
    cpus.iter().copied().filter(is_first).collect()
}

/// The lowest limit on the process's cgroup and those above it. `groups` is `/proc/self/cgroup`.
fn cgroup_memory_limit(root: &Path, groups: &str) -> Option<u64> {
    let lowest = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => ("", "memory.max"),
            "memory" => ("memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit = |group| {
            let text = fs::read_to_string(root.join(mount).join(group).join(file)).ok()?;
            text.trim().parse::<u64>().ok()
        };
        Path::new(group).ancestors().filter_map(limit).min()
    };
    groups.lines().filter_map(lowest).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn the_lowest_memory_limit_above_the_process_counts() {
        let root = tree(&[
            ("a/memory.max", "1000\n"),
            ("a/b/memory.max", "2000\n"),
            ("a/b/c/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
        ]);
        let limit = |groups| cgroup_memory_limit(root.path(), groups);
        assert_eq!(limit("0::/a/b/c\n"), Some(1000));
        assert_eq!(limit("0::/other\n"), None);
        // A version 1 container sees its own group at the root, under the host's name for it.
        assert_eq!(limit("5:cpu:/a\n4:memory:/docker/1f\n0::/\n"), Some(500));
    }

    #[test]
    fn sibling_threads_count_as_one_core() {
        let root = tree(&[
            ("cpu1/topology/thread_siblings_list", "1,3\n"),
            ("cpu2/topology/thread_siblings_list", "0,2\n"),
            ("cpu3/topology/thread_siblings_list", "1,3\n"),
        ]);
        assert_eq!(one_per_physical_core(root.path(), &[1, 2, 3, 4]), [1, 2, 4]);
    }
}
