//! `bobbin cluster status`, as text and as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::process::ExitCode;

use anyhow::Context;
use serde::Serialize;

use super::judge::{is_under_replicated, min_in_sync};
use super::view::{Placement, View, node_of};
use crate::cli::NO;
use crate::cli::output::{JSON_VERSION, cell, counted, list, say, table};
use crate::client::admin::Quorum;
use crate::client::{Admin, Error};
use crate::model::{BrokerId, NodeId};

/// Further partitions of each kind are only counted, but in the JSON.
const MAX_ROWS: usize = 20;

#[derive(Serialize)]
pub struct Status {
    version: u32,
    cluster_id: String,
    healthy: bool,
    nodes: Vec<NodeStatus>,
    quorum: Option<QuorumStatus>,
    /// Why `quorum` is absent.
    quorum_error: Option<String>,
    partitions: usize,
    offline: Vec<PartitionStatus>,
    under_replicated: Vec<PartitionStatus>,
    moving: Vec<PartitionStatus>,
}

#[derive(Serialize)]
struct NodeStatus {
    id: NodeId,
    state: &'static str,
    draining: bool,
    rack: Option<String>,
    cores: usize,
    replicas: usize,
    leaders: usize,
    safe_to_stop: bool,
    reasons: Vec<String>,
}

#[derive(Serialize)]
struct QuorumStatus {
    leader: NodeId,
    epoch: i32,
    voters: Vec<NodeId>,
    /// Those that are down or behind.
    lagging: Vec<NodeId>,
}

#[derive(Serialize)]
struct PartitionStatus {
    topic: String,
    partition: i32,
    leader: Option<BrokerId>,
    replicas: Vec<BrokerId>,
    in_sync: Vec<BrokerId>,
    min_in_sync: usize,
    adding: Vec<BrokerId>,
    removing: Vec<BrokerId>,
}

pub fn run(admin: &Admin, node: Option<NodeId>, json: bool) -> anyhow::Result<ExitCode> {
    // First, because it may take seconds to fail, and the rest should be fresh.
    let quorum = match admin.quorum().wait() {
        Err(Error::Refused { refusal, .. }) => Err(refusal.to_string()),
        outcome => Ok(outcome?),
    };
    let view = View::take(admin)?;
    let status = Status::new(&view, quorum, &view.minimums(admin)?);
    let find = |id| {
        let known = || list(status.nodes.iter().map(|node| node.id));
        let found = status.nodes.iter().find(|node| node.id == id);
        found.with_context(|| format!("the cluster has no node {id}, only {}", known()))
    };
    let asked = node.map(find).transpose()?;

    let text = match (json, asked) {
        (true, _) => serde_json::to_string_pretty(&status)?,
        (false, Some(node)) => format!("{status}\n{node}"),
        (false, None) if status.healthy => format!("{status}\nThe cluster is healthy."),
        (false, None) => format!("{status}\nThe cluster is not healthy."),
    };
    say(text)?;
    let is_yes = asked.map_or(status.healthy, |node| node.safe_to_stop);
    Ok(ExitCode::from(if is_yes { 0 } else { NO }))
}

impl Status {
    pub fn new(
        view: &View,
        quorum: Result<Quorum, String>,
        minimums: &BTreeMap<String, usize>,
    ) -> Self {
        let (quorum_error, quorum) = (quorum.as_ref().err().cloned(), quorum.ok());
        let voters = quorum.iter().flat_map(|quorum| &quorum.voters);
        let mut counts = BTreeMap::<NodeId, (usize, usize)>::new();
        for placement in view.partitions.values() {
            for &broker in &placement.replicas {
                let (replicas, leaders) = counts.entry(node_of(broker)).or_default();
                *replicas += 1;
                *leaders += usize::from(placement.leader == Some(broker));
            }
        }
        let ids = (view.nodes.keys().chain(counts.keys()).copied())
            .chain(voters.clone().map(|voter| voter.node));
        let describe = |id| {
            let known = view.nodes.get(&id);
            let (replicas, leaders) = counts.get(&id).copied().unwrap_or_default();
            let reasons = view.objections(id, quorum.as_ref(), minimums);
            NodeStatus {
                id,
                state: match known {
                    Some(node) if node.is_up => "up",
                    Some(_) => "down",
                    None if replicas > 0 => "unregistered",
                    None => "controller",
                },
                draining: known.is_some_and(|node| node.is_draining),
                rack: known.and_then(|node| node.rack.clone()),
                cores: known.map_or(0, |node| node.cores.len()),
                replicas,
                leaders,
                safe_to_stop: reasons.is_empty(),
                reasons,
            }
        };
        let select = |wanted: fn(&Placement) -> bool| {
            let selected = view
                .partitions
                .iter()
                .filter(|(_, placement)| wanted(placement));
            Vec::from_iter(selected.map(|(name, placement)| PartitionStatus {
                topic: name.topic.to_string(),
                partition: name.partition,
                leader: placement.leader,
                replicas: placement.replicas.clone(),
                in_sync: placement.in_sync.clone(),
                min_in_sync: min_in_sync(placement, minimums.get(&*name.topic)),
                adding: placement.adding.clone(),
                removing: placement.removing.clone(),
            }))
        };
        let (offline, under_replicated) =
            (select(|p| p.leader.is_none()), select(is_under_replicated));
        let lagging = voters.clone().filter(|voter| !view.is_current(voter));
        let lagging = Vec::from_iter(lagging.map(|voter| voter.node));
        Self {
            version: JSON_VERSION,
            cluster_id: view.cluster_id.clone(),
            healthy: quorum.is_some()
                && lagging.is_empty()
                && offline.is_empty()
                && under_replicated.is_empty(),
            nodes: BTreeSet::from_iter(ids).into_iter().map(describe).collect(),
            quorum: quorum.as_ref().map(|quorum| QuorumStatus {
                leader: quorum.leader,
                epoch: quorum.epoch,
                voters: voters.map(|voter| voter.node).collect(),
                lagging,
            }),
            quorum_error,
            partitions: view.partitions.len(),
            offline,
            under_replicated,
            moving: select(|p| !p.adding.is_empty() || !p.removing.is_empty()),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "cluster     {}", self.cluster_id)?;
        if let Some(quorum) = &self.quorum {
            let (leader, epoch, voters) = (quorum.leader, quorum.epoch, list(&quorum.voters));
            write!(
                f,
                "quorum      node {leader} leads in epoch {epoch}; voters: {voters}"
            )?;
            if !quorum.lagging.is_empty() {
                write!(f, "; down or behind: {}", list(&quorum.lagging))?;
            }
            writeln!(f)?;
        }
        if let Some(error) = &self.quorum_error {
            writeln!(
                f,
                "quorum      does not answer, so the rest may be out of date ({error})"
            )?;
        }
        let kinds = [
            ("offline", &self.offline),
            ("under-replicated", &self.under_replicated),
            ("moving", &self.moving),
        ];
        let counts = kinds.map(|(kind, partitions)| format!("{} {kind}", partitions.len()));
        writeln!(f, "partitions  {}: {}\n", self.partitions, list(counts))?;

        let head = [
            "node",
            "state",
            "rack",
            "cores",
            "replicas",
            "leaders",
            "safe to stop",
        ];
        f.write_str(&table(head, self.nodes.iter().map(NodeStatus::row)))?;
        for (kind, partitions) in kinds.into_iter().filter(|(_, all)| !all.is_empty()) {
            writeln!(f)?;
            let head = [
                kind, "leader", "replicas", "in sync", "min", "adding", "removing",
            ];
            let rows = partitions.iter().take(MAX_ROWS).map(PartitionStatus::row);
            f.write_str(&table(head, rows))?;
            if let Some(more @ 1..) = partitions.len().checked_sub(MAX_ROWS) {
                writeln!(f, "and {}, which --json lists", counted(more, "other"))?;
            }
        }
        Ok(())
    }
}

impl NodeStatus {
    fn row(&self) -> [String; 7] {
        let drain = match (self.draining, self.replicas) {
            (false, _) => "",
            (true, 0) => ", drained",
            (true, _) => ", draining",
        };
        [
            self.id.to_string(),
            format!("{}{drain}", self.state),
            cell(&self.rack),
            self.cores.to_string(),
            self.replicas.to_string(),
            self.leaders.to_string(),
            if self.safe_to_stop { "yes" } else { "no" }.into(),
        ]
    }
}

impl fmt::Display for NodeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.safe_to_stop {
            return write!(f, "Node {} is safe to stop.", self.id);
        }
        write!(f, "Node {} is not safe to stop:", self.id)?;
        (self.reasons.iter()).try_for_each(|reason| write!(f, "\n- {reason}"))
    }
}

impl PartitionStatus {
    fn row(&self) -> [String; 7] {
        [
            format!("{}-{}", self.topic, self.partition),
            cell(self.leader),
            cell(&self.replicas),
            cell(&self.in_sync),
            self.min_in_sync.to_string(),
            cell(&self.adding),
            cell(&self.removing),
        ]
    }
}
