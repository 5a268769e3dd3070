//! What the log says of the controller's decisions.

use std::collections::BTreeMap;

use crate::config::{Overrides, Scope, Shown};
use crate::metadata::{Image, Record, Resource};

/// Logs the records that led from one image to the other, once they are committed. Replay does
/// not come here, so each is logged once.
pub fn announce(before: &Image, after: &Image, records: &[Record]) {
    for record in records {
        announce_record(before, after, record);
    }
}

fn warn_of_offline_replicas(image: &Image) {
    let mut offline = BTreeMap::<_, usize>::new();
    for (place, count) in image.load().filter(|(place, _)| !image.is_online(place)) {
        *offline.entry(place.directory).or_default() += count;
    }
    for (directory, replicas) in offline {
        tracing::warn!(
            "{replicas} replicas are offline because no entry of log.dirs has the directory id \
             {directory}; bring that directory back, or delete their topics"
        );
    }
}

fn announce_record(before: &Image, after: &Image, record: &Record) {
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
        Record::Node(node)
            if before
                .node(node.id)
                .is_none_or(|n| n.incarnation != node.incarnation) =>
        {
            warn_of_offline_replicas(after);
            for resource in [Resource::Cluster, Resource::Node(node.id)] {
                let settings = after.settings(&resource);
                if !settings.is_empty() {
                    announce_settings(after, &resource, settings);
                }
            }
        }
        _ => {}
    }
}

/// No dynamic setting holds a secret.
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
    let pair = |(name, value): (&String, &String)| format!("{}={}", Shown(name), Shown(value));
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
