//! Deleting topics, and forgetting replicas once their files are gone.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::draft::copies;
use super::{Decider, Decision};
use crate::controller::Caller;
use crate::metadata::{Record, RemovedReplica};
use crate::model::TopicId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("No topic has this id.")]
pub struct UnknownTopic;

impl Decider<'_> {
    pub fn delete_topics(&self, ids: &[TopicId]) -> Decision<Vec<Result<(), UnknownTopic>>> {
        let mut draft = self.draft();
        let delete = |&id| {
            let topic = self.image.topic_by_id(id).ok_or(UnknownTopic)?;
            if draft.image.topic_by_id(id).is_some() {
                for (id, partition) in topic.partitions_with_ids() {
                    copies(partition).for_each(|copy| draft.remove(id, partition, copy));
                }
                draft.add(Record::TopicDeleted(id));
            }
            Ok(())
        };
        let reply = ids.iter().map(delete).collect();
        draft.finish(reply)
    }

    pub fn confirm_removal(
        &self,
        caller: Caller,
        removed: &[(TopicId, RemovedReplica)],
    ) -> Decision {
        let key = |replica: &RemovedReplica| (replica.index, replica.directory, replica.version);
        let mut by_topic = BTreeMap::<_, BTreeSet<_>>::new();
        for (topic, replica) in removed {
            by_topic.entry(*topic).or_default().insert(key(replica));
        }
        let mut draft = self.draft();
        for (topic, gone) in by_topic {
            if self.current(caller).is_some() && self.image.removal(caller.node, topic).is_some() {
                let listed = draft.removal(caller.node, topic);
                listed.retain(|replica| !gone.contains(&key(replica)));
            }
        }
        draft.finish(())
    }
}
