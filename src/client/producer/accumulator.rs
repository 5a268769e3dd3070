//! Where records become batches, on the threads that send them.

use std::{
    sync::{
        Arc,
        atomic::{
            AtomicBool,
            Ordering::{Relaxed, SeqCst},
        },
    },
    time::Instant,
};

use parking_lot::Mutex;

use super::{
    Metrics, Partitioner,
    mailbox::{Command, Lookup, Mailbox, MemoryWait},
    outcome::{Listeners, Observer, Seat},
    partition_for_key,
    partitioner::Sticky,
    pool::{Lease, Pool},
    settings::Settings,
    standing::Standing,
    topics::{Topic, Topics},
};
use crate::{
    batch::{Entry, Filling, HEADER_BYTES},
    client::{Error, Pending},
};

/// Kafka's limit.
const MAX_TOPIC_NAME_BYTES: usize = 249;

/// What the application's threads share with the sender.
pub(super) struct Accumulator {
    pub settings: Settings,
    pub pool: Arc<Pool>,
    pub mailbox: Mailbox,
    pub metrics: Mutex<Metrics>,
    pub observer: Option<Box<Observer>>,
    topics: Topics,
    partitioner: Option<Box<dyn Partitioner>>,
    standing: Mutex<Standing>,
    /// Whether `standing` lets records in. It is read under a partition's lock, so whoever clears
    /// it and then takes every lock has seen all the records that got in.
    is_open: AtomicBool,
}

/// The batches of one partition that the sender has not taken yet.
#[derive(Default)]
pub(super) struct Queue {
    pub full: Vec<Batch>,
    pub open: Option<Batch>,
}

pub(super) struct Batch {
    pub filling: Filling,
    pub lease: Lease,
    pub opened: Instant,
    pub listeners: Listeners,
}

/// A serialized record on its way into a batch.
pub(super) struct Admission<'a, L> {
    topic: &'a Arc<Topic>,
    entry: Entry<'a>,
    partition: Option<i32>,
    sticky: Option<&'a Sticky>,
    /// Memory that it has waited for.
    lease: Option<Lease>,
    /// Gets its batch's listeners, its seat, and about how many records the batch will hold.
    listen: Option<L>,
}

/// What a record must wait for.
pub(super) enum Obstacle {
    Partition(usize),
    Memory(usize),
}

impl Accumulator {
    pub fn new(
        settings: Settings,
        partitioner: Option<Box<dyn Partitioner>>,
        observer: Option<Box<Observer>>,
    ) -> Self {
        let standing = Standing::new(settings.transactional_id.is_some());
        Self {
            pool: Pool::new(settings.buffer_memory, settings.batch_size),
            mailbox: Mailbox::default(),
            metrics: Mutex::default(),
            observer,
            topics: Topics::new(),
            partitioner,
            is_open: AtomicBool::new(standing.check_open().is_ok()),
            standing: Mutex::new(standing),
            settings,
        }
    }

    pub fn standing<T>(&self, change: impl FnOnce(&mut Standing) -> T) -> T {
        let mut standing = self.standing.lock();
        let result = change(&mut standing);
        let is_open = standing.check_open().is_ok();
        if self.is_open.load(Relaxed) != is_open {
            self.is_open.store(is_open, SeqCst);
        }
        result
    }

    #[inline]
    pub fn topic(&self, name: &str) -> Result<&Arc<Topic>, Error> {
        if !(1..=MAX_TOPIC_NAME_BYTES).contains(&name.len()) {
            return Err(Error::Usage("a topic's name has 1 to 249 bytes"));
        }
        Ok(self.topics.named(name))
    }

    #[inline]
    pub fn admission<'a, L>(
        &'a self,
        topic: &str,
        partition: Option<i32>,
        entry: Entry<'a>,
        listen: L,
    ) -> Result<Admission<'a, L>, Error> {
        if partition.unwrap_or(0) < 0 || entry.timestamp.0 < 0 {
            return Err(Error::Usage(
                "a record's partition and timestamp cannot be negative",
            ));
        }
        Ok(Admission {
            topic: self.topic(topic)?,
            entry,
            partition,
            sticky: None,
            lease: None,
            listen: Some(listen),
        })
    }

    /// Appends the record if that takes no waiting.
    #[inline]
    pub fn try_append<T>(
        &self,
        record: &mut Admission<impl FnOnce(&mut Listeners, Seat, usize) -> T>,
    ) -> Result<Result<T, Obstacle>, Error> {
        let (topic, count) = (record.topic, record.topic.partition_count());
        let index = match record.partition {
            Some(partition) => partition as usize,
            None if count == 0 => 0,
            None => self.choose_partition(record, count)?,
        };
        if index >= count {
            self.check_size(&record.entry)?;
            self.standing.lock().check_open()?;
            return Ok(Err(Obstacle::Partition(index)));
        }
        let (partition, place) = (topic.partition(index), (topic.number, index));
        let (entry, linger) = (&record.entry, self.settings.linger);

        let mut guard = partition.queue.lock();
        let queue = &mut *guard;
        if !self.is_open.load(Relaxed) {
            self.standing.lock().check_open()?;
        }
        let open = queue.open.as_mut();
        let pushed = open.and_then(|batch| batch.filling.push(entry, batch.lease.size));
        let mut has_filled = false;
        let size = match pushed {
            Some(size) => size,
            None => {
                let size = self.check_size(entry)?;
                has_filled = queue.close();
                let lease = (record.lease.take()).or_else(|| self.pool.lease(size, false));
                let Some(mut lease) = lease else {
                    drop(guard);
                    if has_filled {
                        self.mailbox.note_filled(place, linger);
                    }
                    return Ok(Err(Obstacle::Memory(size)));
                };
                partition.backlog.fetch_add(1, Relaxed);
                queue.open = Some(Batch {
                    filling: Filling::new(std::mem::take(&mut lease.buffer), entry),
                    lease,
                    opened: Instant::now(),
                    listeners: Listeners::default(),
                });
                size - HEADER_BYTES
            }
        };
        let batch = queue.open.as_mut().expect("the record is in it");
        let seat = Seat {
            index: batch.filling.record_count() - 1,
            timestamp: entry.timestamp,
        };
        if self.observer.is_some() {
            batch.listeners.observed.push(seat);
        }
        let expected = pushed.map_or_else(|| batch.lease.size / size, |_| 1);
        let listen = record.listen.take().expect("a record is appended once");
        let listener = listen(&mut batch.listeners, seat, expected);
        let opened = batch.opened;
        // The next record is likely to be as large as this one.
        let is_full = batch.filling.size() + size > batch.lease.size && queue.close();
        drop(guard);

        if is_full || has_filled {
            self.mailbox.note_filled(place, linger);
        }
        if pushed.is_none() && !is_full {
            self.mailbox.note_opened(place, opened, linger);
        }
        if let Some(sticky) = record.sticky {
            let is_over = is_full || has_filled;
            sticky.spend(if is_over { usize::MAX } else { size });
        }
        Ok(Ok(listener))
    }

    /// Appends the record once nothing is in its way, within `max.block.ms`.
    pub async fn append<T>(
        &self,
        mut record: Admission<'_, impl FnOnce(&mut Listeners, Seat, usize) -> T>,
        mut obstacle: Obstacle,
    ) -> Result<T, Error> {
        let deadline = Instant::now() + self.settings.max_block;
        loop {
            match obstacle {
                Obstacle::Partition(index) => self.look_up(record.topic, index, deadline).await?,
                Obstacle::Memory(size) => {
                    let lease = self.mailbox.ask(|done| {
                        Command::Memory(MemoryWait {
                            size,
                            since: Instant::now(),
                            deadline,
                            done,
                        })
                    });
                    record.lease = Some(lease.await?);
                }
            }
            match self.try_append(&mut record)? {
                Ok(listener) => return Ok(listener),
                Err(next) => obstacle = next,
            }
        }
    }

    pub fn look_up(&self, topic: &Arc<Topic>, partition: usize, deadline: Instant) -> Pending<()> {
        self.mailbox.ask(|done| {
            Command::Lookup(Lookup {
                topic: topic.clone(),
                partition,
                deadline,
                done,
            })
        })
    }

    #[inline]
    fn choose_partition<L>(&self, record: &mut Admission<L>, count: usize) -> Result<usize, Error> {
        let (topic, Entry { key, value, .. }) = (record.topic, record.entry);
        let own = self.partitioner.as_ref();
        if let Some(chosen) = own.and_then(|it| it.partition(&topic.name, key, value, count as i32))
        {
            if !(0..count as i32).contains(&chosen) {
                return Err(Error::NoSuchPartition(topic.name.clone(), chosen));
            }
            record.partition = Some(chosen);
            return Ok(chosen as usize);
        }
        if let Some(key) = key.filter(|_| !self.settings.ignores_keys) {
            return Ok(partition_for_key(key, count as i32) as usize);
        }
        let sticky = *record.sticky.insert(Sticky::of_this_thread(topic));
        // Batches that leave before they are full end the stay too, at twice their size.
        let (is_adaptive, stay) = (self.settings.is_adaptive, 2 * self.settings.batch_size);
        let current = sticky.current(count);
        Ok(current.unwrap_or_else(|| sticky.choose(topic, count, is_adaptive, stay)))
    }

    /// The size of a batch with this record alone.
    fn check_size(&self, entry: &Entry) -> Result<usize, Error> {
        let size = Filling::size_for(entry);
        for (setting, limit) in [
            ("max.request.size", self.settings.max_request_size),
            ("buffer.memory", self.settings.buffer_memory),
        ] {
            if size > limit {
                return Err(Error::RecordTooLarge {
                    size,
                    setting,
                    limit,
                });
            }
        }
        Ok(size)
    }
}

impl Queue {
    /// Tells whether there was an open batch.
    fn close(&mut self) -> bool {
        self.open.take().map(|it| self.full.push(it)).is_some()
    }
}
