//! OffsetDelete.

use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::{GroupId, OffsetDeleteRequest, OffsetDeleteResponse};

use super::groups::{commit, consumer_join, join, subscription};
use super::offset_fetch::fetch;
use crate::rig::{Aliases, Normalise, Topic, compare, text};

impl Normalise for OffsetDeleteResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.topics.sort_by_key(|topic| topic.name.clone());
        for topic in &mut self.topics {
            topic
                .partitions
                .sort_by_key(|partition| partition.partition_index);
        }
    }
}

fn delete(group: &GroupId, topics: &[&Topic]) -> OffsetDeleteRequest {
    let partition = |index| OffsetDeleteRequestPartition::default().with_partition_index(index);
    let topics = topics.iter().map(|topic| {
        OffsetDeleteRequestTopic::default()
            .with_name(topic.name.clone())
            .with_partitions([0, 1, 9].map(partition).into())
    });
    (OffsetDeleteRequest::default().with_group_id(group.clone())).with_topics(topics.collect())
}

#[test]
fn only_offsets_that_nobody_reads_from_are_deleted() {
    compare("offset-delete", |s| {
        let (read, idle) = (
            s.create_topic("read", 3, &[]),
            s.create_topic("idle", 3, &[]),
        );
        let all = [&read, &idle, &s.unknown_topic()];
        let [simple, classic, connect, modern] =
            ["simple", "classic", "connect", "modern"].map(|n| s.group(n));
        s.step("a missing group", 0, &delete(&simple, &all));
        s.step("no group id", 0, &delete(&text("").into(), &all));
        let groups = [&simple, &classic, &connect, &modern];
        for group in groups {
            s.call(8, &commit(group, &read, &[(0, 1)]));
            s.call(8, &commit(group, &idle, &[(0, 1), (2, 1)]));
        }
        s.sole_member(&consumer_join(&classic, &subscription(&read)), "");
        s.sole_member(&join(&connect), "");
        s.sole_consumer("modern", &read, 3);
        for group in groups {
            s.step(
                "subscribed, idle and unknown topics",
                0,
                &delete(group, &all),
            );
            s.step("what is left of one", 8, &fetch(8, group, Some(&read)));
            s.step(
                "what is left of the other",
                8,
                &fetch(8, group, Some(&idle)),
            );
        }
    });
}
