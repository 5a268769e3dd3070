//! Deleting topics, and forgetting them once their files are gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Decider, Decision};
use crate::metadata::{Record, Removal, RemovedReplica, Topic};
use crate::model::{NodeId, TopicId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("No topic has this id.")]
pub struct UnknownTopic;

impl Decider<'_> {
    pub fn delete_topics(&self, ids: &[TopicId]) -> Decision<Vec<Result<(), UnknownTopic>>> {
        let mut records = Vec::new();
        let mut deleted = BTreeSet::new();
        let delete = |&id| {
            let topic = self.image.topic_by_id(id).ok_or(UnknownTopic)?;
            if deleted.insert(id) {
                records.push(Record::TopicDeleted(id));
                records.extend(removals(topic));
            }
            Ok(())
        };
        let reply = ids.iter().map(delete).collect();
        Decision { records, reply }
    }

    /// The node cannot have removed what is in an offline directory, so that stays listed.
    pub fn confirm_removal(&self, node: NodeId, topic: TopicId) -> Decision {
        let found = self.image.node(node).zip(self.image.removal(node, topic));
        let record = found.map(|(node, removal)| {
            let mut left = Removal::clone(removal);
            (left.replicas).retain(|replica| !node.directories.contains(&replica.directory));
            Record::Removal(node.id, Arc::new(left))
        });
        Vec::from_iter(record).into()
    }
}

fn removals(topic: &Topic) -> impl Iterator<Item = Record> {
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    for (id, partition) in topic.partitions_with_ids() {
        for replica in &partition.replicas {
            by_node
                .entry(replica.node)
                .or_default()
                .push(RemovedReplica {
                    index: id.index,
                    core: replica.core,
                    directory: replica.directory,
                });
        }
    }
    by_node.into_iter().map(|(node, replicas)| {
        let removal = Removal {
            topic: topic.id,
            name: topic.name.clone(),
            replicas,
        };
        Record::Removal(node, Arc::new(removal))
    })
}
