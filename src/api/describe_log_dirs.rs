//! DescribeLogDirs, v1 to v5. Every core lists every data directory, with its own replicas only.
//!
//! As in Kafka, a replica's lag is that behind its own high watermark, which never passes its end.
//! That of a copy between directories is behind the replica's end.

use std::collections::HashSet;
use std::path::Path;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName};

use super::Context;
use super::access::Refuse;
use super::cluster::Refusal;
use crate::shard::{Held, Usage};

/// Kafka's value for a lag that is not known.
const UNKNOWN_LAG: i64 = -1;

pub async fn handle(
    context: &Context,
    request: DescribeLogDirsRequest,
    _version: i16,
) -> DescribeLogDirsResponse {
    let census = context.shard.census().await;
    let describe = move || {
        let mut asked = HashSet::new();
        for topic in request.topics.iter().flatten() {
            asked.extend(topic.partitions.iter().map(|&i| (topic.topic.as_str(), i)));
        }
        let wanted =
            |topic: &str, index| request.topics.is_none() || asked.contains(&(topic, index));
        let measured = census.measure(wanted).into_iter();
        let results = measured.map(|(directory, usage)| result(&directory.public_path(), usage));
        DescribeLogDirsResponse::default().with_results(results.collect())
    };
    context.off_core.blocking(describe).await
}

fn result(path: &Path, usage: Option<Usage>) -> DescribeLogDirsResult {
    let result = DescribeLogDirsResult::default().with_log_dir(path.display().to_string().into());
    let Some(Usage { space, topics }) = usage else {
        return result.with_error_code(ResponseError::KafkaStorageError.code());
    };
    let signed = |bytes: u64| i64::try_from(bytes).unwrap_or(i64::MAX);
    let partition = |held: Held| {
        DescribeLogDirsPartition::default()
            .with_partition_index(held.index)
            .with_partition_size(signed(held.bytes))
            .with_is_future_key(held.is_future)
            .with_offset_lag(held.lag.unwrap_or(UNKNOWN_LAG))
    };
    let topics = topics.into_iter().map(|(topic, sizes)| {
        DescribeLogDirsTopic::default()
            .with_name(TopicName(topic.name.clone().into()))
            .with_partitions(sizes.into_iter().map(partition).collect())
    });
    result
        .with_topics(topics.collect())
        .with_total_bytes(signed(space.total))
        .with_usable_bytes(signed(space.free))
}

impl Refuse for DescribeLogDirsRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> DescribeLogDirsResponse {
        DescribeLogDirsResponse::default().with_error_code(refusal.code)
    }
}
