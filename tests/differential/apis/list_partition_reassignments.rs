//! ListPartitionReassignments. A single node has none to list.

use kafka_protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
    list_partition_reassignments_request::ListPartitionReassignmentsTopics,
};

use crate::rig::{Aliases, Normalise, compare, versions};

impl Normalise for ListPartitionReassignmentsResponse {
    fn normalise(&mut self, _: &mut Aliases) {}
}

#[test]
fn partitions_at_rest_and_unknown_ones_are_left_out() {
    compare("list-reassignments", |s| {
        let topics = [s.create_topic("t", 1, &[]), s.unknown_topic()].map(|topic| {
            ListPartitionReassignmentsTopics::default()
                .with_name(topic.name)
                .with_partition_indexes(vec![0, 1, -1])
        });
        for v in versions::<ListPartitionReassignmentsRequest>() {
            for (label, topics) in [
                ("all", None),
                ("none", Some(vec![])),
                ("some", Some(topics.to_vec())),
            ] {
                s.step(
                    label,
                    v,
                    &ListPartitionReassignmentsRequest::default().with_topics(topics),
                );
            }
        }
    });
}
