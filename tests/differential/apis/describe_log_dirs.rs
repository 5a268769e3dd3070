//! DescribeLogDirs.

use kafka_protocol::messages::{
    DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName,
    describe_log_dirs_request::DescribableLogDirTopic,
};

use super::produce;
use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for DescribeLogDirsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        for result in &mut self.results {
            assert!(result.log_dir.starts_with('/') && result.usable_bytes <= result.total_bytes);
            result.log_dir = text("/");
            result.total_bytes = result.total_bytes.signum();
            result.usable_bytes = result.usable_bytes.signum();
            result.topics.sort_by_key(|topic| topic.name.clone());
            for topic in &mut result.topics {
                topic
                    .partitions
                    .sort_by_key(|partition| partition.partition_index);
            }
        }
    }
}

fn request(topics: &[(&TopicName, &[i32])]) -> DescribeLogDirsRequest {
    let topic = |&(name, indexes): &(&TopicName, &[i32])| {
        DescribableLogDirTopic::default()
            .with_topic(name.clone())
            .with_partitions(indexes.into())
    };
    DescribeLogDirsRequest::default().with_topics(Some(topics.iter().map(topic).collect()))
}

#[test]
fn each_replica_has_the_size_of_its_batches() {
    compare("describe-log-dirs", |s| {
        let topic = s.create_topic("t", 3, &[("internal.segment.bytes", "200")]);
        for index in [0, 0, 0, 1] {
            s.append(&topic, index, produce::batch(&[1, 2, 3]));
        }
        let (name, unknown) = (&topic.name, &s.unknown_topic().name);
        for v in versions::<DescribeLogDirsRequest>() {
            s.step(
                "some",
                v,
                &request(&[(name, &[2, 0, 0, 9]), (unknown, &[0])]),
            );
            s.step("no partitions", v, &request(&[(name, &[])]));
            s.step("no topics", v, &request(&[]));
            let mut all = s.call(v, &request(&[]).with_topics(None));
            // Other stories have topics too.
            all.results[0].topics.retain(|topic| topic.name == *name);
            s.record("all", v, Some(all));
        }
    });
}
