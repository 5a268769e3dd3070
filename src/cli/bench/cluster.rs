//! A load's way to the cluster. Unlike an operator, a load needs every partition to have a leader,
//! and waits for that. What is not `async` blocks the load's thread, and is for between its phases.

use std::{
    collections::BTreeMap,
    rc::Rc,
    thread,
    time::{Duration, Instant},
};

use kafka_protocol::ResponseError::UnknownTopicOrPartition;

use super::clock::Clock;
use crate::{
    batch::Identity,
    cli::access::Access,
    client::{
        Admin, Error, Leader, Topic, TopicPartition,
        admin::{NewTopic, Position},
        net::{self, Link, Settings, Target},
        transaction::new_identity,
    },
    model::Offset,
};

const ELECTION_POLL: Duration = Duration::from_millis(50);

pub struct Cluster {
    pub admin: Admin,
    /// For the load's own connections.
    pub net: net::Cluster,
    pub clock: Rc<Clock>,
    pub timeout: Duration,
}

impl Cluster {
    pub fn connect(access: &Access) -> anyhow::Result<Self> {
        let (config, timeout) = (access.config()?, access.timeout());
        let mut settings = Settings::read("bench", &config)?;
        settings.request_timeout = timeout;
        Ok(Self {
            admin: Access::connect(&config)?,
            net: net::Cluster::new(settings),
            clock: Clock::start()?,
            timeout,
        })
    }

    pub async fn open_coordinator(&self, group: &str) -> Result<Link, Error> {
        let attempt = async || self.net.open(self.net.coordinator(group).await?).await;
        (self
            .net
            .persist("find a coordinator", self.timeout, attempt))
        .await
    }

    /// For an idempotent producer without transactions.
    pub async fn new_producer(&self) -> Result<Identity, Error> {
        let attempt = async || new_identity(&self.net.link(Target::Any).await?).await;
        (self.net.persist("get a producer id", self.timeout, attempt)).await
    }

    /// The topic, unless it does not exist.
    pub fn find_topic(&self, name: &str) -> Result<Option<Topic>, Error> {
        match self.await_leaders(name, || self.leaders(name)) {
            Err(error) if error.code() == Some(UnknownTopicOrPartition) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub fn create_topic(&self, topic: NewTopic) -> Result<Topic, Error> {
        let name = topic.name.clone();
        self.admin.create_topic(topic).wait()?;
        self.await_leaders(&name, || self.leaders(&name))
    }

    /// Returns once the topic is no longer listed, so that one of the same name can be made.
    pub fn delete_topic(&self, name: &str) -> Result<(), Error> {
        let is_gone = |error: &Error| error.code() == Some(UnknownTopicOrPartition);
        match self.admin.delete_topic(name).wait() {
            Err(error) if !is_gone(&error) => return Err(error),
            _ => {}
        }
        self.wait(format!("see topic {name:?} go"), || {
            match self.admin.describe_topic(name).wait() {
                Err(error) if is_gone(&error) => Ok(Some(())),
                listed => listed.map(|_| None),
            }
        })
    }

    /// The topic's leaders and the end of each partition, once all of those leaders serve.
    pub fn survey(&self, name: &str) -> Result<(Topic, Vec<Offset>), Error> {
        self.await_leaders(name, || {
            let Some(before) = self.leaders(name)? else {
                return Ok(None);
            };
            // That waits out a leader which is down, so another may have answered.
            let ends = self.served(&before, Position::End)?;
            let after = self.leaders(name)?;
            Ok((after.filter(|after| after.leaders == before.leaders)).zip(ends))
        })
    }

    /// By partition.
    pub fn offsets(&self, topic: &Topic, position: Position) -> Result<Vec<Offset>, Error> {
        self.await_leaders(&topic.name, || self.served(topic, position))
    }

    /// [`Offset::NONE`] if the group has none there.
    pub fn committed(&self, group: &str, partition: &TopicPartition) -> Result<Offset, Error> {
        let offsets = self.admin.group_offsets([group]).wait()?.remove(0)?;
        Ok((offsets.get(partition)).map_or(Offset::NONE, |&offset| Offset(offset)))
    }

    fn await_leaders<T>(
        &self,
        name: &str,
        attempt: impl Fn() -> Result<Option<T>, Error>,
    ) -> Result<T, Error> {
        self.wait(format!("find the leaders of topic {name:?}"), attempt)
    }

    fn wait<T>(
        &self,
        action: String,
        attempt: impl Fn() -> Result<Option<T>, Error>,
    ) -> Result<T, Error> {
        let started = Instant::now();
        loop {
            if let Some(found) = attempt()? {
                return Ok(found);
            }
            if started.elapsed() >= self.timeout {
                let (limit, last) = (self.timeout, None);
                return Err(Error::Expired {
                    action,
                    limit,
                    last,
                });
            }
            thread::sleep(ELECTION_POLL);
        }
    }

    fn served(&self, topic: &Topic, position: Position) -> Result<Option<Vec<Offset>>, Error> {
        let count = topic.partition_count();
        let names = (0..count as i32).map(|index| TopicPartition::new(&*topic.name, index));
        let offsets = self.admin.offsets(names, position).wait()?;
        Ok((offsets.len() == count).then(|| offsets.into_values().map(Offset).collect()))
    }

    fn leaders(&self, name: &str) -> Result<Option<Topic>, Error> {
        let topic = self.admin.describe_topic(name).wait()?;
        let addresses = self.admin.addresses().wait()?;
        let mut led = BTreeMap::<_, Vec<_>>::new();
        for partition in &topic.partitions {
            (led.entry(partition.leader).or_default()).push(partition.index);
        }
        let leaders = led.into_iter().map(|(id, partitions)| {
            Some(Leader {
                id: id?,
                address: addresses.get(&id?)?.clone(),
                partitions,
            })
        });
        Ok(leaders.collect::<Option<_>>().map(|leaders| Topic {
            id: topic.id,
            replication_factor: topic.replication_factor(),
            name: topic.name,
            leaders,
        }))
    }
}
