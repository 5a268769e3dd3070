//! The control-plane handlers against a real controller. Every reply goes through its encoding,
//! which refuses fields that its version does not have.

use std::sync::Arc;

use bytes::BytesMut;
use futures_lite::future::block_on;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable};
use tempfile::TempDir;
use uuid::Uuid;

use super::Cluster;
use crate::api::access::Access;
use crate::api::{create_topics, delete_topics, describe_cluster, find_coordinator, metadata};
use crate::config::Config;
use crate::controller::Controller;
use crate::model::{CoreIndex, DirectoryId};

/// The second of two cores.
struct Core {
    cluster: Cluster,
    directory: DirectoryId,
    _controller: Controller,
    _dir: TempDir,
}

impl Core {
    fn start(settings: &[(&str, &str)]) -> Self {
        let dir = TempDir::new().unwrap();
        let base = [
            ("log.dirs", dir.path().to_str().unwrap()),
            ("cores", "0,0"),
            ("advertised.listeners", "PLAINTEXT://broker.test:7000"),
        ];
        let config = Arc::new(Config::from_pairs([&base, settings].concat()).unwrap());
        let controller = Controller::start(&config).unwrap();
        let directory = DirectoryId::random();
        block_on(controller.handle().register_node(vec![directory])).unwrap();
        Self {
            cluster: Cluster::new(config, controller.handle(), CoreIndex(1), "PLAINTEXT"),
            directory,
            _controller: controller,
            _dir: dir,
        }
    }

    fn metadata(
        &self,
        topics: Option<Vec<MetadataRequestTopic>>,
        version: i16,
    ) -> MetadataResponse {
        let request = MetadataRequest::default().with_topics(topics);
        sent(
            metadata::handle(&self.cluster, &Access::UNRESTRICTED, request, version),
            version,
        )
    }

    fn create(&self, topics: Vec<CreatableTopic>, version: i16) -> CreateTopicsResponse {
        let request = CreateTopicsRequest::default().with_topics(topics);
        sent(
            create_topics::handle(&self.cluster, &Access::UNRESTRICTED, request, version),
            version,
        )
    }

    fn delete(&self, topics: &[(Option<&str>, Uuid)]) -> Vec<i16> {
        let state = |&(topic, id): &(Option<&str>, Uuid)| {
            DeleteTopicState::default()
                .with_name(topic.map(name))
                .with_topic_id(id)
        };
        let request =
            DeleteTopicsRequest::default().with_topics(topics.iter().map(state).collect());
        let response = sent(
            delete_topics::handle(&self.cluster, &Access::UNRESTRICTED, request, 6),
            6,
        );
        response.responses.iter().map(|r| r.error_code).collect()
    }

    fn topic_count(&self) -> usize {
        self.metadata(None, 13).topics.len()
    }
}

fn sent<R: Encodable + Decodable>(reply: impl Future<Output = R>, version: i16) -> R {
    let mut bytes = BytesMut::new();
    block_on(reply).encode(&mut bytes, version).unwrap();
    R::decode(&mut bytes.freeze(), version).unwrap()
}

fn name(name: &str) -> TopicName {
    TopicName(name.to_owned().into())
}

fn named(names: &[&str]) -> Option<Vec<MetadataRequestTopic>> {
    let topic = |topic: &&str| MetadataRequestTopic::default().with_name(Some(name(topic)));
    Some(names.iter().map(topic).collect())
}

fn topic(topic: &str, partitions: i32, replicas: i16) -> CreatableTopic {
    CreatableTopic::default()
        .with_name(name(topic))
        .with_num_partitions(partitions)
        .with_replication_factor(replicas)
}

fn with_setting(topic_name: &str, key: &str, value: Option<&'static str>) -> CreatableTopic {
    let setting = CreatableTopicConfig::default()
        .with_name(key.to_owned().into())
        .with_value(value.map(Into::into));
    topic(topic_name, -1, -1).with_configs(vec![setting])
}

#[test]
fn every_core_is_a_broker_in_its_nodes_rack() {
    let core = Core::start(&[]);
    let expected = ["1 broker.test:7000 node-1", "10001 broker.test:7100 node-1"];
    for version in 1..=13 {
        let brokers = core.metadata(None, version).brokers.into_iter();
        let brokers =
            brokers.map(|b| format!("{} {}:{} {}", b.node_id.0, b.host, b.port, b.rack.unwrap()));
        assert_eq!(brokers.collect::<Vec<_>>(), expected);
    }
    for version in 0..=2 {
        let request = DescribeClusterRequest::default();
        let response = sent(
            describe_cluster::handle(&core.cluster, &Access::UNRESTRICTED, request, version),
            version,
        );
        assert_eq!(
            Some(response.cluster_id),
            core.metadata(None, 13).cluster_id
        );
        let brokers = response.brokers.into_iter();
        let brokers = brokers.map(|b| {
            format!(
                "{} {}:{} {}",
                b.broker_id.0,
                b.host,
                b.port,
                b.rack.unwrap()
            )
        });
        assert_eq!(brokers.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn metadata_creates_legal_topics_and_names_their_leaders_at_once() {
    let core = Core::start(&[("num.partitions", "2")]);
    for version in 0..=13 {
        let new = format!("t{version}");
        let asked = [
            &new,
            &new,
            "no/good",
            "__consumer_offsets",
            "__cluster_metadata",
        ];
        let topics = core.metadata(named(&asked), version).topics;
        assert_eq!(
            Vec::from_iter(topics.iter().map(|t| t.error_code)),
            [0, 17, 3, 3]
        );
        let leaders = topics[0].partitions.iter().map(|p| p.leader_id.0);
        assert_eq!(leaders.collect::<Vec<_>>(), [1, 10_001]);
    }
    assert_eq!(core.topic_count(), 14);
}

#[test]
fn either_side_can_forbid_automatic_creation() {
    let core = Core::start(&[("auto.create.topics.enable", "false")]);
    assert_eq!(core.metadata(named(&["t"]), 12).topics[0].error_code, 3);

    let core = Core::start(&[]);
    let request = MetadataRequest::default()
        .with_topics(named(&["t"]))
        .with_allow_auto_topic_creation(false);
    let response = sent(
        metadata::handle(&core.cluster, &Access::UNRESTRICTED, request, 12),
        12,
    );
    assert_eq!(response.topics[0].error_code, 3);
}

#[test]
fn an_empty_topic_list_means_all_only_in_version_0() {
    let core = Core::start(&[]);
    core.create(vec![topic("t", 1, 1)], 7);
    assert_eq!(core.metadata(named(&[]), 0).topics.len(), 1);
    assert_eq!(core.metadata(named(&[]), 1).topics.len(), 0);
}

#[test]
fn metadata_looks_ids_up_from_version_12() {
    let core = Core::start(&[]);
    let id = core.create(vec![topic("t", 1, 1)], 7).topics[0].topic_id;
    let by_id = |id| {
        MetadataRequestTopic::default()
            .with_name(None)
            .with_topic_id(id)
    };
    let asked = Some(vec![by_id(id), by_id(Uuid::max())]);
    let answers = |version| -> Vec<_> {
        let topics = core.metadata(asked.clone(), version).topics.into_iter();
        topics.map(|t| (t.error_code, t.name)).collect()
    };
    assert_eq!(answers(12), [(0, Some(name("t"))), (100, None)]);
    assert_eq!(answers(11), vec![(42, Some(name(""))); 2]);
}

#[test]
fn a_partition_in_a_failed_directory_has_no_leader() {
    let core = Core::start(&[]);
    core.create(vec![topic("t", 1, 1)], 7);
    block_on(core.cluster.controller.directory_failed(core.directory)).unwrap();
    let partition = &core.metadata(None, 13).topics[0].partitions[0];
    assert_eq!((partition.error_code, partition.leader_id.0), (5, -1));
    assert_eq!(partition.offline_replicas, [BrokerId(1)]);
}

#[test]
fn each_fault_of_a_new_topic_gets_kafkas_code() {
    let core = Core::start(&[]);
    core.create(vec![topic("old.one", 1, 1)], 7);
    let longest = "x".repeat(i16::MAX as usize);
    let cases = [
        (topic("old.one", 0, 0), 36),
        (topic("old_one", 1, 1), 17),
        (topic(&longest, 1, 1), 17),
        (topic("__cluster_metadata", 1, 1), 42),
        (topic("no-partitions", 0, 1), 37),
        (topic("no-replicas", 0, -2), 38),
        (topic("two-replicas", 1, 2), 38),
        (with_setting("null", &longest, None), 40),
        (with_setting("unknown", &longest, Some("1")), 40),
        (with_setting("bad", "segment.ms", Some("soon")), 40),
        (
            topic("both", 1, -1).with_assignments(vec![Default::default()]),
            42,
        ),
        (
            topic("nowhere", -1, -1).with_assignments(vec![Default::default()]),
            39,
        ),
        (topic("twice", 1, 1), 42),
    ];
    let (mut topics, codes): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    topics.push(topic("twice", 1, 1));
    for version in 2..=7 {
        let results = core.create(topics.clone(), version).topics;
        assert_eq!(Vec::from_iter(results.iter().map(|r| r.error_code)), codes);
    }
    let too_many = core
        .create(vec![topic("a", 10_000, 1), topic("b", 1, 1)], 7)
        .topics;
    assert_eq!(
        Vec::from_iter(too_many.iter().map(|r| r.error_code)),
        [44, 44]
    );
    assert_eq!(core.topic_count(), 1);
}

#[test]
fn a_new_topic_is_answered_with_its_real_values_and_their_sources() {
    let core = Core::start(&[("num.partitions", "3"), ("log.roll.ms", "9000")]);
    let asked = with_setting("t", "max.message.bytes", Some("500"));
    let result = core.create(vec![asked], 5).topics.remove(0);
    assert_eq!((result.num_partitions, result.replication_factor), (3, 1));
    let settings = result.configs.unwrap();
    let find = |key: &str| {
        let setting = settings.iter().find(|s| s.name.as_str() == key).unwrap();
        (setting.value.as_deref().unwrap(), setting.config_source)
    };
    assert_eq!(find("max.message.bytes"), ("500", 1));
    assert_eq!(find("segment.ms"), ("9000", 4));
    assert_eq!(find("cleanup.policy"), ("delete", 5));
}

#[test]
fn a_topic_is_deleted_only_when_it_is_named_once_and_in_one_way() {
    let core = Core::start(&[]);
    let id = core.create(vec![topic("t", 1, 1)], 7).topics[0].topic_id;
    let (by_name, by_id) = ((Some("t"), Uuid::nil()), (None, id));
    for twice in [[by_name, by_name], [by_id, by_id], [by_id, by_name]] {
        assert_eq!(core.delete(&twice), [42]);
    }
    assert_eq!(
        core.delete(&[(Some("t"), id), (None, Uuid::nil())]),
        [42, 42]
    );
    assert_eq!(core.delete(&[by_id]), [0]);
    assert_eq!(core.delete(&[by_name, by_id]), [3, 100]);

    assert_ne!(
        core.create(vec![topic("t", 1, 1)], 7).topics[0].topic_id,
        id
    );
    assert_eq!(core.delete(&[by_name]), [0]);
    assert_eq!(core.topic_count(), 0);
}

#[test]
fn disabled_deletion_has_a_code_that_each_version_knows() {
    let core = Core::start(&[("delete.topic.enable", "false")]);
    core.create(vec![topic("t", 1, 1)], 7);
    for (version, code) in [(1, 42), (2, 42), (3, 73), (5, 73)] {
        let request = DeleteTopicsRequest::default().with_topic_names(vec![name("t")]);
        let response = sent(
            delete_topics::handle(&core.cluster, &Access::UNRESTRICTED, request, version),
            version,
        );
        assert_eq!(response.responses[0].error_code, code);
    }
    assert_eq!(core.topic_count(), 1);
}

#[test]
fn a_key_has_the_same_coordinator_in_every_version() {
    let core = Core::start(&[]);
    for version in 0..=6 {
        let find = |key: &'static str, key_type| {
            let request = FindCoordinatorRequest::default()
                .with_key_type(key_type)
                .with_key(key.into())
                .with_coordinator_keys(vec![key.into()]);
            let reply = sent(
                find_coordinator::handle(&core.cluster, &Access::UNRESTRICTED, request, version),
                version,
            );
            match reply.coordinators.first() {
                Some(found) => (found.error_code, found.node_id.0, found.port),
                None => (reply.error_code, reply.node_id.0, reply.port),
            }
        };
        let found = find("a", 0);
        // Java's hash of the key is 97, and the topic has 50 partitions.
        let image = core.cluster.controller.image();
        let leader = image.topic("__consumer_offsets").unwrap().partitions[47].leader_broker();
        let (_, on) = leader.unwrap().split().unwrap();
        assert_eq!(found, (0, leader.unwrap().0, 7000 + 100 * i32::from(on.0)));
        assert_eq!(find("b", 1), (0, 1, 7000));
        assert_eq!(find("a", 9), (42, -1, -1));
    }
}
