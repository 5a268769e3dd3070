//! The body of a Produce request, after a byte for its version.

use bobbin::batch;
use bobbin::protocol::{ProduceRequest, decode_request};
use kafka_protocol::messages;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::protocol::Encodable;

use crate::batches::{CODECS, NOW, RULES, sample, seal};

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |version: i16| {
        let batch = sample(CODECS[version as usize % CODECS.len()]);
        let partition = PartitionProduceData::default().with_records(Some(batch.into()));
        let topic = TopicProduceData::default()
            .with_name(messages::TopicName("orders".into()))
            .with_partition_data(vec![partition, PartitionProduceData::default()]);
        let request = messages::ProduceRequest::default().with_topic_data(vec![topic]);
        let mut seed = vec![version as u8];
        request.encode(&mut seed, version).unwrap();
        seed
    };
    ProduceRequest::VERSIONS.map(seed).collect()
}

pub fn run(input: &[u8]) {
    let Some((&version, body)) = input.split_first() else {
        return;
    };
    let Ok(request) = ProduceRequest::parse(body, version.into()) else {
        return;
    };
    let partitions = Vec::from_iter(request.topics().flat_map(|topic| topic.partitions));
    assert_eq!(partitions.len(), request.partition_count);
    for mut records in partitions
        .iter()
        .flat_map(|it| it.records.map(<[u8]>::to_vec))
    {
        seal(&mut records);
        let _ = batch::validate(&records, &RULES, NOW);
    }
    // Where the library's decoder takes the request too, both must see the same.
    if let Ok(other) = decode_request::<messages::ProduceRequest>(body, version.into()) {
        let others = other.topic_data.iter().flat_map(|it| &it.partition_data);
        let others = others.map(|it| (it.index, it.records.as_deref()));
        assert!(others.eq(partitions.iter().map(|it| (it.index, it.records))));
    }
}
