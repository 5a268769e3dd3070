//! The admin APIs on a node with several cores, and across restarts.

use bobbin::batch::{Codec, Header};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_topic_partitions_request::Cursor;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::*;

use crate::client::{Client, batch_of, fetch_request, idempotent_batch, name};
use crate::connection::frame;
use crate::eventually;
use crate::node::Node;

/// A resource's type and name.
type Resource = (i8, &'static str);

const TOPIC: Resource = (2, "t");
const CLUSTER: Resource = (4, "");
const FIRST_CORE: Resource = (4, "1");
const SECOND_CORE: Resource = (4, "10001");
const LOGGERS: Resource = (8, "10001");
const GROUP: Resource = (32, "g");

impl Client {
    /// Sets the key, or deletes it. Returns the error's message.
    pub fn alter(
        &mut self,
        resource: Resource,
        key: &'static str,
        value: Option<&'static str>,
    ) -> Result<(), String> {
        let edit = AlterableConfig::default()
            .with_name(key.into())
            .with_config_operation(value.is_none().into())
            .with_value(value.map(Into::into));
        let resource = AlterConfigsResource::default()
            .with_resource_type(resource.0)
            .with_resource_name(resource.1.into())
            .with_configs(vec![edit]);
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        let message = self.call(&request, 1).responses.remove(0).error_message;
        message.map_or(Ok(()), |message| Err(message.to_string()))
    }

    pub fn set(&mut self, resource: Resource, key: &'static str, value: &'static str) {
        self.alter(resource, key, Some(value)).unwrap();
    }

    /// The value and the code of its source.
    pub fn setting(&mut self, resource: Resource, key: &'static str) -> String {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(resource.0)
            .with_resource_name(resource.1.into())
            .with_configuration_keys(Some(vec![key.into()]));
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let setting = self.call(&request, 4).results.remove(0).configs.remove(0);
        format!("{} from {}", setting.value.unwrap(), setting.config_source)
    }

    fn grow(&mut self, topic: &str, count: i32) {
        let topic = CreatePartitionsTopic::default()
            .with_name(name(topic))
            .with_count(count)
            .with_assignments(None);
        let reply = self.call(
            &CreatePartitionsRequest::default().with_topics(vec![topic]),
            3,
        );
        assert_eq!(reply.results[0].error_code, 0);
    }

    /// The index and size of each replica.
    fn sizes(&mut self) -> Vec<(i32, i64)> {
        let reply = self.call(&DescribeLogDirsRequest::default().with_topics(None), 4);
        let topics = reply.results.iter().flat_map(|directory| &directory.topics);
        let partitions = topics.flat_map(|topic| &topic.partitions);
        partitions
            .map(|p| (p.partition_index, p.partition_size))
            .collect()
    }
}

#[test]
fn a_change_holds_at_once_on_every_core_and_after_a_kill() {
    let mut node = Node::started(2);
    node.client(0).create("t", 2, &[]);
    let takes = |node: &Node, bytes: usize| {
        [0, 1].map(|index| {
            let written =
                node.leader("t", index)
                    .produce("t", index as i32, batch_of(&vec![0; bytes]));
            assert!(written.is_ok() || written == Err(ResponseError::MessageTooLarge.code()));
            written.is_ok()
        })
    };
    assert_eq!(takes(&node, 3500), [true; 2]);
    node.client(0).set(CLUSTER, "message.max.bytes", "3000");
    assert_eq!(takes(&node, 3500), [false; 2]);
    node.client(0).set(SECOND_CORE, "message.max.bytes", "2000");
    assert_eq!(takes(&node, 2500), [false; 2]);
    node.client(1).set(TOPIC, "max.message.bytes", "1000");
    assert_eq!(takes(&node, 1500), [false; 2]);
    node.client(1)
        .set(GROUP, "consumer.session.timeout.ms", "50000");

    let mut admin = node.kill().start().client(1);
    assert_eq!(
        admin.setting(GROUP, "consumer.session.timeout.ms"),
        "50000 from 8"
    );
    for (resource, key, described, limit) in [
        (TOPIC, "max.message.bytes", "1000 from 1", 1000),
        (FIRST_CORE, "message.max.bytes", "2000 from 2", 2000),
        (CLUSTER, "message.max.bytes", "3000 from 3", 3000),
    ] {
        assert_eq!(admin.setting(TOPIC, "max.message.bytes"), described);
        assert_eq!(takes(&node, limit), [false; 2]);
        admin.alter(resource, key, None).unwrap();
        assert_eq!(takes(&node, limit), [true; 2]);
    }
}

#[test]
fn the_log_names_inactive_settings_and_no_secret() {
    let mut node = Node::new(1);
    let mut admin = node.set("ssl.key.password=hunter2").start().client(0);
    let key = "ssl.key.password";
    let refusal = admin.alter(FIRST_CORE, key, Some("hunter2")).unwrap_err();
    assert!(refusal.contains("listener.name.NAME.") && !refusal.contains("hunter2"));
    admin.set(CLUSTER, "num.io.threads", "4");
    eventually("it is logged", || {
        node.log().contains("inactive: num.io.threads")
    });
    assert!(!node.log().contains("hunter2"));
}

#[test]
fn a_loggers_level_decides_what_is_logged() {
    let node = Node::started(2);
    let mut admin = node.client(0);
    admin.set(LOGGERS, "bobbin.controller", "ERROR");
    admin.create("unseen", 1, &[]);
    admin.alter(LOGGERS, "bobbin.controller", None).unwrap();
    assert_eq!(admin.setting(LOGGERS, "bobbin.controller"), "INFO from 6");
    admin.create("announced", 1, &[]);
    eventually("it is logged", || node.log().contains("announced"));
    assert!(!node.log().contains("unseen"));
}

#[test]
fn max_connections_changes_while_clients_are_connected() {
    let node = Node::started(2);
    let mut clients = Vec::from_iter((0..6).map(|n| node.client(n % 2)));
    let request = ApiVersionsRequest::default();
    clients
        .iter_mut()
        .for_each(|client| drop(client.call(&request, 0)));
    clients[0].set(CLUSTER, "max.connections", "4");
    clients.truncate(4);
    eventually("two have left", || {
        node.metric("bobbin_connections{") == 4.0
    });

    let mut late = node.client(1);
    late.0.write(&frame(&request, 0, 1));
    eventually("the fifth waits", || node.log().contains("Clients wait"));
    assert_eq!(node.metric("bobbin_connections{"), 4.0);
    clients[0].set(CLUSTER, "max.connections", "5");
    assert!(late.0.read::<ApiVersionsResponse>(0, 1).is_some());
}

#[test]
fn producers_are_listed_after_a_kill_until_they_expire() {
    let mut node = Node::started(1);
    node.client(0).create("t", 1, &[]);
    node.client(0)
        .produce("t", 0, idempotent_batch(0, b"a"))
        .unwrap();
    let mut admin = node.kill().start().client(0);
    let topic = describe_producers_request::TopicRequest::default()
        .with_name(name("t"))
        .with_partition_indexes(vec![0]);
    let request = DescribeProducersRequest::default().with_topics(vec![topic]);
    let listed = |admin: &mut Client| {
        admin.call(&request, 0).topics[0].partitions[0]
            .active_producers
            .len()
    };
    assert_eq!(listed(&mut admin), 1);
    admin.set(FIRST_CORE, "producer.id.expiration.ms", "1");
    eventually("it has expired", || listed(&mut admin) == 0);
}

#[test]
fn each_core_lists_its_own_replicas_with_their_sizes_open_or_not() {
    let mut node = Node::started(2);
    node.client(0)
        .create("t", 2, &[("internal.segment.bytes", "8000")]);
    node.client(1).grow("t", 4);
    assert_eq!(node.client(0).leaders("t"), [1, 10_001, 1, 10_001]);
    let batch = batch_of(&[7; 3000]);
    for index in [0, 0, 0, 3] {
        node.leader("t", index)
            .produce("t", index as i32, batch.clone())
            .unwrap();
    }
    let size = batch.len() as i64;
    let expected = [[(0, 3 * size), (2, 0)], [(1, 0), (3, size)]];
    let sizes = |node: &Node| [0, 1].map(|core| node.client(core).sizes());
    assert_eq!(sizes(&node), expected);
    assert_eq!(sizes(node.kill().start()), expected);
    assert_eq!(sizes(node.stop().start()), expected);
}

#[test]
fn the_cursor_leads_through_every_partition_within_the_nodes_limit() {
    let mut node = Node::new(2);
    let mut admin = node
        .set("max.request.partition.size.limit=3")
        .start()
        .client(1);
    for (topic, partitions) in [("c", 1), ("a", 4), ("b", 2)] {
        admin.create(topic, partitions, &[]);
    }
    let (mut request, mut pages) = (DescribeTopicPartitionsRequest::default(), Vec::new());
    while pages.len() < 9 {
        let reply = admin.call(&request, 0);
        let mut page = String::new();
        for topic in &reply.topics {
            let name = topic.name.as_ref().unwrap().as_str();
            page.extend(
                topic
                    .partitions
                    .iter()
                    .map(|p| format!("{name}{}", p.partition_index)),
            );
        }
        pages.push(page);
        let Some(next) = reply.next_cursor else { break };
        let cursor = Cursor::default().with_topic_name(next.topic_name);
        request.cursor = Some(cursor.with_partition_index(next.partition_index));
    }
    assert_eq!(pages, ["a0a1a2", "a3b0b1", "c0"]);
}

#[test]
fn recompressed_batches_are_stored_once_and_survive_a_kill() {
    let mut node = Node::started(1);
    let mut client = node.client(0);
    client.create("t", 1, &[]);
    client.set(CLUSTER, "compression.type", "zstd");
    let values = [vec![1; 100], vec![2; 500_000]];
    for (sequence, value) in (0..).zip(&values) {
        for _try in 0..2 {
            let written = client.produce("t", 0, idempotent_batch(sequence, value));
            assert_eq!(written, Ok(sequence.into()));
        }
    }
    let mut client = node.kill().start().client(0);
    assert_eq!(client.read_all("t", 0).unwrap(), values);
    for offset in [0, 1] {
        let records = client
            .fetch(&fetch_request("t", 0, offset))
            .records
            .unwrap();
        assert_eq!(Header::parse(&records).unwrap().codec(), Codec::Zstd);
    }
}
