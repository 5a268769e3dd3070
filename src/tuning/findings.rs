//! Where a machine falls short of a profile, each with its fix. Nothing here changes anything.

use std::path::Path;

use serde::Serialize;

use super::disk_speed::DiskSpeed;
use super::hardware::{Cpus, Machine, name, read};
use super::profile::{Profile, Rule, Section, Want};

#[derive(Debug, Serialize)]
pub struct Finding {
    pub subject: String,
    pub found: String,
    pub wanted: String,
    pub reason: String,
    pub fix: String,
}

impl Want {
    fn judge(&self, subject: String, found: String, fix: impl ToString) -> Option<Finding> {
        self.rule.correct(&found)?;
        Some(self.finding(subject, found, fix))
    }

    fn finding(&self, subject: String, found: String, fix: impl ToString) -> Finding {
        Finding {
            subject,
            found,
            wanted: self.rule.to_string(),
            reason: self.reason.clone(),
            fix: fix.to_string(),
        }
    }
}

impl Machine {
    pub fn findings(&self, profile: &Profile) -> Vec<Finding> {
        let mut findings = Vec::from_iter(self.deviations(profile).into_iter().map(|each| {
            let fix = each.knob.command(&each.wanted);
            each.want.finding(each.knob.to_string(), each.current, fix)
        }));
        findings.extend(self.of_irqbalance(profile));
        findings.extend(self.of_open_files(profile));
        for directory in &self.data_directories {
            findings.extend(self.of_filesystem(directory, profile));
        }
        findings.extend(self.of_numa());
        findings
    }

    fn of_irqbalance(&self, profile: &Profile) -> Option<Finding> {
        profile.get(Section::Network, "interrupts")?;
        let has_spare = self.cards().iter().any(|card| !card.spare.is_empty());
        (has_spare && self.runs("irqbalance")).then(|| Finding {
            subject: "irqbalance".into(),
            found: "running".into(),
            wanted: "stopped".into(),
            reason: "It moves interrupts back to the cores' CPUs.".into(),
            fix: "systemctl mask --now irqbalance".into(),
        })
    }

    /// A node raises its soft limit to the hard one.
    fn of_open_files(&self, profile: &Profile) -> Option<Finding> {
        let want = profile.get(Section::Limits, "open_files")?;
        let limits = read(&self.root.join("proc/self/limits"))?;
        let hard = limits.split_once("Max open files ")?.1.split(' ').nth(1)?;
        want.judge(
            "this shell's hard limit on open files".into(),
            hard.into(),
            "start the node with bobbin.service, which has its own limit, or raise `ulimit -Hn`",
        )
    }

    fn of_filesystem(&self, directory: &Path, profile: &Profile) -> Option<Finding> {
        let (mount, shown) = (self.mount_of(directory)?, directory.display());
        let kind = profile.get(Section::Filesystem, "type").and_then(|want| {
            let fix = "put log.dirs on a disk of its own, which tuning/xfs.yml prepares";
            want.judge(format!("the file system of {shown}"), mount.kind, fix)
        });
        kind.or_else(|| {
            let want = profile.get(Section::Filesystem, "options")?;
            let options = want.rule.to_string();
            let missing =
                (options.split(',')).filter(|o| !mount.options.iter().any(|has| has == o));
            let missing = Vec::from_iter(missing).join(",");
            let fix =
                format!("add {missing} in /etc/fstab, stop the node, and mount the disk anew");
            let subject = format!("the mount options of {shown}");
            (!missing.is_empty()).then(|| want.finding(subject, mount.options.join(","), fix))
        })
    }

    /// Only for a device that no core is near: cores on several NUMA nodes cannot all be.
    fn of_numa(&self) -> Vec<Finding> {
        let mounts = self
            .data_directories
            .iter()
            .filter_map(|d| self.mount_of(d));
        let disks = mounts.flat_map(|mount| mount.disks);
        let disks = disks.map(|disk| (name(&disk), self.cpus_near(&disk)));
        let cards = self.cards().into_iter().map(|card| (card.name, card.near));
        let list = |cpus: &Cpus| Vec::from_iter(cpus.iter().map(usize::to_string)).join(",");
        let judge = |(device, near): (String, Option<Cpus>)| {
            let near = near.filter(|near| near.is_disjoint(&self.cores))?;
            let want = Want {
                rule: Rule::Equal(format!("some of {}", list(&near))),
                reason: "Every byte crosses from one NUMA node to another.".into(),
            };
            let fix = format!("choose `cores` on the NUMA node of {device}");
            Some(want.finding(format!("cores, for {device}"), list(&self.cores), fix))
        };
        disks.chain(cards).filter_map(judge).collect()
    }
}

impl DiskSpeed {
    pub fn findings(&self, directory: &Path, profile: &Profile) -> Vec<Finding> {
        let figures = [
            ("flush_p99_microseconds", self.flush_p99_microseconds),
            (
                "flushed_megabytes_per_second",
                self.flushed_megabytes_per_second,
            ),
        ];
        let judge = |(key, figure): (&str, u64)| {
            profile.get(Section::Measured, key)?.judge(
                format!("{} of {}", key.replace('_', " "), directory.display()),
                figure.to_string(),
                "stop other writers of this disk, use a faster one, or choose the profile that fits it",
            )
        };
        figures.into_iter().filter_map(judge).collect()
    }
}
