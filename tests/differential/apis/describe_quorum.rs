//! DescribeQuorum.

use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::{DescribeQuorumRequest, DescribeQuorumResponse, TopicName};
use uuid::Uuid;

use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for DescribeQuorumResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.error_message = None;
        // The node under test has no controller listener.
        self.nodes
            .iter_mut()
            .for_each(|node| node.listeners.clear());
        for log in self.topics.iter_mut().flat_map(|t| &mut t.partitions) {
            log.error_message = None;
            log.leader_epoch = log.leader_epoch.signum();
            log.high_watermark = log.high_watermark.signum();
            for voter in &mut log.current_voters {
                let has_directory = !voter.replica_directory_id.is_nil();
                voter.replica_directory_id = Uuid::from_u128(has_directory.into());
                voter.log_end_offset = voter.log_end_offset.signum();
                voter.last_fetch_timestamp = voter.last_fetch_timestamp.signum();
                voter.last_caught_up_timestamp = voter.last_caught_up_timestamp.signum();
            }
        }
    }
}

pub fn request(topic: &str, partitions: &[i32]) -> DescribeQuorumRequest {
    let partition = |&index| PartitionData::default().with_partition_index(index);
    let topic = TopicData::default()
        .with_topic_name(TopicName(text(topic)))
        .with_partitions(partitions.iter().map(partition).collect());
    DescribeQuorumRequest::default().with_topics(vec![topic])
}

#[test]
fn only_the_metadata_log_is_described() {
    compare("describe-quorum", |s| {
        for v in versions::<DescribeQuorumRequest>() {
            s.step("the log", v, &request("__cluster_metadata", &[0]));
            s.step("two partitions", v, &request("__cluster_metadata", &[0, 1]));
            s.step("another topic", v, &request("other", &[0]));
            s.step("nothing", v, &DescribeQuorumRequest::default());
        }
    });
}
