//! ApiVersions.

use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};

use crate::rig::{Aliases, Normalise, compare, frame, text, versions};

/// Kafka's other APIs are left out of the comparison.
pub const SERVED: [ApiKey; 27] = [
    ApiKey::Produce,
    ApiKey::Fetch,
    ApiKey::ListOffsets,
    ApiKey::Metadata,
    ApiKey::FindCoordinator,
    ApiKey::ApiVersions,
    ApiKey::CreateTopics,
    ApiKey::DeleteTopics,
    ApiKey::InitProducerId,
    ApiKey::OffsetForLeaderEpoch,
    ApiKey::DescribeConfigs,
    ApiKey::AlterConfigs,
    ApiKey::DescribeLogDirs,
    ApiKey::CreatePartitions,
    ApiKey::IncrementalAlterConfigs,
    ApiKey::DescribeCluster,
    ApiKey::DescribeProducers,
    ApiKey::ListConfigResources,
    ApiKey::DescribeTopicPartitions,
    ApiKey::SaslHandshake,
    ApiKey::SaslAuthenticate,
    ApiKey::DescribeUserScramCredentials,
    ApiKey::AlterUserScramCredentials,
    ApiKey::DescribeQuorum,
    ApiKey::UpdateFeatures,
    ApiKey::AddRaftVoter,
    ApiKey::RemoveRaftVoter,
];

impl Normalise for ApiVersionsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        let served = SERVED.map(|key| key as i16);
        self.api_keys.retain(|api| served.contains(&api.api_key));
        self.api_keys.sort_by_key(|api| api.api_key);
        // These are levels of Kafka's own implementation, such as `metadata.version`.
        self.supported_features.clear();
        self.finalized_features.clear();
        self.finalized_features_epoch = -1;
    }
}

pub fn request() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(text("differential"))
        .with_client_software_version(text("1.0"))
}

#[test]
fn the_served_apis_have_kafkas_ranges() {
    compare("api-versions", |s| {
        for v in versions::<ApiVersionsRequest>() {
            s.step("ranges", v, &request());
            for name in ["", "no spaces", "-dash", "dot."] {
                let request = request().with_client_software_name(text(name));
                s.step(&format!("software name {name:?}"), v, &request);
            }
        }
    });
}

#[test]
fn a_client_can_check_whom_it_reached() {
    compare("api-versions-identity", |s| {
        let cluster = s.call(
            0,
            &kafka_protocol::messages::DescribeClusterRequest::default(),
        );
        let (ours, node) = (Some(cluster.cluster_id), cluster.brokers[0].broker_id.0);
        let cases = [
            ("the right cluster and node", ours.clone(), node),
            ("another node", ours.clone(), node + 1),
            ("another cluster", Some(text("other")), node),
            ("a cluster without a node", ours, -1),
            ("a node without a cluster", None, node),
        ];
        for (label, cluster, node) in cases {
            let request = request().with_cluster_id(cluster).with_node_id(node);
            s.step(label, 5, &request);
        }
    });
}

#[test]
fn an_unknown_version_is_answered_in_the_oldest_layout() {
    compare("api-versions-unknown", |s| {
        let mut connection = s.connect();
        for version in [6, i16::MAX, -1] {
            let mut bytes = frame(&request(), 3, 1);
            bytes[6..8].copy_from_slice(&version.to_be_bytes());
            connection.write(&bytes);
            let reply = connection.read::<ApiVersionsResponse>(0, 1);
            s.record("unknown version", version, reply);
        }
        connection.write(&frame(&request(), 3, 2));
        let reply = connection.read::<ApiVersionsResponse>(3, 2);
        s.record("the connection stays open", 3, reply);
    });
}
