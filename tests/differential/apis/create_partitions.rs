//! CreatePartitions.

use kafka_protocol::messages::{
    CreatePartitionsRequest, CreatePartitionsResponse, TopicName,
    create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic},
};

use super::{list_offsets, metadata, produce};
use crate::rig::{Aliases, Normalise, compare, eventually, text, versions};

impl Normalise for CreatePartitionsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.results.sort_by_key(|result| result.name.clone());
        for result in &mut self.results {
            result.error_message = None;
        }
    }
}

fn grow(name: &TopicName, count: i32, plan: Option<&[&[i32]]>) -> CreatePartitionsTopic {
    let assignment = |brokers: &&[i32]| {
        CreatePartitionsAssignment::default()
            .with_broker_ids(brokers.iter().map(|&id| id.into()).collect())
    };
    CreatePartitionsTopic::default()
        .with_name(name.clone())
        .with_count(count)
        .with_assignments(plan.map(|plan| plan.iter().map(assignment).collect()))
}

fn request(topics: impl Into<Vec<CreatePartitionsTopic>>) -> CreatePartitionsRequest {
    CreatePartitionsRequest::default()
        .with_timeout_ms(30_000)
        .with_topics(topics.into())
}

#[test]
fn a_topic_in_use_grows() {
    compare("create-partitions", |s| {
        for v in versions::<CreatePartitionsRequest>() {
            let topic = s.create_topic(&format!("t{v}"), 1, &[]);
            let name = &topic.name;
            s.step(
                "only validated",
                v,
                &request([grow(name, 9, None)]).with_validate_only(true),
            );
            s.step("placed by the broker", v, &request([grow(name, 2, None)]));
            s.step(
                "placed by the client",
                v,
                &request([grow(name, 4, Some(&[&[1], &[1]]))]),
            );
            eventually("the last partition has a leader", || {
                let reply = s.call(7, &list_offsets::request(&topic, 3, list_offsets::LATEST));
                (reply.topics[0].partitions[0].error_code == 0).then_some(())
            });
            s.step("what exists now", 12, &metadata::look_up(name));
            s.step(
                "a write",
                9,
                &produce::request(&topic, 3, produce::batch(&[1])),
            );
        }
    });
}

#[test]
fn a_bad_growth_is_refused() {
    compare("create-partitions-bad", |s| {
        let name = &s.create_topic("t", 2, &[]).name;
        let cases = [
            ("an unknown topic", grow(&s.unknown_topic().name, 3, None)),
            ("an illegal name", grow(&text("a/b").into(), 3, None)),
            ("as many", grow(name, 2, None)),
            ("fewer", grow(name, 1, None)),
            ("a negative count", grow(name, -1, None)),
            ("an empty plan", grow(name, 3, Some(&[]))),
            ("a short plan", grow(name, 4, Some(&[&[1]]))),
            ("a plan without brokers", grow(name, 3, Some(&[&[]]))),
            ("a broker twice", grow(name, 3, Some(&[&[1, 1]]))),
            ("an unknown broker", grow(name, 4, Some(&[&[1], &[77]]))),
        ];
        for v in versions::<CreatePartitionsRequest>() {
            for (label, topic) in &cases {
                s.step(label, v, &request([topic.clone()]));
            }
            s.step(
                "a name twice",
                v,
                &request([grow(name, 3, None), grow(name, 4, None)]),
            );
            s.step("no topics", v, &request([]));
        }
        let too_many = request([grow(name, 10_003, None)]).with_validate_only(true);
        s.step("too many at once", 3, &too_many);
        s.step("nothing changed", 12, &metadata::look_up(name));
    });
}
