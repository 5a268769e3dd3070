//! On a made-up `/proc` and `/sys`: two NUMA nodes, a RAID of two drives, and one network card.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::profile::BUILT_IN;
use super::*;

const CARD: &str = "sys/devices/pci0/card";
const DRIVE: &str = "sys/devices/pci0/drive/nvme0n1";
const RAID: &str = "sys/devices/virtual/md0";

/// Drops or adds the last two queues.
const ETHTOOL: &str = r#"#!/bin/sh
cd "$(dirname "$0")/../sys/class/net/$2/queues" || exit
if [ "$4" = 2 ]; then rm rx-2 rx-3; else echo >rx-2; echo >rx-3; fi
"#;

struct Fake {
    root: tempfile::TempDir,
    machine: Machine,
}

impl Fake {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let machine = Machine {
            root: root.path().canonicalize().unwrap(),
            cores: [1, 2].into(),
            data_directories: vec![root.path().join("not/made/yet")],
        };
        let fake = Self { root, machine };
        let device = fake.root.path().metadata().unwrap().dev();
        let number = format!(
            "{}:{}",
            rustix::fs::major(device),
            rustix::fs::minor(device)
        );
        let mount = format!("9 1 {number} / /data rw,noatime - xfs /dev/md0 rw,logbufs=8\n");
        for (path, text) in [
            ("proc/self/mountinfo", &*mount),
            ("proc/self/limits", "Max open files  1024  524288  files\n"),
            ("proc/sys/net/core/somaxconn", "4096\n"),
            ("proc/sys/net/core/netdev_max_backlog", "100000\n"),
            ("proc/sys/net/ipv4/tcp_rmem", "8192 131072 6291456\n"),
            ("proc/sys/vm/swappiness", "60\n"),
            ("proc/sys/vm/dirty_ratio", "0\n"),
            ("sys/devices/system/cpu/online", "0-7\n"),
            (
                "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor",
                "powersave\n",
            ),
            (
                "sys/devices/system/cpu/cpu1/cpufreq/scaling_governor",
                "powersave\n",
            ),
            (
                "sys/kernel/mm/transparent_hugepage/enabled",
                "[always] madvise never\n",
            ),
            (
                "sys/kernel/mm/transparent_hugepage/defrag",
                "always [defer] never\n",
            ),
            ("sys/devices/pci0/local_cpulist", "0-3\n"),
            ("sys/class/net/eth0/operstate", "up\n"),
            ("sys/class/net/lo/operstate", "up\n"),
            (&format!("{DRIVE}/queue/scheduler"), "[mq-deadline] none\n"),
            (&format!("{DRIVE}/nvme0n1p1/partition"), "1\n"),
            (&format!("{RAID}/queue/scheduler"), "none\n"),
            (&format!("{RAID}/queue/read_ahead_kb"), "8192\n"),
            ("run/other", ""),
            ("sbin/ethtool", ETHTOOL),
        ] {
            fake.write(path, text);
        }
        for queue in 0..4 {
            fake.write(&format!("sys/class/net/eth0/queues/rx-{queue}"), "\n");
            fake.write(&format!("{CARD}/msi_irqs/{}", 98 + queue), "msix\n");
        }
        for interrupt in 98..101 {
            fake.write(&format!("proc/irq/{interrupt}/smp_affinity_list"), "0-7\n");
        }
        fake.link(&format!("sys/dev/block/{number}"), RAID);
        fake.link(
            &format!("{RAID}/slaves/nvme0n1p1"),
            &format!("{DRIVE}/nvme0n1p1"),
        );
        fake.link("sys/class/net/eth0/device", CARD);
        let executable = fs::Permissions::from_mode(0o755);
        fs::set_permissions(fake.path("sbin/ethtool"), executable).unwrap();
        fake
    }

    fn path(&self, path: &str) -> PathBuf {
        let path = self.machine.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, path: &str, text: &str) {
        fs::write(self.path(path), text).unwrap();
    }

    fn link(&self, path: &str, to: &str) {
        symlink(self.path(to), self.path(path)).unwrap();
    }

    /// Each file of `/proc` and `/sys`.
    fn files(&self) -> BTreeMap<String, String> {
        let (mut files, mut pending) = (BTreeMap::new(), vec![self.path("proc"), self.path("sys")]);
        while let Some(path) = pending.pop() {
            if path.is_symlink() {
            } else if path.is_dir() {
                pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            } else {
                let name = path.strip_prefix(&self.machine.root).unwrap().display();
                files.insert(name.to_string(), fs::read_to_string(&path).unwrap());
            }
        }
        files
    }

    fn tuner(&self) -> Tuner {
        Tuner::open(&self.machine.root).unwrap()
    }

    fn fixes(&self, profile: &str) -> Vec<String> {
        let root = self.machine.root.to_str().unwrap();
        let findings = self.machine.findings(&Profile::load(profile).unwrap());
        findings.iter().map(|f| f.fix.replace(root, "")).collect()
    }
}

const MOUNT_FIX: &str =
    "add nodiratime,logbsize=256k in /etc/fstab, stop the node, and mount the disk anew";

#[test]
fn the_doctor_names_each_fix_and_changes_nothing() {
    let fake = Fake::new();
    fake.write("proc/77/comm", "irqbalance\n");
    let before = fake.files();
    let expected = [
        "echo 32768 > /proc/sys/net/core/somaxconn",
        "echo '8192 131072 16777216' > /proc/sys/net/ipv4/tcp_rmem",
        "echo 1 > /proc/sys/vm/swappiness",
        &format!("echo 4096 > /{RAID}/queue/read_ahead_kb"),
        &format!("echo none > /{DRIVE}/queue/scheduler"),
        "echo performance > /sys/devices/system/cpu/cpu1/cpufreq/scaling_governor",
        "echo madvise > /sys/kernel/mm/transparent_hugepage/enabled",
        "ethtool -L eth0 combined 2",
        "echo 0 > /proc/irq/98/smp_affinity_list",
        "echo 3 > /proc/irq/99/smp_affinity_list",
        "echo 0 > /proc/irq/100/smp_affinity_list",
        "systemctl mask --now irqbalance",
        MOUNT_FIX,
    ];
    assert_eq!(fake.fixes("nvme"), expected);
    assert_eq!(fake.files(), before);
}

#[test]
fn tuning_leaves_nothing_to_find_and_reverting_restores_the_first_values() {
    let (fake, nvme) = (Fake::new(), Profile::load("nvme").unwrap());
    let (before, fixes) = (fake.files(), fake.fixes("nvme"));
    let steps = fake.tuner().apply(&fake.machine, &nvme).unwrap();
    assert!(steps.iter().all(|step| step.outcome.is_ok()));
    assert_eq!(fake.fixes("nvme"), [MOUNT_FIX]);
    assert!(fake.tuner().apply(&fake.machine, &nvme).unwrap().is_empty());

    fake.write("proc/sys/vm/swappiness", "30\n");
    assert_eq!(fake.tuner().apply(&fake.machine, &nvme).unwrap().len(), 1);
    assert_eq!(fake.tuner().revert().unwrap().len(), fixes.len() - 1);
    for (path, text) in fake.files() {
        let chosen = before[&path].split(['[', ']']).nth(1);
        let is_restored = text == before[&path] || Some(text.trim()) == chosen;
        assert!(is_restored, "{path} has {text}");
    }
    assert_eq!(fake.files().len(), before.len());
    assert!(fake.tuner().revert().unwrap().is_empty());
}

#[test]
fn a_setting_that_fails_holds_up_no_other_and_is_not_reverted() {
    let (fake, nvme) = (Fake::new(), Profile::load("nvme").unwrap());
    fs::remove_file(fake.path("sbin/ethtool")).unwrap();
    let steps = fake.tuner().apply(&fake.machine, &nvme).unwrap();
    assert_eq!(steps.iter().filter(|s| s.outcome.is_err()).count(), 1);
    assert_eq!(
        fake.fixes("nvme"),
        ["ethtool -L eth0 combined 2", MOUNT_FIX]
    );
    let reverted = fake.tuner().revert().unwrap();
    assert!(reverted.iter().all(|step| step.outcome.is_ok()));
}

#[test]
fn profiles_replace_and_drop_common_entries() {
    let fake = Fake::new();
    let mentions = |profile, word| fake.fixes(profile).iter().any(|fix| fix.contains(word));
    assert!(!mentions("cloud", "governor") && !mentions("cloud", "ethtool"));
    assert!(!mentions("HDD", "scheduler"));
    for (name, _) in BUILT_IN {
        assert!(mentions(name, "swappiness"));
    }
}

#[test]
fn cores_far_from_their_devices_and_a_low_file_limit_are_found() {
    let mut fake = Fake::new();
    fake.machine.cores = [5, 6].into();
    fake.write("proc/self/limits", "Max open files  1024  4096  files\n");
    let fixes = fake.fixes("nvme").join("\n");
    for expected in ["NUMA node of nvme0n1", "NUMA node of eth0", "ulimit -Hn"] {
        assert!(fixes.contains(expected), "{fixes}");
    }
}

#[test]
fn an_operators_profile_reads_the_same_however_it_was_saved_and_mistakes_are_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let load = |text: &str| {
        fs::write(&file, text).unwrap();
        Profile::load(file.path().to_str().unwrap()).map_err(|error| format!("{error:#}"))
    };
    let clean = "sysctl:\n  vm.swappiness:\n    equal: 5\n    reason: Ours.\n";
    assert_ne!(load(clean), load(""));
    let saved = format!("\u{feff}{}", clean.replace('\n', "  \r\n\r\n"));
    assert_eq!(load(&saved).unwrap(), load(clean).unwrap());
    for (text, cause) in [
        ("sysclt: {}", "sysclt"),
        ("limits: {files: null}", "open_files"),
        ("disk: {../x: {equal: 1, reason: r}}", "no name"),
        ("disk: {x: {at_least: many, reason: r}}", "whole numbers"),
        ("disk: {x: {equal: 1, at_most: 2, reason: r}}", "one of"),
        ("disk: {x: {equal: 1}}", "reason"),
        ("network: {queues: {equal: 4, reason: r}}", "spare"),
    ] {
        let error = load(text).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_slow_disk_is_a_finding() {
    let speed = DiskSpeed {
        flush_median_microseconds: 900,
        flush_p99_microseconds: 4000,
        flushed_megabytes_per_second: 600,
    };
    let count = |name| (speed.findings(Path::new("d"), &Profile::load(name).unwrap())).len();
    assert_eq!((count("nvme"), count("cloud")), (1, 0));
}
