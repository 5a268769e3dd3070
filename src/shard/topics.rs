//! Finding the partition that a request names, and keeping open ones in step with the metadata.

use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::Shard;
use crate::config::TopicConfig;
use crate::metadata::{Image, Topic};
use crate::metrics::{CoreMetrics, Traffic};
use crate::model::{HashMap, PartitionId, TopicId};
use crate::partition::{Partition, Settings};
use crate::protocol::{CurrentLeader, TopicRef};
use crate::runtime::{Signal, offload, yield_if_due};
use crate::storage::{Outline, Unavailable, partition_dir_name};

/// Why this core does not serve a partition.
#[derive(Clone, Copy, Debug)]
pub enum NotServed {
    /// The client lacks the right.
    Denied,
    UnknownTopicId,
    UnknownPartition,
    /// With the leader, if there is another.
    NotLeader(Option<CurrentLeader>),
    Unavailable(Unavailable),
}

/// The topics that this core has had to do with.
#[derive(Default)]
pub(super) struct Topics {
    by_name: HashMap<Rc<str>, Rc<LocalTopic>>,
    by_id: HashMap<TopicId, Rc<LocalTopic>>,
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
    /// By index. A replica has one for as long as it has a task.
    slots: RefCell<Vec<Option<Slot>>>,
    slots_changed: Signal,
    /// Of partitions that are not open, and so do not change.
    pub(super) outlines: RefCell<HashMap<i32, Outline>>,
    traffic: OnceCell<Arc<Traffic>>,
    deleted: Cell<bool>,
    version: Cell<u64>,
}

#[derive(Clone)]
pub(super) enum Slot {
    /// It is being opened or closed.
    Busy,
    Open(Rc<Partition>),
    Failed(Unavailable),
}

impl Slot {
    fn open(&self) -> Option<Rc<Partition>> {
        match self {
            Self::Open(partition) if !partition.is_retired() => Some(partition.clone()),
            _ => None,
        }
    }
}

impl Topics {
    pub fn outdate(&mut self, node_settings_changed: bool) {
        self.version += 1;
        if node_settings_changed {
            self.inherited_version = self.version;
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

    /// It is listed from the first call on.
    #[inline]
    pub fn traffic(&self, metrics: &CoreMetrics) -> &Traffic {
        self.traffic.get_or_init(|| metrics.topics.add(&self.name))
    }

    pub fn partition_id(&self, index: i32) -> PartitionId {
        let topic = self.id;
        PartitionId { topic, index }
    }

    pub(super) fn slot(&self, index: i32) -> Option<Slot> {
        self.slots
            .borrow()
            .get(usize::try_from(index).ok()?)?
            .clone()
    }

    pub(super) fn set_slot(&self, index: i32, slot: Option<Slot>) {
        let place = usize::try_from(index).expect("the metadata has the partition");
        let mut slots = self.slots.borrow_mut();
        if place >= slots.len() {
            slots.resize(place + 1, None);
        }
        slots[place] = slot;
        self.slots_changed.notify();
    }

    /// The replica, in whatever role, if it is open.
    pub(super) fn open(&self, index: i32) -> Option<Rc<Partition>> {
        self.slot(index)?.open()
    }

    pub(super) fn open_partitions(&self) -> Vec<Rc<Partition>> {
        let slots = self.slots.borrow();
        slots.iter().flatten().filter_map(Slot::open).collect()
    }
}

impl Shard {
    pub fn topic(&self, topic: TopicRef) -> Result<Rc<LocalTopic>, NotServed> {
        let known = match topic {
            TopicRef::Name(name) => self.topics.borrow().by_name.get(name).cloned(),
            TopicRef::Id(id) => self.topics.borrow().by_id.get(&id).cloned(),
        };
        if let Some(known) = known {
            self.refresh(&known);
            if !known.deleted.get() {
                return Ok(known);
            }
        }
        let (image, topics) = (self.image(), &mut *self.topics.borrow_mut());
        let metadata = match topic {
            TopicRef::Name(name) => image.topic(name).ok_or(NotServed::UnknownPartition)?,
            TopicRef::Id(id) => image.topic_by_id(id).ok_or(NotServed::UnknownTopicId)?,
        };
        let topic = Rc::new(LocalTopic {
            id: metadata.id,
            name: metadata.name.as_str().into(),
            metadata: RefCell::new(metadata.clone()),
            config: RefCell::new(TopicConfig::resolve(&self.live(), &metadata.configs)),
            slots: RefCell::default(),
            slots_changed: Signal::default(),
            outlines: RefCell::default(),
            traffic: OnceCell::new(),
            deleted: Cell::new(false),
            version: Cell::new(topics.version),
        });
        topics.by_name.insert(topic.name.clone(), topic.clone());
        topics.by_id.insert(topic.id, topic.clone());
        topics.unswept.push(topic.clone());
        Ok(topic)
    }

    /// Brings a topic and its open partitions up to the core's image.
    pub(super) fn refresh(&self, topic: &LocalTopic) {
        let topics = &mut *self.topics.borrow_mut();
        let seen = topic.version.replace(topics.version);
        if seen == topics.version {
            return;
        }
        let (image, live) = (self.image(), self.live());
        let Some(metadata) = image.topic_by_id(topic.id) else {
            topic.deleted.set(true);
            topics.by_id.remove(&topic.id);
            // A new topic may have the name by now.
            if (topics.by_name.get(&topic.name)).is_some_and(|named| named.id == topic.id) {
                topics.by_name.remove(&topic.name);
            }
            topic.open_partitions().iter().for_each(|p| p.retire());
            return;
        };
        let older = topic.metadata.replace(metadata.clone());
        let inherits_news = seen < topics.inherited_version;
        if Arc::ptr_eq(&older, metadata) && !inherits_news {
            return;
        }
        let is_reconfigured = inherits_news || older.configs != metadata.configs;
        if is_reconfigured {
            (topic.config).replace(TopicConfig::resolve(&live, &metadata.configs));
        }
        let is_changed = |index: i32| {
            let [old, new] = [&older, metadata].map(|t| t.partition(index).map(Arc::as_ptr));
            old != new
        };
        // Another core may have had it meanwhile.
        (topic.outlines.borrow_mut()).retain(|&index, _| !is_changed(index));
        for (index, slot) in (0..).zip(&*topic.slots.borrow()) {
            let Some(Slot::Open(partition)) = slot else {
                continue;
            };
            if is_reconfigured {
                partition.configure(Settings::new(&live, &topic.config(), &topic.name));
            }
            if !is_changed(index) {
                continue;
            }
            let stays = self.place_of(partition.id, &image) == Some(partition.place)
                && !self.is_obstructed(topic, index, partition.place);
            match stays {
                true => partition.assign(&metadata.partitions[index as usize]),
                false => partition.retire(),
            }
        }
    }

    /// After each change of the metadata, refreshes the topics that no request names, and opens the
    /// replicated partitions that have come to this core.
    pub(super) async fn sweep_topics(self: Rc<Self>) {
        let mut swept = Arc::<Image>::default();
        while self.wait_for_image(|now| !std::ptr::eq(now, &*swept)).await {
            let image = self.image().clone();
            let mut due = std::mem::take(&mut self.topics.borrow_mut().unswept);
            if !image.has_node_settings_of(&swept) {
                due = self.topics.borrow().all();
            }
            let mut has_deletions = false;
            for (id, metadata) in image.topics_outdated_in(&swept) {
                let known = self.topics.borrow().by_id.get(&id).cloned();
                known.inspect(|topic| self.refresh(topic));
                match metadata {
                    Some(metadata) => self.start_replicated(metadata, swept.topic_by_id(id)).await,
                    None => has_deletions = true,
                }
                yield_if_due().await;
            }
            for topic in due {
                self.refresh(&topic);
                yield_if_due().await;
            }
            let older = std::mem::replace(&mut swept, image);
            if has_deletions {
                // This may be the last hold on thousands of topics.
                offload(move || drop(older)).await;
            }
        }
    }

    async fn start_replicated(&self, metadata: &Topic, older: Option<&Arc<Topic>>) {
        for (id, partition) in metadata.partitions_with_ids() {
            let before = older.and_then(|topic| topic.partition(id.index));
            if self.opens_at_once(partition)
                && before.is_none_or(|before| !Arc::ptr_eq(before, partition))
                && self.place_of(id, &self.image()).is_some()
                && let Ok(topic) = self.topic(TopicRef::Id(id.topic))
            {
                self.start_replica(&topic, id.index);
                yield_if_due().await;
            }
        }
    }

    /// The partition, if this core leads it.
    pub async fn partition(
        &self,
        topic: &Rc<LocalTopic>,
        index: i32,
    ) -> Result<Rc<Partition>, NotServed> {
        if let Some(Slot::Open(partition)) = topic.slot(index)
            && partition.term().is_some()
        {
            return Ok(partition);
        }
        Box::pin(self.wait_for_replica(topic, index, true)).await
    }

    /// This core's replica of the partition, whether or not it leads.
    pub async fn replica(
        &self,
        topic: &Rc<LocalTopic>,
        index: i32,
    ) -> Result<Rc<Partition>, NotServed> {
        match topic.open(index) {
            Some(partition) => Ok(partition),
            None => Box::pin(self.wait_for_replica(topic, index, false)).await,
        }
    }

    /// [`Self::topic`], then [`Self::partition`].
    pub async fn find(&self, topic: TopicRef<'_>, index: i32) -> Result<Rc<Partition>, NotServed> {
        self.partition(&self.topic(topic)?, index).await
    }

    /// [`Self::topic`], then [`Self::replica`].
    pub async fn find_replica(
        &self,
        topic: TopicRef<'_>,
        index: i32,
    ) -> Result<Rc<Partition>, NotServed> {
        self.replica(&self.topic(topic)?, index).await
    }

    async fn wait_for_replica(
        &self,
        topic: &Rc<LocalTopic>,
        index: i32,
        must_lead: bool,
    ) -> Result<Rc<Partition>, NotServed> {
        let id = topic.partition_id(index);
        loop {
            self.refresh(topic);
            let leader = self.image().partition(id).map(|p| p.leader_broker());
            let leads = leader.ok_or(NotServed::UnknownPartition)? == Some(self.broker_id());
            if (must_lead && !leads) || self.place_of(id, &self.image()).is_none() {
                return Err(NotServed::NotLeader(self.leader(id)));
            }
            match topic.slot(index) {
                Some(Slot::Failed(cause)) => return Err(NotServed::Unavailable(cause)),
                Some(Slot::Open(partition)) if !partition.is_retired() => {
                    let is_fit = !must_lead || partition.term().is_some();
                    return is_fit
                        .then_some(partition)
                        .ok_or(NotServed::NotLeader(None));
                }
                _ => self.start_replica(topic, index),
            }
            let mut waited = false;
            (topic
                .slots_changed
                .until(|| std::mem::replace(&mut waited, true)))
            .await;
        }
    }

    /// Whom a client should ask instead of this core, or in which epoch.
    pub fn leader(&self, id: PartitionId) -> Option<CurrentLeader> {
        let image = self.image();
        let partition = image.partition(id)?;
        let (id, epoch) = (partition.leader_broker()?, partition.leader_epoch);
        Some(CurrentLeader { id, epoch })
    }

    /// For the log.
    pub(super) fn name_of(&self, id: PartitionId) -> String {
        match self.image().topic_by_id(id.topic) {
            Some(topic) => partition_dir_name(&topic.name, id.index),
            None => partition_dir_name(&id.topic.to_string(), id.index),
        }
    }
}
