//! Giving the kernel a profile's settings, and taking them back.
//!
//! What they replace is noted under `/run`. So the note ends with the boot, as the settings do.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::hardware::Machine;
use super::knobs::Knob;
use super::profile::Profile;

const NOTE: &str = "run/bobbin-tune.json";
const NOTE_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Note {
    version: u32,
    /// In the order of the changes.
    originals: Vec<(Knob, String)>,
}

/// One change that was tried.
pub struct Step {
    pub what: String,
    pub outcome: io::Result<()>,
    /// A failure is the kernel's own choice, and no fault.
    pub is_optional: bool,
}

pub struct Tuner {
    root: PathBuf,
    note: Note,
}

impl Tuner {
    pub fn open(root: &Path) -> anyhow::Result<Self> {
        let path = root.join(NOTE);
        let note = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Note {
                version: NOTE_VERSION,
                originals: Vec::new(),
            }),
            bytes => bytes.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        };
        let note = note.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            note.version == NOTE_VERSION,
            "{} is from a later release; revert with that one, or reboot",
            path.display()
        );
        let root = root.into();
        Ok(Self { root, note })
    }

    pub fn apply(&mut self, machine: &Machine, profile: &Profile) -> anyhow::Result<Vec<Step>> {
        let mut steps = Vec::new();
        // A card's interrupts change with its queues, so they are looked at afterwards.
        for find in [
            Machine::of_files,
            Machine::of_queues,
            Machine::of_interrupts,
        ] {
            let found = find(machine, profile);
            let known = self.note.originals.len();
            for change in &found {
                if !self
                    .note
                    .originals
                    .iter()
                    .any(|(knob, _)| *knob == change.knob)
                {
                    let original = (change.knob.clone(), change.current.clone());
                    self.note.originals.push(original);
                }
            }
            self.save()?;
            let fresh = self.note.originals.split_off(known);
            for change in found {
                let step = self.set(&change.knob, &change.wanted);
                let original = fresh.iter().find(|(knob, _)| *knob == change.knob);
                (self.note.originals).extend(original.filter(|_| step.outcome.is_ok()).cloned());
                steps.push(step);
            }
        }
        self.save().map(|()| steps)
    }

    /// What cannot be taken back stays noted.
    pub fn revert(&mut self) -> anyhow::Result<Vec<Step>> {
        let mut steps = Vec::new();
        for (knob, original) in std::mem::take(&mut self.note.originals).into_iter().rev() {
            let step = self.set(&knob, &original);
            if step.outcome.is_err() && !step.is_optional {
                self.note.originals.insert(0, (knob, original));
            }
            steps.push(step);
        }
        self.save().map(|()| steps)
    }

    fn save(&self) -> anyhow::Result<()> {
        let path = self.root.join(NOTE);
        fs::write(&path, serde_json::to_vec(&self.note)?)
            .with_context(|| format!("cannot write {}; tuning needs root", path.display()))
    }

    fn set(&self, knob: &Knob, value: &str) -> Step {
        let outcome = match knob {
            Knob::File(path) | Knob::Interrupt(path) => fs::write(path, format!("{value}\n")),
            Knob::Queues(card) => self.ethtool(&["-L", card, "combined", value]),
        };
        Step {
            what: format!("{knob} to {value}"),
            outcome,
            is_optional: matches!(knob, Knob::Interrupt(_)),
        }
    }

    fn ethtool(&self, arguments: &[&str]) -> io::Result<()> {
        let program = self.root.join("sbin/ethtool");
        let blame = |cause: &str| io::Error::other(format!("{}: {cause}", program.display()));
        let output = Command::new(&program).args(arguments).output();
        let output = output.map_err(|error| blame(&error.to_string()))?;
        match output.status.success() {
            true => Ok(()),
            false => Err(blame(String::from_utf8_lossy(&output.stderr).trim())),
        }
    }
}
