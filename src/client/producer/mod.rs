//! Sends records to topics.
//!
//! A record passes the [`Interceptor`]s, the [`Serializer`]s and the [`Partitioner`], and is
//! copied into its partition's batch, all on the thread that sends it. The producer's own thread
//! groups the batches by leader, sends them, and repeats those that fail for a passing reason. By
//! default every record is stored once, and those of a partition in the order of sending.
//!
//! ```no_run
//! use bobbin::client::{Config, Producer, producer::Record};
//!
//! let producer = Producer::new(&Config::new("localhost:9092"))?;
//! let delivered = producer.send(Record::to("orders").value(b"3 spools"))?.wait()?;
//! println!("stored in partition {}", delivered.partition);
//! producer.close().wait()?;
//! # Ok::<(), bobbin::client::Error>(())
//! ```

mod accumulator;
mod builder;
mod clock;
mod interceptor;
mod mailbox;
mod metrics;
mod outcome;
mod partitioner;
mod pool;
mod record;
mod send;
mod sender;
mod settings;
mod standing;
mod topics;
mod transaction;

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

pub use builder::Builder;
pub use interceptor::{Draft, Interceptor};
pub use metrics::{Metrics, Summary};
pub use outcome::{Delivered, Delivery};
pub use partitioner::{Partitioner, partition_for_key};
pub use record::{Header, Record};

use self::{
    accumulator::Accumulator,
    mailbox::{Command, Drain},
    standing::Phase,
    transaction::Coordinator,
};
use super::{
    Config, Error, GroupMetadata, OffsetAndMetadata, Pending, Serializer, TopicPartition, Verbatim,
    driver::{Driver, block_on},
};
use crate::batch::Outcome;

/// Sends records with keys of type `K` and values of type `V`. Threads and tasks share one by
/// reference or in an `Arc`. Dropping it [closes](Self::close) it, and blocks until that is done.
pub struct Producer<K: ?Sized + 'static = [u8], V: ?Sized + 'static = [u8]> {
    key_serializer: Box<dyn Serializer<K>>,
    value_serializer: Box<dyn Serializer<V>>,
    interceptors: Arc<interceptor::Chain<K, V>>,
    shared: Arc<Accumulator>,
    /// Calls to the coordinator take their turns here.
    calls: Arc<tokio::sync::Mutex<()>>,
    /// Locked while the first close runs.
    closing: Arc<tokio::sync::Mutex<()>>,
    driver: Driver,
}

impl Producer {
    /// A producer of bytes. [`Builder`] makes others.
    pub fn new(config: &Config) -> Result<Self, Error> {
        Builder::new(Verbatim, Verbatim).build(config)
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Producer<K, V> {
    /// Sends every batch now, and ends once all earlier records have their outcomes. It fails with
    /// the first failure since the last flush of a record from [`Self::send_and_forget`].
    pub fn flush(&self) -> Pending<()> {
        (self.shared.mailbox).ask(|done| Command::Drain(Drain::Flush, done))
    }

    /// Takes no more records, [flushes](Self::flush), and aborts an open transaction. The flush
    /// takes at most `delivery.timeout.ms`.
    pub fn close(&self) -> Pending<()> {
        self.close_within(Duration::MAX)
    }

    /// Like [`Self::close`], but records that have no outcome after `limit` fail with
    /// [`Error::Stopped`]. Those that were in flight may still be stored.
    pub fn close_within(&self, limit: Duration) -> Pending<()> {
        let was_closed = (self.shared).standing(|it| std::mem::replace(&mut it.is_closed, true));
        let (mut flushed, calls) = (self.flush(), self.calls.clone());
        let (shared, closing) = (self.shared.clone(), self.closing.clone().try_lock_owned());
        self.driver.run(move |cluster| async move {
            let _closing = closing;
            let (coordinator, mut outcome) = (Coordinator { cluster, shared }, None);
            let orderly = async {
                outcome = Some((&mut flushed).await);
                if !was_closed {
                    let _turn = calls.lock().await;
                    // If this fails, the transaction's timeout aborts it.
                    _ = coordinator.abort_if_open().await;
                }
            };
            _ = tokio::time::timeout(limit, orderly).await;
            if let Some(outcome) = outcome {
                return outcome;
            }
            coordinator.shared.mailbox.tell(Command::Abandon);
            flushed.await
        })
    }

    /// Waits for the topic's metadata if there is none yet, for up to `max.block.ms`.
    pub fn partition_count(&self, topic: &str) -> Pending<i32> {
        let topic = match self.shared.topic(topic) {
            Ok(topic) => topic.clone(),
            Err(error) => return Err(error).into(),
        };
        let deadline = Instant::now() + self.shared.settings.max_block;
        let found = self.shared.look_up(&topic, 0, deadline);
        (self.driver).run(|_| async move { found.await.map(|()| topic.partition_count() as i32) })
    }

    /// What the producer has done so far.
    pub fn metrics(&self) -> Metrics {
        let buffer_available_bytes = self.shared.pool.free();
        Metrics {
            buffer_available_bytes,
            ..*self.shared.metrics.lock()
        }
    }
}

/// Transactions, for a producer with a `transactional.id`.
///
/// After [`Error::MustAbort`], abort the transaction and begin another. After [`Error::Fatal`],
/// as when a newer producer has taken the id over, only closing is left. A call that fails with
/// [`Error::Expired`] may yet take effect, and is to be repeated.
impl<K: ?Sized + 'static, V: ?Sized + 'static> Producer<K, V> {
    /// Comes first, once. It fences earlier producers with this id, and ends their transaction.
    pub fn init_transactions(&self) -> Pending<()> {
        self.coordinate(|coordinator| async move { coordinator.init().await })
    }

    /// The records that are sent from now on belong to one transaction.
    pub fn begin_transaction(&self) -> Result<(), Error> {
        self.shared.standing(|standing| {
            standing.check_sound()?;
            standing.step(&[Phase::Ready], Phase::Open)
        })
    }

    /// Commits a group's offsets if and when the transaction commits.
    pub fn send_offsets(
        &self,
        offsets: impl IntoIterator<Item = (TopicPartition, OffsetAndMetadata)>,
        group: &GroupMetadata,
    ) -> Pending<()> {
        if let Err(error) = self.shared.standing(|standing| standing.check_open()) {
            return Err(error).into();
        }
        let (mut offsets, group) = (Vec::from_iter(offsets), group.clone());
        offsets.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.coordinate(|it| async move { it.send_offsets(&offsets, &group).await })
    }

    /// Takes no more records, waits for those that it has, and commits if none has failed.
    pub fn commit_transaction(&self) -> Pending<()> {
        self.end_transaction(Outcome::Commit)
    }

    /// The transaction's records that have no outcome yet fail with [`Error::Aborted`].
    pub fn abort_transaction(&self) -> Pending<()> {
        self.end_transaction(Outcome::Abort)
    }

    fn end_transaction(&self, outcome: Outcome) -> Pending<()> {
        let stopped = self.shared.standing(|standing| match standing.is_closed {
            true => Err(Error::Stopped),
            false => standing.stop_taking(outcome),
        });
        match stopped {
            Ok(()) => self.coordinate(move |it| async move { it.end(outcome).await }),
            Err(error) => Err(error).into(),
        }
    }

    fn coordinate<F: Future<Output = Result<(), Error>> + 'static>(
        &self,
        call: impl FnOnce(Coordinator) -> F + Send + 'static,
    ) -> Pending<()> {
        let (shared, calls) = (self.shared.clone(), self.calls.clone());
        self.driver.run(|cluster| async move {
            let _turn = calls.lock().await;
            call(Coordinator { cluster, shared }).await
        })
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Drop for Producer<K, V> {
    fn drop(&mut self) {
        let is_closed = self.shared.standing(|standing| standing.is_closed);
        let drained = if is_closed {
            self.flush()
        } else {
            self.close()
        };
        if let Err(error) = drained.wait() {
            tracing::warn!("a producer was dropped, and its last flush failed: {error}");
        }
        // The thread ends next, which would cut short a close that nobody has waited for.
        _ = block_on(async {
            drop(self.closing.lock().await);
            Ok(())
        });
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> fmt::Debug for Producer<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Producer"))
            .field("settings", &self.shared.settings)
            .finish_non_exhaustive()
    }
}
