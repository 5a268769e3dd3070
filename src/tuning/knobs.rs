//! The kernel's settings that differ from a profile. Those that the machine lacks are left out.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::hardware::{Machine, read};
use super::profile::{Profile, Rule, Section, Want};

/// Something that can be set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Knob {
    File(PathBuf),
    /// The kernel refuses this for an interrupt that it places itself.
    Interrupt(PathBuf),
    /// Of the network card with this name.
    Queues(String),
}

pub(super) struct Deviation {
    pub knob: Knob,
    pub current: String,
    pub wanted: String,
    pub want: Want,
}

impl Machine {
    pub(super) fn deviations(&self, profile: &Profile) -> Vec<Deviation> {
        let mut all = self.of_files(profile);
        all.extend(self.of_queues(profile));
        all.extend(self.of_interrupts(profile));
        all
    }

    pub(super) fn of_files(&self, profile: &Profile) -> Vec<Deviation> {
        let mounts = self
            .data_directories
            .iter()
            .filter_map(|d| self.mount_of(d));
        let mut disks = Vec::from_iter(mounts.flat_map(|mount| mount.disks));
        disks.sort();
        disks.dedup();
        let cpu = |cpu| {
            self.root
                .join(format!("sys/devices/system/cpu/cpu{cpu}/cpufreq"))
        };
        let huge_pages = self.root.join("sys/kernel/mm/transparent_hugepage");
        let places = [
            (Section::Sysctl, vec![self.root.join("proc/sys")]),
            (
                Section::Disk,
                disks.iter().map(|d| d.join("queue")).collect(),
            ),
            (Section::Cpu, self.cores.iter().map(cpu).collect()),
            (Section::HugePages, vec![huge_pages]),
        ];
        let mut found = Vec::new();
        for (section, directories) in places {
            for (key, want) in profile.section(section) {
                let files = directories.iter().map(|d| d.join(key.replace('.', "/")));
                found.extend(files.filter_map(|file| compare(file, Knob::File, want.clone())));
            }
        }
        found
    }

    /// Drivers begin with a queue for each CPU, or with all that the card has; so none is added.
    pub(super) fn of_queues(&self, profile: &Profile) -> Vec<Deviation> {
        let Some(Want { reason, .. }) = profile.get(Section::Network, "queues") else {
            return Vec::new();
        };
        let cards = self.cards().into_iter();
        let crowded = cards.filter(|card| (1..card.queues).contains(&card.spare.len()));
        Vec::from_iter(crowded.map(|card| Deviation {
            knob: Knob::Queues(card.name),
            current: card.queues.to_string(),
            wanted: card.spare.len().to_string(),
            want: Want {
                rule: Rule::AtMost(vec![card.spare.len() as u64]),
                reason: reason.clone(),
            },
        }))
    }

    /// Without spare CPUs the kernel's own spread stays.
    pub(super) fn of_interrupts(&self, profile: &Profile) -> Vec<Deviation> {
        let Some(Want { reason, .. }) = profile.get(Section::Network, "interrupts") else {
            return Vec::new();
        };
        let mut found = Vec::new();
        for card in self.cards() {
            for (file, cpu) in card.interrupts.into_iter().zip(card.spare.iter().cycle()) {
                let (rule, reason) = (Rule::Equal(cpu.to_string()), reason.clone());
                found.extend(compare(file, Knob::Interrupt, Want { rule, reason }));
            }
        }
        found
    }
}

fn compare(file: PathBuf, knob: fn(PathBuf) -> Knob, want: Want) -> Option<Deviation> {
    let text = read(&file)?;
    // Some files list the choices, with the current one in brackets.
    let chosen = text.split(['[', ']']).nth(1);
    let current = chosen.unwrap_or(&text).to_owned();
    let wanted = want.rule.correct(&current)?;
    // A device that is made of others has no scheduler of its own.
    let has_no_choice = file.ends_with("queue/scheduler") && chosen.is_none();
    (!has_no_choice).then(|| Deviation {
        knob: knob(file),
        current,
        wanted,
        want,
    })
}

impl Knob {
    /// A shell command that sets it.
    pub fn command(&self, value: &str) -> String {
        let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
        match self {
            Self::File(path) | Self::Interrupt(path) => {
                format!(
                    "echo {} > {}",
                    quoted(value),
                    quoted(&path.to_string_lossy())
                )
            }
            Self::Queues(card) => format!("ethtool -L {} combined {value}", quoted(card)),
        }
    }
}

impl std::fmt::Display for Knob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(path) | Self::Interrupt(path) => path.display().fmt(f),
            Self::Queues(card) => write!(f, "the number of queues of {card}"),
        }
    }
}
