//! The view from above: the metadata as each node applies it, and counts of what a run reaches.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::world::{self, Host};
use crate::metadata::{Image, Partition};

thread_local! {
    static SEEN: RefCell<Seen> = RefCell::default();
}

/// Where a node of another cluster may run. Its metadata is not looked at.
pub const STRANGER: Host = Host(50);

pub type Counts = BTreeMap<&'static str, u64>;

#[derive(Default)]
struct Seen {
    /// By the index of the last entry in them, with who applied it first.
    images: BTreeMap<u64, (Arc<Image>, Host)>,
    applied: BTreeMap<Host, u64>,
    disagreement: Option<String>,
    counts: Counts,
}

/// Notes that the code came to a place that runs must keep reaching.
pub fn count(event: &'static str) {
    SEEN.with_borrow_mut(|seen| *seen.counts.entry(event).or_default() += 1);
}

pub fn counts() -> Counts {
    SEEN.with_borrow(|seen| seen.counts.clone())
}

/// The running task's node has applied the metadata log up to `index`.
pub fn applied(index: u64, image: &Arc<Image>) {
    if !world::is_running() || Host::current() == STRANGER {
        return;
    }
    let (host, older) = (Host::current(), newest());
    let is_news = SEEN.with_borrow_mut(|seen| {
        seen.applied.insert(host, index);
        let is_news = seen.images.range(index..).next().is_none();
        let (first, by) = seen.images.entry(index).or_insert((image.clone(), host));
        if first != image {
            let details = format!("{by} and {host} have different metadata at index {index}");
            seen.disagreement.get_or_insert(details);
        }
        is_news
    });
    if is_news {
        compare(&older, image);
    }
}

pub fn forget(host: Host) {
    SEEN.with_borrow_mut(|seen| seen.applied.remove(&host));
}

/// The newest image that any node has had.
pub fn newest() -> Arc<Image> {
    let last = |seen: &Seen| Some(seen.images.values().next_back()?.0.clone());
    SEEN.with_borrow(last).unwrap_or_default()
}

/// Who had that image before all others, as the quorum's leader does.
pub fn first_to_apply() -> Host {
    SEEN.with_borrow(|seen| seen.images.values().next_back().expect("an image").1)
}

pub fn has_newest(host: Host) -> bool {
    SEEN.with_borrow(|seen| seen.applied.get(&host) == seen.images.keys().next_back())
}

pub fn disagreement() -> Option<String> {
    SEEN.with_borrow(|seen| seen.disagreement.clone())
}

fn compare(older: &Image, image: &Image) {
    for node in image
        .nodes()
        .filter(|node| older.node(node.id) != Some(node))
    {
        let (id, state, incarnation) = (node.id, node.state, node.incarnation);
        tracing::info!("Node {id} is {state:?} in incarnation {incarnation}");
    }
    for topic in image.topics() {
        for (id, partition) in topic.partitions_with_ids() {
            let before = older.partition(id);
            if before != Some(partition) {
                tracing::info!("{}-{}: {}", topic.name, id.index, describe(partition));
                before.inspect(|before| count_changes(before, partition));
            }
        }
    }
}

fn count_changes(before: &Partition, after: &Partition) {
    if let Some(leader) = after.leader.filter(|_| after.leader != before.leader) {
        count(match before.eligible.contains(&leader) {
            true => "elections from the eligible set",
            false => "other elections",
        });
    }
    if before.reassignment.is_some() && after.reassignment.is_none() {
        count("reassignments");
    }
    for replica in &after.replicas {
        match before.replica_on(replica.node) {
            Some(_) if before.directory_move(replica.node) == Some(replica.directory) => {
                count("moves between directories")
            }
            Some(old) if old.directory != replica.directory => count("rebuilt replicas"),
            Some(old) if old.core != replica.core => count("changes of core"),
            _ => {}
        }
    }
}

pub fn describe(partition: &Partition) -> String {
    let Partition {
        leader_epoch,
        version,
        min_in_sync,
        ..
    } = partition;
    let brokers: Vec<_> = partition.replicas.iter().map(|r| r.broker().0).collect();
    let moves: Vec<_> = partition.directory_moves.iter().map(|m| m.0).collect();
    let sets = [
        ("leader", partition.leader.as_slice()),
        ("in sync", &partition.in_sync),
        ("eligible", &partition.eligible),
        ("last known", &partition.last_known),
        ("lost", &partition.lost),
        ("adding", partition.adding()),
        ("removing", partition.removing()),
        ("moving", &moves),
    ];
    let mut text = format!("epoch {leader_epoch} v{version} on {brokers:?} min {min_in_sync}");
    for (name, nodes) in sets.into_iter().filter(|(_, nodes)| !nodes.is_empty()) {
        text += &format!(", {name} {:?}", Vec::from_iter(nodes.iter().map(|id| id.0)));
    }
    text
}
