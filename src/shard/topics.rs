//! Finding the partition that a request names. Partitions are opened when first asked for, so one
//! that nobody uses costs its core nothing.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Shard;
use crate::config::{LiveConfig, TopicConfig};
use crate::metadata::{Image, Topic};
use crate::model::{PartitionId, Timestamp, TopicId};
use crate::partition::{Partition, Settings};
use crate::protocol::{CurrentLeader, TopicRef};
use crate::runtime::{uninterrupted, yield_if_due};
use crate::storage::{Outline, Unavailable, partition_dir_name};

/// A partition that could not be opened is not tried again for this long.
const REOPEN_AFTER: Duration = Duration::from_secs(10);

/// Why this core does not serve a partition.
#[derive(Clone, Copy, Debug)]
pub enum NotServed {
    UnknownTopicId,
    UnknownPartition,
    /// With the leader, if there is one.
    NotLeader(Option<CurrentLeader>),
    Unavailable(Unavailable),
}

/// The topics that requests to this core have named.
#[derive(Default)]
pub(super) struct Topics {
    by_name: HashMap<Rc<str>, Rc<LocalTopic>>,
    by_id: HashMap<TopicId, Rc<LocalTopic>>,
    /// Deleted topics whose partitions are still open.
    pub deleted: Vec<Rc<LocalTopic>>,
    /// Those first named since the last sweep, whose image may not have had them.
    unswept: Vec<Rc<LocalTopic>>,
    /// Counts the core's images. A topic follows when it is next named, or else in a sweep, so
    /// that a change to thousands does not hold up the core.
    version: u64,
    /// The last version that changed the node's settings.
    inherited_version: u64,
}

pub struct LocalTopic {
    pub id: TopicId,
    pub name: Rc<str>,
    metadata: RefCell<Arc<Topic>>,
    config: RefCell<TopicConfig>,
    open: RefCell<HashMap<i32, Rc<Partition>>>,
    /// Of partitions that are not open, and so do not change.
    pub(super) outlines: RefCell<HashMap<i32, Outline>>,
    /// Held to open or discard partitions. It has the times of failed tries.
    opening: Arc<tokio::sync::Mutex<HashMap<i32, Instant>>>,
    deleted: Cell<bool>,
    version: Cell<u64>,
}

impl Topics {
    pub fn outdate(&mut self, node_settings_changed: bool) {
        self.version += 1;
        if node_settings_changed {
            self.inherited_version = self.version;
        }
    }

    fn follow(&mut self, topic: &Rc<LocalTopic>, image: &Image, live: &LiveConfig) {
        let seen = topic.version.replace(self.version);
        if let Some(metadata) = image.topic_by_id(topic.id) {
            let older = topic.metadata.replace(metadata.clone());
            if seen < self.inherited_version || !Arc::ptr_eq(&older, metadata) {
                topic.refresh(live);
            }
        } else if !topic.deleted.replace(true) {
            self.by_id.remove(&topic.id);
            // A new topic may have the name by now.
            if (self.by_name.get(&topic.name)).is_some_and(|named| named.id == topic.id) {
                self.by_name.remove(&topic.name);
            }
            self.deleted.push(topic.clone());
        }
    }

    pub fn all(&self) -> Vec<Rc<LocalTopic>> {
        self.by_id.values().cloned().collect()
    }
}

impl LocalTopic {
    pub fn config(&self) -> Ref<'_, TopicConfig> {
        self.config.borrow()
    }

    pub(super) fn is_open(&self, index: i32) -> bool {
        self.open.borrow().contains_key(&index)
    }

    pub(super) fn open_partitions(&self) -> Vec<(i32, Rc<Partition>)> {
        let open = self.open.borrow();
        open.iter().map(|(&index, p)| (index, p.clone())).collect()
    }

    fn refresh(&self, live: &LiveConfig) {
        let metadata = self.metadata.borrow();
        let config = TopicConfig::resolve(live, &metadata.configs);
        for (&index, partition) in &*self.open.borrow() {
            let epoch = metadata.partitions[index as usize].leader_epoch;
            partition.update(epoch, Settings::new(live, &config));
        }
        self.config.replace(config);
    }

    pub(super) async fn discard(&self) {
        let _opening = self.opening.lock().await;
        for partition in self.open.take().into_values() {
            partition.discard().await;
            yield_if_due().await;
        }
    }
}

impl Shard {
    pub fn topic(&self, topic: TopicRef) -> Result<Rc<LocalTopic>, NotServed> {
        let topics = &mut *self.topics.borrow_mut();
        let known = match topic {
            TopicRef::Name(name) => topics.by_name.get(name),
            TopicRef::Id(id) => topics.by_id.get(&id),
        };
        if let Some(known) = known.cloned() {
            if known.version.get() == topics.version {
                return Ok(known);
            }
            topics.follow(&known, &self.image(), &self.live());
            if !known.deleted.get() {
                return Ok(known);
            }
        }
        let image = self.image();
        let metadata = match topic {
            TopicRef::Name(name) => image.topic(name).ok_or(NotServed::UnknownPartition)?,
            TopicRef::Id(id) => image.topic_by_id(id).ok_or(NotServed::UnknownTopicId)?,
        };
        let topic = Rc::new(LocalTopic {
            id: metadata.id,
            name: metadata.name.as_str().into(),
            metadata: RefCell::new(metadata.clone()),
            config: RefCell::new(TopicConfig::resolve(&self.live(), &metadata.configs)),
            open: RefCell::default(),
            outlines: RefCell::default(),
            opening: Arc::default(),
            deleted: Cell::new(false),
            version: Cell::new(topics.version),
        });
        topics.by_name.insert(topic.name.clone(), topic.clone());
        topics.by_id.insert(topic.id, topic.clone());
        topics.unswept.push(topic.clone());
        Ok(topic)
    }

    /// Brings every topic at least up to `image`, the core's current one, from the last sweep's.
    pub(super) async fn sweep(&self, older: &Image, image: &Image) {
        let mut due = std::mem::take(&mut self.topics.borrow_mut().unswept);
        if !image.has_node_settings_of(older) {
            due = self.topics.borrow().all();
        }
        for (id, _) in image.topics_outdated_in(older) {
            due.extend(self.topics.borrow().by_id.get(&id).cloned());
            yield_if_due().await;
        }
        for topic in due {
            (self.topics.borrow_mut()).follow(&topic, &self.image(), &self.live());
            yield_if_due().await;
        }
    }

    /// The partition, if this core leads it.
    pub async fn partition(
        &self,
        topic: &LocalTopic,
        index: i32,
    ) -> Result<Rc<Partition>, NotServed> {
        let open = topic.open.borrow().get(&index).cloned();
        match open {
            Some(partition) => Ok(partition),
            None => Box::pin(self.open(topic, index)).await,
        }
    }

    /// [`Self::topic`], then [`Self::partition`].
    pub async fn find(&self, topic: TopicRef<'_>, index: i32) -> Result<Rc<Partition>, NotServed> {
        self.partition(&*self.topic(topic)?, index).await
    }

    pub fn leader(&self, topic: &LocalTopic, index: i32) -> Option<CurrentLeader> {
        let metadata = topic.metadata.borrow();
        let partition = metadata.partition(index)?;
        let (id, epoch) = (partition.leader_broker()?, partition.leader_epoch);
        Some(CurrentLeader { id, epoch })
    }

    async fn open(&self, topic: &LocalTopic, index: i32) -> Result<Rc<Partition>, NotServed> {
        let metadata = topic.metadata.borrow().partition(index).cloned();
        let metadata = metadata.ok_or(NotServed::UnknownPartition)?;
        if metadata.leader_broker() != Some(self.broker_id()) {
            return Err(NotServed::NotLeader(self.leader(topic, index)));
        }
        let node = self.config.node_id;
        let replica = metadata.replica_on(node).expect("a leader has a replica");
        let store = self
            .store(replica.directory)
            .map_err(NotServed::Unavailable)?;

        // The files of a deleted topic with this name may still be in the way.
        let cleared = |image: &Image| image.removals(node).all(|old| *old.name != *topic.name);
        if !self.wait_for_image(cleared).await {
            return Err(NotServed::NotLeader(None));
        }
        let mut failed = topic.opening.clone().lock_owned().await;
        if topic.deleted.get() {
            return Err(NotServed::UnknownPartition);
        }
        if let Some(partition) = topic.open.borrow().get(&index) {
            return Ok(partition.clone());
        }
        if failed
            .get(&index)
            .is_some_and(|at| at.elapsed() < REOPEN_AFTER)
        {
            return Err(NotServed::Unavailable(Unavailable::Unreadable));
        }
        let (id, name) = (
            PartitionId {
                topic: topic.id,
                index,
            },
            partition_dir_name(&topic.name, index),
        );
        // Loading may repair files, and its client may leave meanwhile. No second load, append or
        // removal may begin before it has ended.
        let opener = store.clone();
        let (log, _opening) = uninterrupted(async move {
            let log = opener.open(id, &name, Timestamp::now()).await;
            if log.is_err() {
                failed.insert(index, Instant::now());
            }
            (log, failed)
        })
        .await;
        let log = log.map_err(NotServed::Unavailable)?;
        let epoch = topic.metadata.borrow().partitions[index as usize].leader_epoch;
        let settings = Settings::new(&self.live(), &topic.config());
        let partition = Rc::new(Partition::new(store.clone(), log, epoch, settings));
        topic.open.borrow_mut().insert(index, partition.clone());
        topic.outlines.borrow_mut().remove(&index);
        Ok(partition)
    }
}
