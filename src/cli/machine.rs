//! `bobbin doctor` and `bobbin tune`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use serde::Serialize;

use super::NO;
use super::output::{Format, counted, remark, say};
use super::serve::Settings;
use crate::runtime;
use crate::tuning::{DiskSpeed, Finding, Machine, Profile, Tuner};

#[derive(clap::Args)]
struct Subject {
    /// nvme, sata-ssd, hdd, cloud, or a file of your own
    #[arg(long, value_name = "NAME|FILE", default_value = "nvme")]
    profile: String,
    #[command(flatten)]
    settings: Settings,
    /// The directory that holds proc, sys, run and sbin
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
}

#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    subject: Subject,
    /// Do not measure the data disks, which competes with a running node for 2 s each
    #[arg(long)]
    no_measure: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Tune {
    #[command(flatten)]
    subject: Subject,
    /// Restore what the machine had before it was first tuned in this boot
    #[arg(long, conflicts_with_all = ["profile", "config", "set"])]
    revert: bool,
}

#[derive(Serialize)]
struct Report {
    disks: Vec<Disk>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Disk {
    directory: String,
    #[serde(flatten)]
    speed: DiskSpeed,
}

impl Subject {
    fn load(&self) -> anyhow::Result<(Machine, Profile)> {
        let config = self.settings.load()?;
        let machine = Machine {
            root: self.root.clone(),
            cores: config.cores.into_iter().collect(),
            data_directories: config.log_dirs,
        };
        Ok((machine, Profile::load(&self.profile)?))
    }
}

impl Doctor {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (machine, profile) = self.subject.load()?;
        let mut findings = Vec::from_iter(runtime::probe().err().map(|error| Finding {
            subject: "io_uring".into(),
            found: "refused".into(),
            wanted: "allowed".into(),
            reason: "A node cannot start without it.".into(),
            fix: error.to_string(),
        }));
        findings.extend(machine.findings(&profile));
        let mut disks = Vec::new();
        for path in machine.data_directories.iter().filter(|_| !self.no_measure) {
            let directory = path.display().to_string();
            match DiskSpeed::measure(path) {
                Ok(speed) => {
                    findings.extend(speed.findings(path, &profile));
                    disks.push(Disk { directory, speed });
                }
                Err(error) => findings.push(Finding {
                    subject: format!("the disk of {directory}"),
                    found: format!("not measured ({error})"),
                    wanted: "measured".into(),
                    reason: "A node needs free space and direct writes there.".into(),
                    fix: "run this as the node's user, with its --config".into(),
                }),
            }
        }
        let report = Report { disks, findings };
        self.format.show("machine", &report, Report::text)?;
        Ok(ExitCode::from(if report.findings.is_empty() {
            0
        } else {
            NO
        }))
    }
}

impl Report {
    fn text(&self) -> String {
        let disks = self.disks.iter().map(|Disk { directory, speed }| {
            format!(
                "{directory}: a flush takes {} µs (p99 {} µs), and large writes flush {} MB/s\n",
                speed.flush_median_microseconds,
                speed.flush_p99_microseconds,
                speed.flushed_megabytes_per_second
            )
        });
        let findings = self.findings.iter().map(|each| {
            format!(
                "{}: {}; wanted: {}\n  why: {}\n  fix: {}\n",
                each.subject, each.found, each.wanted, each.reason, each.fix
            )
        });
        let verdict = match self.findings.len() {
            0 => "The machine matches the profile.\n".into(),
            count => format!(
                "{}. `bobbin tune` makes the fixes that begin with echo or ethtool.\n",
                counted(count, "finding")
            ),
        };
        Vec::from_iter(disks.chain(findings).chain([verdict])).join("\n")
    }
}

impl Tune {
    pub fn run(self) -> anyhow::Result<()> {
        let mut tuner = Tuner::open(&self.subject.root)?;
        let steps = match self.revert {
            true => tuner.revert()?,
            false => {
                let (machine, profile) = self.subject.load()?;
                tuner.apply(&machine, &profile)?
            }
        };
        for step in &steps {
            match &step.outcome {
                Ok(()) => say(format!("Set {}", step.what))?,
                Err(error) => remark(format!("Cannot set {}: {error}", step.what)),
            }
        }
        let failed = steps
            .iter()
            .filter(|s| s.outcome.is_err() && !s.is_optional);
        ensure!(
            failed.count() == 0,
            "the kernel has refused some settings; to leave one alone, make it null in the profile"
        );
        Ok(())
    }
}
