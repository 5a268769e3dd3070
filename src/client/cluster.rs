//! Questions to a cluster as a whole: topics, leaders, coordinators, offsets and producer ids. Blocking.

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use kafka_protocol::{
    ResponseError,
    messages::{
        CreateTopicsRequest, DeleteTopicsRequest, FindCoordinatorRequest, InitProducerIdRequest,
        ListOffsetsRequest, MetadataRequest, MetadataResponse, TopicName,
        create_topics_request::CreatableTopic,
        delete_topics_request::DeleteTopicState,
        list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
        metadata_request::MetadataRequestTopic,
    },
    protocol::{Message, StrBytes, VersionRange},
};

use super::{Address, Connection, Error, MalformedReply, Refusal, fetch::Isolation};
use crate::model::{BrokerId, Offset, ProducerId, TopicId};

const RETRY_BACKOFF: Duration = Duration::from_millis(50);

/// A topic of which every partition has a leader.
#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    /// Unknown to brokers older than Kafka 2.8.
    pub id: Option<TopicId>,
    /// That of the first partition.
    pub replication_factor: usize,
    pub leaders: Vec<Leader>,
}

/// A broker, and the partitions of one topic that it leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    pub id: BrokerId,
    pub address: Address,
    pub partitions: Vec<i32>,
}

impl Topic {
    /// The partitions are numbered from 0 up to this.
    pub fn partition_count(&self) -> usize {
        self.leaders
            .iter()
            .map(|leader| leader.partitions.len())
            .sum()
    }
}

/// One end of a partition's log, as ListOffsets names it.
#[derive(Clone, Copy, Debug)]
pub enum LogEdge {
    Start,
    /// The offset after the last record that consumers can read.
    End,
    /// As [`Self::End`], for those that read only what is committed.
    Stable,
}

/// A connection to a bootstrap broker. Retriable refusals are retried until the timeout.
#[derive(Debug)]
pub struct Cluster {
    pub(super) bootstrap: Connection,
    /// The bootstrap servers, and then the brokers of the last Metadata reply.
    addresses: [Vec<Address>; 2],
    timeout: Duration,
}

impl Cluster {
    /// Uses the first of `first` and `others` that answers, or fails with the last one's error.
    pub fn connect(first: &Address, others: &[Address], timeout: Duration) -> Result<Self, Error> {
        let given: Vec<_> = [first].into_iter().chain(others).cloned().collect();
        Ok(Self {
            bootstrap: open_any(&given, timeout)?,
            addresses: [given, Vec::new()],
            timeout,
        })
    }

    /// Repeats `attempt` until the timeout while brokers are down or refuse for now. After a
    /// connection has failed, it goes on with any broker that answers.
    pub fn persist<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let started = Instant::now();
        loop {
            match attempt(self) {
                Err(error) if error.may_pass() && started.elapsed() < self.timeout => {
                    thread::sleep(RETRY_BACKOFF);
                    if error.code().is_none() {
                        self.bootstrap = open_any(&self.addresses.concat(), self.timeout)?;
                    }
                }
                outcome => return outcome,
            }
        }
    }

    /// Opens a further connection.
    pub fn open(&self, address: &Address) -> Result<Connection, Error> {
        Connection::open(address, self.timeout)
    }

    /// The brokers that were there when a topic was last looked up.
    pub fn listed_brokers(&self) -> &[Address] {
        &self.addresses[1]
    }

    /// The topic, unless it does not exist. Never creates it.
    pub fn find_topic(&mut self, name: &str) -> Result<Option<Topic>, Error> {
        retry(self.timeout, || match self.describe(name) {
            Err(error) if error.code() == Some(ResponseError::UnknownTopicOrPartition) => Ok(None),
            outcome => outcome.map(Some),
        })
    }

    /// The topic's leaders and the end of each partition, once all of those leaders serve.
    pub fn survey(&mut self, name: &str) -> Result<(Topic, Vec<Offset>), Error> {
        self.persist(|cluster| {
            let topic = cluster.describe(name)?;
            let ends = cluster.offsets_within(&topic, LogEdge::End, Duration::ZERO)?;
            Ok((topic, ends))
        })
    }

    /// Creates a topic, by default with the brokers' replication factor, and waits for its leaders.
    pub fn create_topic(
        &mut self,
        name: &str,
        partitions: i32,
        replication_factor: Option<i16>,
    ) -> Result<Topic, Error> {
        let topic = CreatableTopic::default()
            .with_name(topic_name(name))
            .with_num_partitions(partitions)
            .with_replication_factor(replication_factor.unwrap_or(-1));
        let request = CreateTopicsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(self.timeout_ms());
        // Version 4 is the first with a default replication factor.
        for topic in self.controller()?.call(&request, 4)?.topics {
            Refusal::check(topic.error_code, topic.error_message.as_deref())
                .map_err(|refusal| refusal.of(format!("create topic {name:?}")))?;
        }
        retry(self.timeout, || self.describe(name))
    }

    pub fn delete_topic(&mut self, name: &str) -> Result<(), Error> {
        let mut controller = self.controller()?;
        let versions = controller.session();
        let request = DeleteTopicsRequest::default().with_timeout_ms(self.timeout_ms());
        let request = if versions.version::<DeleteTopicsRequest>(DeleteTopicsRequest::VERSIONS)? < 6
        {
            request.with_topic_names(vec![topic_name(name)])
        } else {
            request.with_topics(vec![
                DeleteTopicState::default().with_name(Some(topic_name(name))),
            ])
        };
        for topic in controller.call(&request, 1)?.responses {
            Refusal::check(topic.error_code, topic.error_message.as_deref())
                .map_err(|refusal| refusal.of(format!("delete topic {name:?}")))?;
        }
        Ok(())
    }

    /// One edge of every partition, by index. Success also shows that the leaders serve them.
    pub fn offsets(&self, topic: &Topic, edge: LogEdge) -> Result<Vec<Offset>, Error> {
        self.offsets_within(topic, edge, self.timeout)
    }

    fn offsets_within(
        &self,
        topic: &Topic,
        edge: LogEdge,
        patience: Duration,
    ) -> Result<Vec<Offset>, Error> {
        let (timestamp, isolation, oldest_version) = match edge {
            LogEdge::Start => (-2, Isolation::ReadUncommitted, 1),
            LogEdge::End => (-1, Isolation::ReadUncommitted, 1),
            LogEdge::Stable => (-1, Isolation::ReadCommitted, 2),
        };
        let mut offsets = vec![Offset::NONE; topic.partition_count()];
        for leader in &topic.leaders {
            let partitions = leader.partitions.iter().map(|&index| {
                ListOffsetsPartition::default()
                    .with_partition_index(index)
                    .with_timestamp(timestamp)
            });
            let wanted = ListOffsetsTopic::default()
                .with_name(topic_name(&topic.name))
                .with_partitions(partitions.collect());
            let request = ListOffsetsRequest::default()
                .with_replica_id((-1).into())
                .with_isolation_level(isolation as i8)
                .with_topics(vec![wanted]);

            let mut connection = self.open(&leader.address)?;
            retry(patience, || {
                let reply = connection.call(&request, oldest_version)?;
                let mut listed = BTreeMap::new();
                for partition in reply.topics.iter().flat_map(|topic| &topic.partitions) {
                    let index = partition.partition_index;
                    Refusal::check(partition.error_code, None).map_err(|refusal| {
                        refusal.of(format!("list the offsets of {}-{index}", topic.name))
                    })?;
                    listed.insert(index, Offset(partition.offset));
                }
                for index in &leader.partitions {
                    let missing = || connection.session().blame(MalformedReply::Mismatched);
                    offsets[*index as usize] = *listed.get(index).ok_or_else(missing)?;
                }
                Ok(())
            })?;
        }
        Ok(offsets)
    }

    /// A new id and its epoch, for an idempotent producer without transactions.
    pub fn init_producer(&mut self) -> Result<(ProducerId, i16), Error> {
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        retry(self.timeout, || {
            let reply = self.bootstrap.call(&request, 0)?;
            Refusal::check(reply.error_code, None)
                .map_err(|refusal| refusal.of("get a producer id"))?;
            Ok((ProducerId(reply.producer_id.0), reply.producer_epoch))
        })
    }

    /// Connects to the broker that keeps the group's offsets.
    pub fn coordinator(&mut self, group: &str) -> Result<Connection, Error> {
        let request = FindCoordinatorRequest::default().with_key(group.to_owned().into());
        let for_one_key = VersionRange { min: 0, max: 3 };
        let address = retry(self.timeout, || {
            let reply = self.bootstrap.call_in(&request, for_one_key)?;
            Refusal::check(reply.error_code, reply.error_message.as_deref()).map_err(
                |refusal| refusal.of(format!("find the coordinator of group {group:?}")),
            )?;
            let mismatched = |_| self.bootstrap.session().blame(MalformedReply::Mismatched);
            Ok(Address {
                host: reply.host.to_string(),
                port: reply.port.try_into().map_err(mismatched)?,
            })
        })?;
        self.open(&address)
    }

    /// `None` asks for all topics.
    pub(super) fn metadata(
        &mut self,
        topics: Option<Vec<MetadataRequestTopic>>,
    ) -> Result<MetadataResponse, Error> {
        let request = MetadataRequest::default()
            .with_topics(topics)
            .with_allow_auto_topic_creation(false);
        // Before version 4 the question itself could create the topic.
        let reply = self.bootstrap.call(&request, 4)?;
        Refusal::check(reply.error_code, None).map_err(|refusal| refusal.of("get metadata"))?;
        let brokers = reply.brokers.iter();
        self.addresses[1] = brokers
            .filter_map(|broker| Address::of(&broker.host, broker.port))
            .collect();
        Ok(reply)
    }

    /// Connects to the broker that takes changes to topics.
    fn controller(&mut self) -> Result<Connection, Error> {
        let address = retry(self.timeout, || {
            let reply = self.metadata(Some(Vec::new()))?;
            address_of(&reply, BrokerId(reply.controller_id.0))
                .map_err(|refusal| refusal.of("find the controller"))
        })?;
        self.open(&address)
    }

    fn describe(&mut self, name: &str) -> Result<Topic, Error> {
        let wanted = MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let reply = self.metadata(Some(vec![wanted]))?;
        let mismatched = || self.bootstrap.session().blame(MalformedReply::Mismatched);
        let refused = |refusal: Refusal| refusal.of(format!("find the leaders of topic {name:?}"));

        let topic = reply.topics.first().ok_or_else(mismatched)?;
        Refusal::check(topic.error_code, None).map_err(refused)?;
        let mut partitions: Vec<_> = topic.partitions.iter().collect();
        partitions.sort_by_key(|partition| partition.partition_index);
        let indexes = partitions.iter().map(|partition| partition.partition_index);
        if partitions.is_empty() || !indexes.eq(0..partitions.len() as i32) {
            return Err(mismatched());
        }

        let replication_factor = partitions[0].replica_nodes.len();
        let mut led = BTreeMap::<_, Vec<_>>::new();
        for partition in partitions {
            let leader = BrokerId(partition.leader_id.0);
            led.entry(leader)
                .or_default()
                .push(partition.partition_index);
        }
        let leaders = led.into_iter().map(|(id, partitions)| {
            let address = address_of(&reply, id).map_err(refused)?;
            Ok(Leader {
                id,
                address,
                partitions,
            })
        });
        Ok(Topic {
            name: name.to_owned(),
            id: (!topic.topic_id.is_nil()).then_some(TopicId(topic.topic_id)),
            replication_factor,
            leaders: leaders.collect::<Result<_, Error>>()?,
        })
    }

    fn timeout_ms(&self) -> i32 {
        self.timeout.as_millis().try_into().unwrap_or(i32::MAX)
    }
}

/// `addresses` is not empty.
fn open_any(addresses: &[Address], timeout: Duration) -> Result<Connection, Error> {
    let mut outcome = Connection::open(&addresses[0], timeout);
    for address in &addresses[1..] {
        outcome = outcome.or_else(|_| Connection::open(address, timeout));
    }
    outcome
}

/// A leader or controller that the reply does not list is down or not yet elected.
fn address_of(reply: &MetadataResponse, id: BrokerId) -> Result<Address, Refusal> {
    let broker = reply.brokers.iter().find(|broker| broker.node_id.0 == id.0);
    let address = broker.and_then(|broker| Address::of(&broker.host, broker.port));
    address.ok_or(Refusal {
        code: ResponseError::LeaderNotAvailable,
        message: None,
    })
}

pub(super) fn topic_name(name: &str) -> TopicName {
    TopicName(StrBytes::from_string(name.to_owned()))
}

pub(super) fn retry<T>(
    timeout: Duration,
    mut attempt: impl FnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    let started = Instant::now();
    loop {
        let outcome = attempt();
        let code = outcome.as_ref().err().and_then(Error::code);
        if !code.is_some_and(|code| code.is_retriable()) || started.elapsed() >= timeout {
            return outcome;
        }
        thread::sleep(RETRY_BACKOFF);
    }
}
