//! What the log says of the controller's decisions.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::{Overrides, Scope, Shown, is_secret};
use crate::metadata::{Image, NodeState, Partition, Record, Resource, UserRecord};
use crate::model::{NodeId, PartitionId};

/// A line counts further partitions without naming them.
const MAX_NAMED: usize = 3;

/// Logs the records that led from one image to the other, once they are committed. Replay does
/// not come here, so each is logged once.
pub fn announce(before: &Image, after: &Image, records: &[Record]) {
    for record in records {
        announce_record(before, record);
    }
    announce_nodes(before, after);
    announce_partitions(before, after, records);
}

fn announce_nodes(before: &Image, after: &Image) {
    for node in after.nodes() {
        let (id, old) = (node.id, before.node(node.id));
        if old.is_none_or(|old| old.incarnation != node.incarnation) {
            tracing::info!(
                "Node {id} has registered as incarnation {}",
                node.incarnation
            );
            warn_of_offline_replicas(after, id);
            for resource in [Resource::Cluster, Resource::Node(id)] {
                let settings = after.settings(&resource);
                if !settings.is_empty() {
                    announce_settings(after, &resource, settings);
                }
            }
        }
        if old.map_or(NodeState::Fenced, |old| old.state) != node.state {
            let state = match node.state {
                NodeState::Fenced => "fenced",
                NodeState::Active => "active",
                NodeState::Stopping => "stopping",
            };
            tracing::info!("Node {id} is {state}");
        }
    }
}

/// One line for each kind of change, however many partitions it touches.
fn announce_partitions(before: &Image, after: &Image, records: &[Record]) {
    let changed = records.iter().filter_map(|record| match record {
        Record::Partition(id, _) => Some(*id),
        _ => None,
    });
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for id in BTreeSet::from_iter(changed) {
        if let Some((old, new)) = before.partition(id).zip(after.partition(id)) {
            for kind in changes(old, new) {
                kinds.entry(kind).or_default().push(id);
            }
        }
    }
    for (kind, ids) in kinds {
        let name = |id: &PartitionId| {
            let topic = after.topic_by_id(id.topic).expect("its partition exists");
            format!("{}-{}", topic.name, id.index)
        };
        let names = Vec::from_iter(ids.iter().take(MAX_NAMED).map(name)).join(", ");
        match ids.len().saturating_sub(MAX_NAMED) {
            0 => tracing::info!("{kind}: {names}"),
            more => tracing::info!("{kind}: {names} and {more} more"),
        }
    }
    let unclean = after.elections().unclean - before.elections().unclean;
    if unclean > 0 {
        tracing::warn!("{unclean} partitions have new leaders that may lack committed records");
    }
}

fn changes(old: &Partition, new: &Partition) -> impl Iterator<Item = &'static str> {
    let leader = match new.leader {
        _ if new.leader == old.leader => None,
        Some(_) => Some("Elected a leader"),
        None => Some("No replica can lead"),
    };
    let replicas = match (&old.reassignment, &new.reassignment) {
        (was, Some(moving)) if was.as_ref() == Some(moving) => None,
        (_, Some(moving)) if moving.automatic => Some("Began an automatic move"),
        (_, Some(_)) => Some("Began a reassignment"),
        (Some(was), None) if new.nodes().eq(was.original.iter().copied()) => {
            Some("Cancelled a move")
        }
        (Some(_), None) => Some("Completed a move"),
        (None, None) => (old.replicas != new.replicas).then_some("Rearranged the replicas"),
    };
    let lost = (new.lost.len() > old.lost.len()).then_some("A replica's log is lost");
    [leader, replicas, lost].into_iter().flatten()
}

fn warn_of_offline_replicas(image: &Image, node: NodeId) {
    let mut offline = BTreeMap::<_, usize>::new();
    for (place, count) in image
        .load()
        .filter(|(place, _)| place.node == node && !image.is_online(place))
    {
        *offline.entry(place.directory).or_default() += count;
    }
    for (directory, replicas) in offline {
        tracing::warn!(
            "{replicas} replicas are offline because no entry of log.dirs has the directory id \
             {directory} on node {node}, and no other replica leads to rebuild them from; bring \
             that directory back, or delete their topics"
        );
    }
}

fn announce_record(before: &Image, record: &Record) {
    match record {
        Record::TopicCreated(topic) => {
            let (name, partitions) = (&topic.name, topic.partitions.len());
            tracing::info!(topic = name, id = %topic.id, partitions, "created a topic");
            let inactive = Scope::Topic.inactive(&topic.configs).join(", ");
            if !inactive.is_empty() {
                tracing::warn!(topic = name, "these settings are inactive: {inactive}");
            }
        }
        Record::TopicDeleted(id) => {
            let name = before.topic_by_id(*id).map(|topic| &topic.name);
            tracing::info!(topic = name, %id, "deleted a topic");
        }
        Record::PartitionsAdded(id, partitions) => {
            let name = before.topic_by_id(*id).map(|topic| &topic.name);
            tracing::info!(topic = name, added = partitions.len(), "added partitions");
        }
        Record::Settings(resource, settings) => announce_settings(before, resource, settings),
        Record::Users(UserRecord::User(name, user)) => {
            let old = before.users().get(name).map(|old| &old.credentials);
            match old == Some(&user.credentials) {
                true => {
                    tracing::info!("The user {name:?} exists, so the file's password is unused")
                }
                false => tracing::info!("The SCRAM credentials of {name:?} have changed"),
            }
        }
        Record::NodeUnregistered(id) => tracing::info!("Node {id} is unregistered"),
        Record::Feature(name, level) => tracing::info!("The level of {name} is {level}"),
        _ => {}
    }
}

fn announce_settings(image: &Image, resource: &Resource, settings: &Overrides) {
    let owner = match resource {
        Resource::Topic(id) => match image.topic_by_id(*id) {
            Some(topic) => format!("topic {}", topic.name),
            None => format!("topic {id}"),
        },
        Resource::Cluster => "the cluster".into(),
        Resource::Node(id) => format!("node {id}"),
        Resource::Group(name) => format!("group {}", Shown(name)),
    };
    let pair = |(name, value): (&String, &String)| {
        let value = if is_secret(name) { "[hidden]" } else { value };
        format!("{}={}", Shown(name), Shown(value))
    };
    let pairs: Vec<_> = settings.iter().map(pair).collect();
    tracing::info!("the dynamic settings of {owner} are [{}]", pairs.join(", "));
    let inactive = resource.scope().inactive(settings).into_iter();
    let inactive: Vec<_> = inactive.map(|name| Shown(name).to_string()).collect();
    if !inactive.is_empty() {
        tracing::warn!(
            "these settings of {owner} are inactive: {}",
            inactive.join(", ")
        );
    }
}
