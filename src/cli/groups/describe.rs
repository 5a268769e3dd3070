//! `bobbin groups describe`: members, and how far behind each partition's committed offset is.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError::GroupIdNotFound;
use serde::Serialize;

use crate::cli::output::{Format, Plain, cell, table};
use crate::client::TopicPartition;
use crate::client::admin::{Admin, Group, Offsets, Position};

#[derive(Serialize)]
struct Described {
    name: String,
    state: String,
    protocol: String,
    assignor: String,
    /// The sum of those that are known.
    lag: i64,
    members: Vec<DescribedMember>,
    partitions: Vec<Progress>,
}

#[derive(Serialize)]
struct DescribedMember {
    id: String,
    instance_id: Option<String>,
    client_id: String,
    host: String,
    partitions: usize,
}

#[derive(Serialize)]
struct Progress {
    topic: String,
    partition: i32,
    committed_offset: Option<i64>,
    end_offset: Option<i64>,
    lag: Option<i64>,
    member: Option<String>,
}

pub fn run(admin: &Admin, mut names: Vec<String>, format: Format) -> anyhow::Result<()> {
    let wants_all = names.is_empty();
    if wants_all {
        let listed = admin.list_groups().wait()?;
        names.extend(listed.into_iter().map(|group| group.name));
    }
    let (groups, offsets) = (admin.describe_groups(&names), admin.group_offsets(&names));
    let mut found = Vec::new();
    for (group, offsets) in groups.wait()?.into_iter().zip(offsets.wait()?) {
        match group {
            // It was deleted since the listing.
            Err(error) if wants_all && error.code() == Some(GroupIdNotFound) => {}
            group => found.push((group?, offsets?)),
        }
    }
    // The ends are asked for last, so that no committed offset has overtaken them.
    let partitions = found.iter().flat_map(|(group, offsets)| {
        let assigned = group.members.iter().flat_map(|member| &member.assignment);
        offsets.keys().chain(assigned)
    });
    let partitions = BTreeSet::from_iter(partitions).into_iter().cloned();
    let ends = admin.offsets(partitions, Position::End).wait()?;
    let describe = |(group, offsets)| Described::new(group, &offsets, &ends);
    let described = Vec::from_iter(found.into_iter().map(describe));
    format.show("groups", &described, |groups| {
        Vec::from_iter(groups.iter().map(Described::text)).join("\n")
    })
}

impl Described {
    fn new(group: Group, committed: &Offsets, ends: &Offsets) -> Self {
        let mut owners = BTreeMap::from_iter(committed.keys().map(|name| (name, None)));
        for member in &group.members {
            owners.extend(
                member
                    .assignment
                    .iter()
                    .map(|name| (name, Some(&member.id))),
            );
        }
        let progress = |(name, member): (&TopicPartition, Option<&String>)| {
            let (committed, end) = (committed.get(name).copied(), ends.get(name).copied());
            Progress {
                topic: name.topic.to_string(),
                partition: name.partition,
                committed_offset: committed,
                end_offset: end,
                lag: (end.zip(committed)).map(|(end, at)| end.saturating_sub(at).max(0)),
                member: member.cloned(),
            }
        };
        let partitions = Vec::from_iter(owners.into_iter().map(progress));
        let lags = partitions.iter().filter_map(|progress| progress.lag);
        let members = group.members.into_iter().map(|member| DescribedMember {
            id: member.id,
            instance_id: member.instance_id,
            client_id: member.client_id,
            host: member.host,
            partitions: member.assignment.len(),
        });
        Self {
            name: group.name,
            state: group.state,
            protocol: group.protocol,
            assignor: group.assignor,
            lag: lags.fold(0, i64::saturating_add),
            members: members.collect(),
            partitions,
        }
    }

    fn text(&self) -> String {
        let assignor = match self.assignor.as_str() {
            "" => String::new(),
            name => format!(", assignor {}", Plain(name)),
        };
        let mut text = format!(
            "group     {}\nstate     {}\nprotocol  {}{assignor}\nlag       {}",
            Plain(&self.name),
            Plain(&self.state),
            Plain(&self.protocol),
            self.lag
        );
        text += &match self.partitions.iter().filter(|p| p.lag.is_none()).count() {
            0 => "\n".into(),
            unknown => format!(", without {unknown} of the partitions\n"),
        };
        if !self.members.is_empty() {
            let row = |member: &DescribedMember| {
                [
                    member.id.clone(),
                    cell(&member.instance_id),
                    member.client_id.clone(),
                    member.host.clone(),
                    member.partitions.to_string(),
                ]
            };
            let head = ["member", "instance", "client", "host", "partitions"];
            text = text + "\n" + &table(head, self.members.iter().map(row));
        }
        if !self.partitions.is_empty() {
            let row = |progress: &Progress| {
                [
                    progress.topic.clone(),
                    progress.partition.to_string(),
                    cell(progress.committed_offset),
                    cell(progress.end_offset),
                    cell(progress.lag),
                    cell(&progress.member),
                ]
            };
            let head = ["topic", "partition", "committed", "end", "lag", "member"];
            text = text + "\n" + &table(head, self.partitions.iter().map(row));
        }
        text
    }
}
