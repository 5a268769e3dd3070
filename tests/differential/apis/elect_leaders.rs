//! ElectLeaders.

use kafka_protocol::messages::{
    ElectLeadersRequest, ElectLeadersResponse, TopicName, elect_leaders_request::TopicPartitions,
};

use crate::rig::{Aliases, Normalise, compare, versions};

impl Normalise for ElectLeadersResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        for topic in &mut self.replica_election_results {
            for result in &mut topic.partition_result {
                result.error_message = None;
            }
        }
    }
}

fn request(kind: i8, topics: &[(&TopicName, &[i32])]) -> ElectLeadersRequest {
    let topic = |&(name, indexes): &(&TopicName, &[i32])| {
        TopicPartitions::default()
            .with_topic(name.clone())
            .with_partitions(indexes.into())
    };
    ElectLeadersRequest::default()
        .with_election_type(kind)
        .with_topic_partitions(Some(topics.iter().map(topic).collect()))
}

#[test]
fn a_sole_replica_needs_no_election() {
    compare("elect-leaders", |s| {
        let (name, unknown) = (&s.create_topic("t", 2, &[]).name, &s.unknown_topic().name);
        for v in versions::<ElectLeadersRequest>() {
            // Version 0 has only preferred elections.
            for kind in if v == 0 { 0..1 } else { 0..3 } {
                let some = request(kind, &[(name, &[1, 0, 0, 2, -1]), (unknown, &[0])]);
                s.step(&format!("type {kind}: some"), v, &some);
                s.step(
                    &format!("type {kind}: no partitions"),
                    v,
                    &request(kind, &[(name, &[])]),
                );
                s.step(&format!("type {kind}: no topics"), v, &request(kind, &[]));
                let mut all = s.call(v, &request(kind, &[]).with_topic_partitions(None));
                // Other stories have topics too.
                (all.replica_election_results).retain(|result| result.topic == *name);
                s.record(&format!("type {kind}: all"), v, Some(all));
            }
        }
    });
}
