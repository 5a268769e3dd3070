//! The cluster under test, and raw requests to set it up and to see what it holds.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    sync::{Arc, Weak},
};

use bobbin::{
    batch,
    client::{
        Aborted, Config, Error, Refusal,
        driver::Driver,
        net::{Cluster, Target},
    },
    model::{BrokerId, Offset, ProducerId, random_uuid},
};
use bytes::Bytes;
use kafka_protocol::{
    messages::{
        CreateTopicsRequest, FetchRequest, TopicName,
        create_topics_request::{CreatableTopic, CreatableTopicConfig},
        fetch_request::{FetchPartition, FetchTopic},
        fetch_response::PartitionData,
        metadata_response::MetadataResponsePartition,
    },
    protocol::{StrBytes, VersionRange},
};
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::{
    PATIENCE, eventually,
    nodes::{self, Node},
};

/// Taken for a cluster from the environment, which is all that there is.
static GIVEN_CLUSTER: RwLock<()> = RwLock::new(());

pub struct Rig {
    pub bootstrap: String,
    /// None in a cluster from the environment.
    nodes: Arc<Mutex<Vec<Node>>>,
    driver: Driver,
    _shared: Option<RwLockReadGuard<'static, ()>>,
    _exclusive: Option<RwLockWriteGuard<'static, ()>>,
}

/// A record as it is in a log.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{}", random_uuid())
}

pub fn check(code: i16) -> Result<(), Error> {
    Refusal::check(code, None).map_err(|refusal| refusal.of("serve the test"))
}

impl Rig {
    /// A cluster that other tests use at the same time.
    pub fn shared() -> Self {
        static RUNNING: Mutex<Weak<Mutex<Vec<Node>>>> = Mutex::new(Weak::new());
        let mut rig = Self::new(|| {
            let mut running = RUNNING.lock();
            let started = || Arc::new(Mutex::new(nodes::start(1, &[])));
            let nodes = running.upgrade().unwrap_or_else(started);
            *running = Arc::downgrade(&nodes);
            nodes
        });
        rig._shared = rig.is_given().then(|| GIVEN_CLUSTER.read());
        rig
    }

    /// A cluster of at least `count` nodes, which the test may disturb and must then mend.
    pub fn exclusive(count: usize) -> Self {
        let mut rig = Self::new(|| Arc::new(Mutex::new(nodes::start(count, &[]))));
        rig._exclusive = rig.is_given().then(|| GIVEN_CLUSTER.write());
        rig
    }

    fn new(start: impl FnOnce() -> Arc<Mutex<Vec<Node>>>) -> Self {
        let given = env::var("CLIENT_BOOTSTRAP").ok();
        let nodes = given.as_ref().map_or_else(start, |_| Arc::default());
        let own = || Vec::from_iter(nodes.lock().iter().map(Node::address)).join(",");
        let bootstrap = given.unwrap_or_else(own);
        let rig = Self {
            driver: Driver::start("test", &Config::new(&bootstrap)).unwrap(),
            bootstrap,
            nodes,
            _shared: None,
            _exclusive: None,
        };
        let count = rig.nodes.lock().len();
        eventually("every node is listed", || {
            let reply = rig.persist(async |cluster| cluster.refresh(Some(&[]), false).await);
            reply.brokers.len() >= count
        });
        rig
    }

    fn is_given(&self) -> bool {
        self.nodes.lock().is_empty()
    }

    pub fn config(&self, settings: &[(&str, &str)]) -> Config {
        config(&self.bootstrap, settings)
    }

    /// Repeats `attempt` while it fails in a way that may pass.
    pub fn persist<T: Send + 'static>(
        &self,
        attempt: impl AsyncFn(&Cluster) -> Result<T, Error> + Send + 'static,
    ) -> T {
        let job = |cluster: Cluster| async move {
            let attempt = async || attempt(&cluster).await;
            cluster.persist("serve the test", PATIENCE, attempt).await
        };
        self.driver.run(job).wait().unwrap()
    }

    /// A new topic with a replica on every node, once all its leaders serve.
    pub fn topic(&self, partitions: i32, settings: &[(&str, &str)]) -> String {
        let name = unique("topic");
        let settings = settings.iter().map(|(key, value)| {
            let setting = CreatableTopicConfig::default().with_name(text(key));
            setting.with_value(Some(text(value)))
        });
        let topic = CreatableTopic::default()
            .with_name(TopicName(text(&name)))
            .with_num_partitions(partitions)
            .with_replication_factor(self.bootstrap.split(',').count() as i16)
            .with_configs(settings.collect());
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);
        let reply = self.persist(async move |cluster| cluster.call(Target::Any, &request).await);
        check(reply.topics[0].error_code).unwrap();
        (0..partitions).for_each(|partition| _ = self.fetch(&name, partition, 0));
        name
    }

    pub fn placements(&self, topic: &str) -> Vec<MetadataResponsePartition> {
        let topics = [topic.to_owned()];
        let mut placements = self.persist(async move |cluster| {
            let topic = cluster
                .refresh(Some(&topics), false)
                .await?
                .topics
                .remove(0);
            check(topic.error_code).map(|()| topic.partitions)
        });
        placements.sort_by_key(|it| it.partition_index);
        placements
    }

    /// The partition's committed records, once no transaction is open in it.
    pub fn read(&self, topic: &str, partition: i32) -> Vec<Stored> {
        let mut records = Vec::new();
        for bytes in self.batches(topic, partition) {
            let visit = |record: batch::Record| {
                records.push(Stored {
                    offset: record.offset.0,
                    timestamp: record.timestamp.0,
                    key: record.key.map(Vec::from),
                    value: record.value.map(Vec::from),
                });
            };
            batch::for_each_record(&bytes, visit).unwrap();
        }
        records
    }

    /// The values of [`Self::read`], as text.
    pub fn values(&self, topic: &str, partition: i32) -> Vec<String> {
        let values = self.read(topic, partition).into_iter();
        (values.map(|it| String::from_utf8(it.value.unwrap()).unwrap())).collect()
    }

    /// The batches of [`Self::read`].
    pub fn batches(&self, topic: &str, partition: i32) -> Vec<Bytes> {
        let (mut batches, mut next) = (Vec::new(), 0);
        eventually("the log has been read to its end", || {
            let fetched = self.fetch(topic, partition, next);
            let listed = fetched.aborted_transactions.iter().flatten();
            let listed = listed.map(|it| (Offset(it.first_offset), ProducerId(it.producer_id.0)));
            let mut aborted = Aborted::new(listed.collect());
            let bytes = fetched.records.unwrap_or_default();
            for (header, batch) in batch::split(&bytes).map(Result::unwrap) {
                next = header.last_offset().0 + 1;
                batches.extend(
                    aborted
                        .shows(&header, batch)
                        .then(|| bytes.slice_ref(batch)),
                );
            }
            next >= fetched.high_watermark
        });
        batches
    }

    fn fetch(&self, topic: &str, partition: i32, offset: i64) -> PartitionData {
        let wanted = FetchPartition::default()
            .with_partition(partition)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(8 << 20);
        let wanted = FetchTopic::default()
            .with_topic(TopicName(text(topic)))
            .with_partitions(vec![wanted]);
        let request = FetchRequest::default()
            .with_isolation_level(1)
            .with_topics(vec![wanted]);
        let topics = [topic.to_owned()];
        self.persist(async move |cluster| {
            check(cluster.refresh(Some(&topics), false).await?.topics[0].error_code)?;
            let layout = cluster
                .metadata()
                .topic(&topics[0])
                .unwrap()
                .unwrap()
                .clone();
            let leader = layout.partitions[partition as usize].leader;
            let target = Target::Broker(leader.unwrap_or(BrokerId(-1)));
            let by_name = VersionRange { min: 4, max: 12 };
            let mut reply = cluster.call_in(target, &request, by_name).await?;
            let fetched = reply.responses[0].partitions.remove(0);
            check(fetched.error_code).map(|()| fetched)
        })
    }

    /// Ends the process of this node at once.
    pub fn kill(&self, node: i32) {
        if self.is_given() {
            return control("kill", node);
        }
        self.nodes.lock()[node as usize - 1].kill();
    }

    /// Returns once the node serves again.
    pub fn start(&self, node: i32) {
        if self.is_given() {
            return control("start", node);
        }
        let node = &mut self.nodes.lock()[node as usize - 1];
        node.spawn();
        node.await_ready();
    }
}

pub fn config(bootstrap: &str, settings: &[(&str, &str)]) -> Config {
    let set = |config: Config, &(key, value)| config.with(key, value).unwrap();
    settings.iter().fold(Config::new(bootstrap), set)
}

fn control(verb: &str, node: i32) {
    let mut socket = TcpStream::connect(env::var("CLIENT_CONTROL").unwrap()).unwrap();
    writeln!(socket, "{verb} {node}").unwrap();
    let mut answer = String::new();
    BufReader::new(socket).read_line(&mut answer).unwrap();
    assert_eq!(answer, "done\n");
}
