//! DescribeProducers.

use bobbin::batch::{Codec, Producer};
use kafka_protocol::messages::{
    DescribeProducersRequest, DescribeProducersResponse, TopicName,
    describe_producers_request::TopicRequest,
};

use super::produce;
use crate::rig::{Aliases, Normalise, compare, text};

impl Normalise for DescribeProducersResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        for partition in self
            .topics
            .iter_mut()
            .flat_map(|topic| &mut topic.partitions)
        {
            partition.error_message = None;
            partition
                .active_producers
                .sort_by_key(|producer| producer.producer_id);
            for producer in &mut partition.active_producers {
                aliases.producer_id(&mut producer.producer_id.0);
                aliases.clock(&mut producer.last_timestamp);
            }
        }
    }
}

pub fn request(name: &TopicName, indexes: &[i32]) -> DescribeProducersRequest {
    let topic = TopicRequest::default()
        .with_name(name.clone())
        .with_partition_indexes(indexes.into());
    DescribeProducersRequest::default().with_topics(vec![topic])
}

#[test]
fn each_idempotent_producer_is_listed_with_its_last_write() {
    compare("describe-producers", |s| {
        let topic = s.create_topic("t", 2, &[]);
        let (first, second) = (s.new_producer(), s.new_producer());
        for (id, epoch, base_sequence, ms) in
            [(first, 0, 0, 5), (second, 3, 0, 6), (first, 0, 2, 2)]
        {
            let mut builder = produce::builder(Codec::None, &[ms, 1]);
            builder.producer(Producer {
                id,
                epoch,
                base_sequence,
            });
            s.append(&topic, 0, builder.finish());
        }
        s.append(&topic, 1, produce::batch(&[1]));
        s.step("with and without", 0, &request(&topic.name, &[0, 1, 0]));
        s.step("unknown partitions", 0, &request(&topic.name, &[2, -1]));
        s.step("no partitions", 0, &request(&topic.name, &[]));
        s.step(
            "an unknown topic",
            0,
            &request(&s.unknown_topic().name, &[0]),
        );
        s.step("an illegal name", 0, &request(&text("a/b").into(), &[0]));
    });
}
