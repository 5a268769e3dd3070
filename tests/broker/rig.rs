//! Several nodes as one cluster, and a client of it that outlasts their failures.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::process::Command;
use std::sync::atomic::{AtomicI64, Ordering};

use bobbin::batch::{self, Producer};
use bobbin::model::{ProducerId, Timestamp};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{BrokerId, CreateTopicsRequest, MetadataRequest, MetadataResponse};
use kafka_protocol::protocol::Request;

use crate::client::{BY_NAME, Client, batch_of, name, produce_request};
use crate::node::{CONTROLLER_PORT, Node, PORT};
use crate::{eventually, until};

/// Its nodes are numbered from 1, and `cluster[2]` is one of them.
pub struct Cluster {
    nodes: BTreeMap<i32, Node>,
    /// Those of every node.
    settings: Vec<String>,
}

/// A partition as Metadata describes it, in broker ids.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub leader: i32,
    pub replicas: Vec<i32>,
    /// Sorted.
    pub in_sync: Vec<i32>,
    pub offline: Vec<i32>,
}

pub fn node_of(broker: i32) -> i32 {
    broker % 10_000
}

pub fn ids(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|id| id.0).collect()
}

impl Cluster {
    /// One voter for each number of cores. None is started yet.
    pub fn new(cores: &[usize], settings: &[&str]) -> Self {
        let nodes: BTreeMap<_, _> = (1..).zip(cores.iter().map(|&n| Node::new(n))).collect();
        let voter = |(id, node): (&i32, &Node)| format!("{id}@{}:{CONTROLLER_PORT}", node.host);
        let voters = Vec::from_iter(nodes.iter().map(voter)).join(",");
        let common = [
            &*format!("controller.quorum.voters={voters}"),
            "controller.listener.names=CONTROLLER",
            "offsets.topic.num.partitions=3",
            "leader.imbalance.check.interval.seconds=1",
        ]
        .map(String::from);
        let given = settings.iter().map(|setting| setting.to_string());
        let mut cluster = Self {
            nodes: BTreeMap::new(),
            settings: common.into_iter().chain(given).collect(),
        };
        for node in nodes.into_values() {
            cluster.enlist(node);
        }
        cluster
    }

    /// Once every node lists every other.
    pub fn started(cores: &[usize], settings: &[&str]) -> Self {
        let mut cluster = Self::new(cores, settings);
        cluster.start();
        cluster
    }

    /// Starts the nodes that do not run, all at once, since none is ready without a quorum.
    pub fn start(&mut self) -> &mut Self {
        let stopped = self.nodes.values_mut().filter(|node| !node.is_running());
        stopped.for_each(Node::spawn);
        self.nodes.values_mut().for_each(Node::await_ready);
        eventually("every node lists every other", || {
            self.nodes.keys().all(|&asked| {
                let listed = self.metadata_from(asked, &[]).unwrap_or_default().brokers;
                (self.nodes.keys()).all(|&id| listed.iter().any(|broker| broker.node_id.0 == id))
            })
        });
        self
    }

    /// A further node that holds data and does not vote. It is not started yet.
    pub fn add(&mut self, cores: usize) -> &mut Node {
        let node = self.enlist(Node::new(cores));
        node.set("process.roles=broker");
        node.set(&format!("listeners=PLAINTEXT://{}:{PORT}", node.host))
    }

    fn enlist(&mut self, mut node: Node) -> &mut Node {
        let (id, host) = (self.nodes.len() as i32 + 1, node.host);
        node.set(&format!("node.id={id}")).set(&format!(
            "listeners=PLAINTEXT://{host}:{PORT},CONTROLLER://{host}:{CONTROLLER_PORT}"
        ));
        for setting in &self.settings {
            node.set(setting);
        }
        self.nodes.entry(id).or_insert(node)
    }

    pub fn address(&self, broker: i32) -> String {
        let port = PORT + 100 * (broker / 10_000) as u16;
        format!("{}:{port}", self[node_of(broker)].host)
    }

    pub fn client(&self, broker: i32) -> Client {
        Client::open(&self.address(broker))
    }

    /// The first node that runs.
    pub fn any(&self) -> i32 {
        let mut running = self.nodes.iter().filter(|(_, node)| node.is_running());
        *running.next().expect("a node runs").0
    }

    /// `None` if the broker is down.
    pub fn try_call<R: Request>(
        &self,
        broker: i32,
        request: &R,
        version: i16,
    ) -> Option<R::Response> {
        Client::try_open(&self.address(broker))?.try_call(request, version)
    }

    /// Asks any node.
    pub fn call<R: Request>(&self, request: &R, version: i16) -> R::Response {
        self.client(self.any()).call(request, version)
    }

    pub fn metadata_from(&self, broker: i32, topics: &[&str]) -> Option<MetadataResponse> {
        let topic = |topic: &&str| MetadataRequestTopic::default().with_name(Some(name(topic)));
        let request = MetadataRequest::default()
            .with_topics(Some(topics.iter().map(topic).collect()))
            .with_allow_auto_topic_creation(false);
        self.try_call(broker, &request, 12)
    }

    /// Empty while the topic is unknown.
    pub fn placements(&self, topic: &str) -> Vec<Placement> {
        let reply = until("a node answers", || {
            self.metadata_from(self.any(), &[topic])
        });
        let placements = reply.topics[0].partitions.iter().map(|partition| {
            let mut in_sync = ids(&partition.isr_nodes);
            in_sync.sort();
            Placement {
                leader: partition.leader_id.0,
                replicas: ids(&partition.replica_nodes),
                in_sync,
                offline: ids(&partition.offline_replicas),
            }
        });
        placements.collect()
    }

    /// Waits until `holds` is true of every partition.
    #[track_caller]
    pub fn await_all(
        &self,
        topic: &str,
        what: &str,
        holds: impl Fn(&Placement) -> bool,
    ) -> Vec<Placement> {
        until(what, || {
            Some(self.placements(topic)).filter(|all| !all.is_empty() && all.iter().all(&holds))
        })
    }

    #[track_caller]
    pub fn await_in_sync(&self, topic: &str) -> Vec<Placement> {
        let is_whole = |p: &Placement| p.leader >= 0 && p.in_sync.len() == p.replicas.len();
        self.await_all(topic, "all replicas are in sync", is_whole)
    }

    /// Leaves the placement to the cluster.
    pub fn create(&self, topic: &str, partitions: i32, replicas: i16, settings: &[(&str, &str)]) {
        let shape = CreatableTopic::default()
            .with_num_partitions(partitions)
            .with_replication_factor(replicas);
        self.create_like(topic, shape, settings);
    }

    /// Gives each partition these brokers.
    pub fn create_on(&self, topic: &str, brokers: &[&[i32]], settings: &[(&str, &str)]) {
        let assignment = |(index, brokers): (i32, &&[i32])| {
            CreatableReplicaAssignment::default()
                .with_partition_index(index)
                .with_broker_ids(brokers.iter().map(|&id| BrokerId(id)).collect())
        };
        let shape = CreatableTopic::default()
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_assignments((0..).zip(brokers).map(assignment).collect());
        self.create_like(topic, shape, settings);
    }

    fn create_like(&self, topic: &str, shape: CreatableTopic, settings: &[(&str, &str)]) {
        let setting = |&(key, value): &(&str, &str)| {
            CreatableTopicConfig::default()
                .with_name(key.to_owned().into())
                .with_value(Some(value.to_owned().into()))
        };
        let settings = settings.iter().map(setting).collect();
        let shape = shape.with_name(name(topic)).with_configs(settings);
        let request = CreateTopicsRequest::default().with_topics(vec![shape]);
        let result = until("the controller answers", || {
            let result = self.call(&request, 7).topics.remove(0);
            (!is_retriable(result.error_code)).then_some(result)
        });
        // An attempt that went unanswered may have created it.
        let created = [0, ResponseError::TopicAlreadyExists.code()];
        assert!(created.contains(&result.error_code), "{result:?}");
        self.await_in_sync(topic);
    }

    /// One attempt with `acks=all`: the offset or the error code, or `None` without a leader.
    pub fn try_write(
        &self,
        topic: &str,
        partition: usize,
        batch: Vec<u8>,
    ) -> Option<Result<i64, i16>> {
        let leader = Some(self.placements(topic).get(partition)?.leader).filter(|&id| id >= 0)?;
        let request = produce_request(topic, partition as i32, batch).with_timeout_ms(30_000);
        let reply = self.try_call(leader, &request, BY_NAME)?;
        Some(match &reply.responses[0].partition_responses[0] {
            result if result.error_code == 0 => Ok(result.base_offset),
            result => Err(result.error_code),
        })
    }

    /// Retries as an idempotent producer does, and returns the record's offset.
    #[track_caller]
    pub fn write(&self, topic: &str, partition: usize, value: &[u8]) -> i64 {
        static PRODUCERS: AtomicI64 = AtomicI64::new(1 << 40);
        let producer = Producer {
            id: ProducerId(PRODUCERS.fetch_add(1, Ordering::Relaxed)),
            epoch: 0,
            base_sequence: 0,
        };
        let mut batch = batch_of(value);
        batch::restamp(&mut batch, producer, Timestamp::now());
        until("the record is acknowledged", || {
            let outcome = self.try_write(topic, partition, batch.clone())?;
            outcome
                .inspect_err(|&code| assert!(is_retriable(code), "error {code}"))
                .ok()
        })
    }

    /// Every value that the leader serves, once that is at least `count`.
    #[track_caller]
    pub fn read(&self, topic: &str, partition: usize, count: usize) -> Vec<Vec<u8>> {
        until("the leader serves the records", || {
            let leader = self.placements(topic).get(partition)?.leader;
            (leader >= 0 && self[node_of(leader)].is_running()).then_some(())?;
            let values = self.client(leader).read_all(topic, partition as i32).ok()?;
            (values.len() >= count).then_some(values)
        })
    }

    /// Runs `bobbin` against any node. Returns its status, and its output followed by its errors.
    pub fn run(&self, arguments: &str) -> (i32, String) {
        let output = self.command(arguments).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), text)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bobbin"));
        command.args(arguments.split(' '));
        command.args(["--bootstrap-server", &self.address(self.any())]);
        command
    }
}

pub fn is_retriable(code: i16) -> bool {
    ResponseError::try_from_code(code).is_some_and(|error| error.is_retriable())
}

impl Index<i32> for Cluster {
    type Output = Node;

    fn index(&self, id: i32) -> &Node {
        &self.nodes[&id]
    }
}

impl IndexMut<i32> for Cluster {
    fn index_mut(&mut self, id: i32) -> &mut Node {
        self.nodes.get_mut(&id).expect("the node exists")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for (id, node) in &self.nodes {
                let log = std::fs::read_to_string(node.path("stderr")).unwrap_or_default();
                eprintln!("The log of node {id}:\n{log}");
            }
        }
    }
}
