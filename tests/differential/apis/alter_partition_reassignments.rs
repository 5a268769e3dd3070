//! AlterPartitionReassignments.

use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, TopicName,
    alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic},
};

use crate::rig::{Aliases, Normalise, compare, versions};

impl Normalise for AlterPartitionReassignmentsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        for result in self
            .responses
            .iter_mut()
            .flat_map(|topic| &mut topic.partitions)
        {
            result.error_message = None;
        }
    }
}

fn request(name: &TopicName, plan: &[(i32, Option<&[i32]>)]) -> AlterPartitionReassignmentsRequest {
    let partition = |&(index, brokers): &(i32, Option<&[i32]>)| {
        ReassignablePartition::default()
            .with_partition_index(index)
            .with_replicas(brokers.map(|ids| ids.iter().map(|&id| id.into()).collect()))
    };
    let topic = ReassignableTopic::default()
        .with_name(name.clone())
        .with_partitions(plan.iter().map(partition).collect());
    AlterPartitionReassignmentsRequest::default().with_topics(vec![topic])
}

#[test]
fn a_single_node_takes_only_the_assignment_that_it_has() {
    compare("alter-reassignments", |s| {
        let (name, unknown) = (&s.create_topic("t", 2, &[]).name, &s.unknown_topic().name);
        let node = s.node_id();
        for v in versions::<AlterPartitionReassignmentsRequest>() {
            let same = request(name, &[(0, Some(&[node]))]);
            for (label, request) in [
                ("as it is", same.clone()),
                ("nothing to cancel", request(name, &[(0, None)])),
                ("no replica", request(name, &[(0, Some(&[]))])),
                ("a broker twice", request(name, &[(0, Some(&[node, node]))])),
                (
                    "an unknown broker",
                    request(name, &[(0, Some(&[node, 77]))]),
                ),
                ("a negative broker", request(name, &[(0, Some(&[-1]))])),
                ("an unknown topic", request(unknown, &[(0, Some(&[node]))])),
                (
                    "good and bad",
                    request(
                        name,
                        &[(2, None), (1, Some(&[node])), (-1, None), (1, None)],
                    ),
                ),
                ("no partitions", request(name, &[])),
                ("no topics", same.with_topics(Vec::new())),
            ] {
                s.step(label, v, &request);
                if v > 0 {
                    let fixed = request.with_allow_replication_factor_change(false);
                    s.step(&format!("{label}, at a fixed factor"), v, &fixed);
                }
            }
        }
    });
}
