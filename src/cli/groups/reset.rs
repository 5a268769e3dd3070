//! `bobbin groups reset-offsets`. The doc comments of the arguments are its help.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use clap::{ArgGroup, Args, value_parser};
use kafka_protocol::ResponseError::GroupIdNotFound;
use serde::Serialize;

use super::check_empty;
use crate::cli::consent::Consent;
use crate::cli::output::{Format, Plain, cell, counted, remark, table};
use crate::client::TopicPartition;
use crate::client::admin::{Admin, Offsets, Position};

#[derive(Args)]
#[command(group = ArgGroup::new("scope").required(true))]
#[command(group = ArgGroup::new("goal").required(true))]
pub struct Reset {
    /// The group, which may be new
    group: String,
    /// A topic, or some of its partitions as in orders:0,3; may be repeated
    #[arg(long, group = "scope", value_name = "TOPIC[:N,..]", value_parser = selection)]
    topic: Vec<Selection>,
    /// Every partition in which the group has an offset
    #[arg(long, group = "scope")]
    all_topics: bool,
    /// To the first record
    #[arg(long, group = "goal")]
    to_earliest: bool,
    /// Past the last record
    #[arg(long, group = "goal")]
    to_latest: bool,
    /// To this offset, or the nearer end of a log that lacks it
    #[arg(long, group = "goal", value_name = "OFFSET", value_parser = value_parser!(i64).range(0..))]
    to_offset: Option<i64>,
    /// Forward by this many offsets, or back if it is negative
    #[arg(long, group = "goal", value_name = "N", allow_negative_numbers = true)]
    shift_by: Option<i64>,
    /// To the first record from this time on, in UTC, such as 2026-03-01T12:00:00Z
    #[arg(long, group = "goal", value_name = "TIME", value_parser = time)]
    to_datetime: Option<SystemTime>,
    /// To the first record that is no older than this, such as 90s, 2h or 3days
    #[arg(long, group = "goal", value_name = "AGE", value_parser = humantime::parse_duration)]
    by_duration: Option<Duration>,
    /// Only show the plan
    #[arg(long, conflicts_with_all = ["yes", "execute"])]
    dry_run: bool,
    /// The same as --yes, by the name that Kafka's tool has for it
    #[arg(long)]
    execute: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone)]
struct Selection {
    topic: String,
    /// All of them if there is none.
    partitions: Vec<i32>,
}

#[derive(Serialize)]
struct Step {
    topic: String,
    partition: i32,
    old_offset: Option<i64>,
    new_offset: i64,
}

impl Reset {
    pub fn run(self, admin: &Admin) -> anyhow::Result<()> {
        let names = [&self.group];
        match admin.describe_groups(names).wait()?.remove(0) {
            Err(error) if error.code() == Some(GroupIdNotFound) && !self.all_topics => {
                remark(format!("Group {} does not exist yet.", Plain(&self.group)));
            }
            group => check_empty(&group?)?,
        }
        let old = admin.group_offsets(names).wait()?.remove(0)?;
        let new = self.plan(admin, &self.partitions(admin, &old)?, &old)?;
        let steps = new.iter().map(|(name, &new_offset)| Step {
            topic: name.topic.to_string(),
            partition: name.partition,
            old_offset: old.get(name).copied(),
            new_offset,
        });
        self.format
            .show("offsets", &Vec::from_iter(steps), |steps| {
                let row = |step: &Step| {
                    [
                        step.topic.clone(),
                        step.partition.to_string(),
                        cell(step.old_offset),
                        step.new_offset.to_string(),
                    ]
                };
                table(["topic", "partition", "old", "new"], steps.iter().map(row))
            })?;
        if self.dry_run {
            return Ok(());
        }
        let offsets = counted(new.len(), "offset");
        let change = format!("{offsets} of group {}", Plain(&self.group));
        if !self.execute {
            self.consent.obtain(&format!("set {change}"))?;
        }
        admin.set_group_offsets(&self.group, new).wait()?;
        remark(format!("Set {change}."));
        Ok(())
    }

    fn partitions(&self, admin: &Admin, old: &Offsets) -> anyhow::Result<BTreeSet<TopicPartition>> {
        if self.all_topics {
            ensure!(!old.is_empty(), "group {:?} has no offsets", self.group);
            return Ok(old.keys().cloned().collect());
        }
        let mut chosen = BTreeSet::new();
        for Selection { topic, partitions } in &self.topic {
            let described = admin.describe_topic(topic).wait()?;
            let count = described.partitions.len();
            for &index in partitions {
                ensure!(
                    (0..count as i32).contains(&index),
                    "topic {topic:?} has {}, so none has the number {index}",
                    counted(count, "partition")
                );
            }
            let is_chosen = |name: &TopicPartition| {
                partitions.is_empty() || partitions.contains(&name.partition)
            };
            chosen.extend(described.partition_names().filter(is_chosen));
        }
        Ok(chosen)
    }

    fn plan(
        &self,
        admin: &Admin,
        partitions: &BTreeSet<TopicPartition>,
        old: &Offsets,
    ) -> anyhow::Result<Offsets> {
        let ask = |position| admin.offsets(partitions.iter().cloned(), position).wait();
        let ago = |age| SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH);
        let time = self.to_datetime.or(self.by_duration.map(ago));
        let timed = time.map(|time| ask(Position::Time(time))).transpose()?;
        let (starts, ends) = (ask(Position::Start)?, ask(Position::End)?);
        let goal = |name: &TopicPartition| {
            let of = |offsets: &Offsets| {
                let offset = offsets.get(name).copied();
                offset.with_context(|| format!("{name} has no leader, or does not exist"))
            };
            let (start, end) = (of(&starts)?, of(&ends)?);
            let wanted = match (&timed, self.to_offset, self.shift_by) {
                (Some(timed), ..) => of(timed)?,
                (_, Some(offset), _) => offset,
                (.., Some(shift)) => (old.get(name))
                    .with_context(|| format!("the group has no offset in {name} to shift"))?
                    .saturating_add(shift),
                _ if self.to_earliest => start,
                _ => end,
            };
            Ok((name.clone(), wanted.max(start).min(end)))
        };
        partitions.iter().map(goal).collect()
    }
}

fn selection(text: &str) -> Result<Selection, &'static str> {
    let (topic, partitions) = match text.split_once(':') {
        Some((topic, list)) => (topic, list.split(',').map(|n| n.trim().parse()).collect()),
        None => (text, Ok(Vec::new())),
    };
    Ok(Selection {
        topic: topic.trim().into(),
        partitions: partitions.map_err(|_| "expected partitions' numbers, as in orders:0,3")?,
    })
}

/// A time without a zone is refused, since it may be meant as local.
fn time(text: &str) -> Result<SystemTime, &'static str> {
    let text = text.trim().to_uppercase().replace(' ', "T");
    humantime::parse_rfc3339(&text)
        .map_err(|_| "expected a time in UTC, as in 2026-03-01T12:00:00Z")
}
