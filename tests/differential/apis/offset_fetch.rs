//! OffsetFetch.

use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::{
    DeleteTopicsRequest, GroupId, OffsetFetchRequest, OffsetFetchResponse,
};

use super::groups::commit;
use crate::rig::{Aliases, Normalise, Topic, compare, eventually, text, versions};

impl Normalise for OffsetFetchResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        for topic in &mut self.topics {
            topic
                .partitions
                .sort_by_key(|partition| partition.partition_index);
        }
        self.groups.sort_by_key(|group| group.group_id.clone());
        for topic in self.groups.iter_mut().flat_map(|group| &mut group.topics) {
            aliases.topic_id(&mut topic.topic_id);
            topic
                .partitions
                .sort_by_key(|partition| partition.partition_index);
        }
    }
}

/// Asks for partitions 0, 1 and 9 of the topic, or for all offsets.
pub fn fetch(version: i16, group: &GroupId, topic: Option<&Topic>) -> OffsetFetchRequest {
    let indexes = vec![0, 1, 9];
    if version < 8 {
        let topic = topic.map(|topic| {
            let topic = OffsetFetchRequestTopic::default().with_name(topic.name.clone());
            vec![topic.with_partition_indexes(indexes)]
        });
        return (OffsetFetchRequest::default().with_group_id(group.clone())).with_topics(topic);
    }
    let topic = topic.map(|topic| {
        let asked = OffsetFetchRequestTopics::default().with_name(topic.name.clone());
        vec![
            asked
                .with_topic_id(topic.id)
                .with_partition_indexes(indexes),
        ]
    });
    let group = OffsetFetchRequestGroup::default().with_group_id(group.clone());
    OffsetFetchRequest::default().with_groups(vec![group.with_topics(topic)])
}

#[test]
fn offsets_come_back_at_every_version() {
    compare("offset-fetch", |s| {
        let (topic, unknown) = (s.create_topic("t", 3, &[]), s.unknown_topic());
        let (group, missing) = (s.group("g"), s.group("missing"));
        s.call(8, &commit(&group, &topic, &[(0, 5), (2, 7)]));
        for v in versions::<OffsetFetchRequest>() {
            s.step("named partitions", v, &fetch(v, &group, Some(&topic)));
            s.step("an unknown topic", v, &fetch(v, &group, Some(&unknown)));
            s.step("a missing group", v, &fetch(v, &missing, Some(&topic)));
            if v >= 2 {
                s.step(
                    "all offsets",
                    v,
                    &fetch(v, &group, None).with_require_stable(v >= 7),
                );
                s.step("all of a missing group", v, &fetch(v, &missing, None));
            }
            if v >= 8 {
                let groups = [&group, &missing]
                    .map(|id| fetch(v, id, None).groups)
                    .concat();
                s.step(
                    "two groups",
                    v,
                    &OffsetFetchRequest::default().with_groups(groups),
                );
            }
        }
    });
}

#[test]
fn a_consumer_fetches_with_its_epoch() {
    compare("offset-fetch-consumer", |s| {
        let topic = s.create_topic("t", 1, &[]);
        let member = s.sole_consumer("g", &topic, 1);
        s.call(9, &member.commit(&topic, &[(0, 4)]));
        let askers = [
            ("an administrator", None, -1),
            ("the member", Some("a"), member.epoch),
            ("an earlier epoch", Some("a"), member.epoch - 1),
            ("a later epoch", Some("a"), member.epoch + 1),
            ("a stranger", Some("b"), member.epoch),
        ];
        for (label, id, epoch) in askers {
            let mut request = fetch(9, &member.group, None);
            (request.groups[0].member_id, request.groups[0].member_epoch) = (id.map(text), epoch);
            s.step(label, 9, &request);
        }
    });
}

#[test]
fn a_topic_that_is_created_again_has_no_offsets() {
    compare("offset-fetch-deleted", |s| {
        let (topic, group) = (s.create_topic("t", 1, &[]), s.group("g"));
        s.step("a commit", 10, &commit(&group, &topic, &[(0, 5)]));
        s.call(
            5,
            &DeleteTopicsRequest::default()
                .with_timeout_ms(30_000)
                .with_topic_names(vec![topic.name]),
        );
        eventually("the offsets are gone", || {
            let topics = s.call(7, &fetch(7, &group, None)).topics;
            topics.iter().all(|t| t.partitions.is_empty()).then_some(())
        });
        let topic = s.create_topic("t", 1, &[]);
        s.step("the new topic", 9, &fetch(9, &group, Some(&topic)));
    });
}
