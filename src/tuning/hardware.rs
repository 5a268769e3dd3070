//! Finding the CPUs, disks and network cards that a node uses. This only reads.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::profile::words;
use crate::config::cpu_range;

pub(super) type Cpus = BTreeSet<usize>;

/// Fewer spare CPUs would limit the network, so the card is then left as it is.
const MAX_CORES_PER_SPARE: usize = 4;

pub struct Machine {
    /// What `/proc` and `/sys` are in.
    pub root: PathBuf,
    /// The node's `cores`.
    pub cores: Cpus,
    pub data_directories: Vec<PathBuf>,
}

pub(super) struct Mount {
    pub kind: String,
    pub options: Vec<String>,
    /// In `/sys`: the whole device, and after it those that it is made of.
    pub disks: Vec<PathBuf>,
}

pub(super) struct Card {
    pub name: String,
    pub queues: usize,
    /// The files that hold its interrupts' CPUs.
    pub interrupts: Vec<PathBuf>,
    /// The CPUs that run no core; those of its NUMA node, if they are enough.
    pub spare: Vec<usize>,
    pub near: Option<Cpus>,
}

impl Machine {
    /// The device that holds the directory, or that will once it is made.
    pub(super) fn mount_of(&self, directory: &Path) -> Option<Mount> {
        let device = nearest_existing(directory).metadata().ok()?.dev();
        let number = format!(
            "{}:{}",
            rustix::fs::major(device),
            rustix::fs::minor(device)
        );
        let mounts = fs::read(self.root.join("proc/self/mountinfo")).ok()?;
        let mounts = String::from_utf8_lossy(&mounts);
        let line = (mounts.lines()).rfind(|line| line.split(' ').nth(2) == Some(&number))?;
        let (of_mount, of_filesystem) = line.split_once(" - ")?;
        let options = [
            of_mount.split(' ').nth(5)?,
            of_filesystem.split(' ').nth(2)?,
        ];
        let mut disks = Vec::new();
        add_disks(&self.root.join("sys/dev/block").join(number), &mut disks);
        Some(Mount {
            kind: of_filesystem.split(' ').next()?.into(),
            options: options.join(",").split(',').map(Into::into).collect(),
            disks,
        })
    }

    /// The real ones that are up.
    pub(super) fn cards(&self) -> Vec<Card> {
        let online = cpus(&self.root.join("sys/devices/system/cpu/online")).unwrap_or_default();
        let is_enough = |cpus: &Vec<usize>| cpus.len() * MAX_CORES_PER_SPARE >= self.cores.len();
        let card = |path: PathBuf| {
            let device = path.join("device").canonicalize().ok()?;
            read(&path.join("operstate")).filter(|state| state == "up")?;
            let vectors = self.upward(&device, "msi_irqs");
            let mut numbers: Vec<u32> = (vectors.iter().flat_map(|vectors| entries(vectors)))
                .filter_map(|vector| name(&vector).parse().ok())
                .collect();
            numbers.sort_unstable();
            let file = |number| {
                self.root
                    .join(format!("proc/irq/{number}/smp_affinity_list"))
            };
            let near = self.cpus_near(&device);
            let (close, far): (Vec<_>, Vec<_>) = (online.difference(&self.cores))
                .partition(|cpu| near.as_ref().is_some_and(|near| near.contains(cpu)));
            let queues = entries(&path.join("queues"));
            Some(Card {
                name: name(&path),
                queues: queues.iter().filter(|q| name(q).starts_with("rx-")).count(),
                interrupts: numbers
                    .into_iter()
                    .map(file)
                    .filter(|f| f.exists())
                    .collect(),
                spare: [close, far].into_iter().find(is_enough).unwrap_or_default(),
                near,
            })
        };
        let interfaces = entries(&self.root.join("sys/class/net"));
        interfaces.into_iter().filter_map(card).collect()
    }

    /// Those of a device's NUMA node.
    pub(super) fn cpus_near(&self, device: &Path) -> Option<Cpus> {
        cpus(&self.upward(device, "local_cpulist")?)
    }

    /// A file of the device, or of the PCI function that it hangs on.
    fn upward(&self, device: &Path, file: &str) -> Option<PathBuf> {
        let devices = self.root.join("sys/devices").canonicalize().ok()?;
        let parents = device.ancestors().take_while(|up| up.starts_with(&devices));
        parents.map(|up| up.join(file)).find(|path| path.exists())
    }

    pub(super) fn runs(&self, program: &str) -> bool {
        let is_it = |process: &PathBuf| read(&process.join("comm")).as_deref() == Some(program);
        entries(&self.root.join("proc")).iter().any(is_it)
    }
}

fn add_disks(link: &Path, disks: &mut Vec<PathBuf>) {
    let Ok(mut device) = link.canonicalize() else {
        return;
    };
    if device.join("partition").exists() {
        device.pop();
    }
    if !disks.contains(&device) {
        disks.push(device.clone());
        for part in entries(&device.join("slaves")) {
            add_disks(&part, disks);
        }
    }
}

pub(super) fn nearest_existing(directory: &Path) -> &Path {
    let found = directory.ancestors().find(|path| path.exists());
    found.unwrap_or(Path::new("."))
}

/// In order, and none of a directory that is not there.
fn entries(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.sort();
    paths
}

pub(super) fn name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

/// A kernel's file that is missing stands for something that the machine lacks.
pub(super) fn read(path: &Path) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| words(&text))
}

fn cpus(path: &Path) -> Option<Cpus> {
    let list = read(path)?;
    let ranges: Option<Vec<_>> = list.split(',').map(cpu_range).collect();
    Some(ranges?.into_iter().flatten().collect())
}
