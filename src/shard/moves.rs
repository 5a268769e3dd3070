//! Moving a replica to another directory of its node, while it stays in service.
//!
//! The core copies the log as a follower would. At the end it holds the log still, makes the copy
//! durable, and asks the controller to swap them in the partition's current version. The hold lasts
//! until that version is over, so whichever of the two the metadata then names is whole.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::or;
use tokio::sync::Semaphore;

use super::replicas::ASK_PAUSE;
use super::{LocalTopic, Shard};
use crate::batch::{self, Damage, HEADER_BYTES, Header};
use crate::metadata::{Image, Replica};
use crate::model::{Offset, PartitionId, Timestamp};
use crate::partition::Partition;
use crate::runtime;
use crate::storage::{Log, Store, Unavailable, partition_dir_name};

/// With this many copies being made on a core, further moves wait.
const COPIES_AT_ONCE: usize = 4;

/// A copy reads this much at once, but always a whole batch.
const READ_BYTES: u64 = 512 << 10;

/// A move that failed starts over after this long.
const RETRY_AFTER: Duration = Duration::from_secs(10);

pub(super) struct Moves {
    turns: Semaphore,
    copies: RefCell<BTreeMap<PartitionId, Rc<Log>>>,
}

impl Default for Moves {
    fn default() -> Self {
        Self {
            turns: Semaphore::new(COPIES_AT_ONCE),
            copies: RefCell::default(),
        }
    }
}

impl Moves {
    /// The copy that is being made of the partition.
    pub fn copy_of(&self, id: PartitionId) -> Option<Rc<Log>> {
        self.copies.borrow().get(&id).cloned()
    }
}

#[derive(Debug, thiserror::Error)]
enum Setback {
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("it has a damaged batch: {0}")]
    Damaged(#[from] Damage),
}

/// One attempt, from an empty copy on.
struct Move<'a> {
    shard: &'a Shard,
    topic: &'a LocalTopic,
    partition: &'a Partition,
    target: Replica,
    /// What [`Log::cuts`] said of the original at the beginning.
    cuts: u32,
}

impl Shard {
    /// Carries out the moves that the metadata asks of the replica, until that is retired.
    pub(super) async fn follow_moves(&self, topic: &LocalTopic, partition: &Partition) {
        loop {
            let asked = || partition.metadata().directory_move(partition.place.node);
            (partition.until(|| partition.is_retired() || asked().is_some())).await;
            let Some(directory) = asked().filter(|_| !partition.is_retired()) else {
                return;
            };
            let attempt = Move {
                shard: self,
                topic,
                partition,
                target: Replica {
                    directory,
                    ..partition.place
                },
                cuts: partition.log().cuts(),
            };
            // Boxed, so that the task of a replica that stays is small.
            Box::pin(attempt.run()).await;
        }
    }
}

impl Move<'_> {
    async fn run(self) {
        let name = partition_dir_name(&self.topic.name, self.partition.id.index);
        match self.copy_under_claim(&name).await {
            Ok(()) | Err(Setback::Unavailable(Unavailable::Truncated)) => {}
            Err(setback) => {
                tracing::error!("Partition {name} cannot move to its new directory yet: {setback}");
                runtime::timeout(RETRY_AFTER, self.until_called_off()).await;
            }
        }
    }

    /// Brings the partition up to the latest image first.
    fn is_asked_for(&self) -> bool {
        self.shard.catch_up();
        self.shard.refresh(self.topic);
        self.is_listed()
    }

    fn is_listed(&self) -> bool {
        let asked = self.partition.metadata().directory_move(self.target.node);
        !self.partition.is_retired() && asked == Some(self.target.directory)
    }

    async fn until_called_off(&self) {
        self.partition.until(|| !self.is_listed()).await;
    }

    /// Files that are to be removed may have the copy's name: also its own, if the move was
    /// cancelled and asked for again.
    fn is_clear(&self) -> bool {
        let index = self.partition.id.index;
        !(self.shard).is_obstructed(self.topic, index, self.target)
    }

    fn may_go_on(&self) -> bool {
        self.is_asked_for() && self.is_clear()
    }

    async fn copy_under_claim(&self, name: &str) -> Result<(), Setback> {
        let (shard, id) = (self.shard, self.partition.id);
        let store = shard.store(self.target.directory)?;
        let rights = async {
            shard.until_image(|_| self.is_clear()).await;
            let turn = shard.moves.turns.acquire().await;
            Some((turn, shard.commons.claim((self.target.directory, id)).await))
        };
        let called_off = async {
            self.until_called_off().await;
            None
        };
        let Some(_rights) = or(called_off, rights).await.filter(|_| self.may_go_on()) else {
            return Ok(());
        };
        // What an earlier attempt left may have records that the original has lost since.
        store.remove(vec![name.into()]).await?;
        let copy = store.open(id, name, Timestamp::now()).await?;
        shard.moves.copies.borrow_mut().insert(id, copy.clone());
        let outcome = self.copy(store, &copy).await;
        shard.moves.copies.borrow_mut().remove(&id);
        // A copy that has become the replica is settled, and loses nothing by this.
        if store.discard(&copy).await.is_err() {
            (shard.until_image(|image| !image.is_online(&self.target))).await;
        } else if outcome.is_err() {
            store.remove(vec![name.into()]).await?;
        }
        outcome
    }

    /// An error says that the copy has not become the replica.
    async fn copy(&self, store: &Rc<Store>, copy: &Rc<Log>) -> Result<(), Setback> {
        let (shard, original) = (self.shard, self.partition.log());
        loop {
            let throttled = shard.commons.move_throttle.wait(|| Some(self.rate()));
            or(self.until_called_off(), throttled).await;
            if !self.may_go_on() {
                return Ok(());
            }
            let goal = original.committed_offset();
            self.copy_some(store, copy).await?;
            if copy.end_offset() >= goal {
                self.hand_over(store, copy).await?;
            }
        }
    }

    fn rate(&self) -> u64 {
        (self.shard.live()).replica_alter_log_dirs_io_max_bytes_per_second
    }

    async fn copy_some(&self, store: &Rc<Store>, copy: &Rc<Log>) -> Result<(), Setback> {
        let (original, now) = (self.partition.log(), Timestamp::now());
        let from = copy.end_offset().max(original.start_offset());
        let bytes = READ_BYTES.min(self.rate()) as usize;
        let read = self.partition.read_bytes(from, bytes).await;
        original.check_uncut(self.cuts)?;
        let batches = match read {
            // Retention was faster. The next read begins at the new start.
            Err(Unavailable::Deleted) => return Ok(()),
            read => read?.0,
        };
        self.shard.commons.move_throttle.charge(batches.len());
        // The log's start may lie inside a batch.
        let first = Header::parse(&batches).map_or(from, |header| header.base_offset().min(from));
        if first > copy.end_offset() {
            store.restart_at(copy, first, now).await?;
        }
        let policy = self.partition.append_policy();
        for stored in batch::split(&batches) {
            let (header, batch) = stored?;
            batch::verify(batch)?;
            store.admit(copy, batch.len(), &policy).await?;
            if header.base_offset() < copy.end_offset() {
                return Err(Unavailable::Lost.into());
            }
            store.append(copy, (&header, &batch[HEADER_BYTES..]), &policy, now);
            runtime::yield_if_due().await;
        }
        Ok(all_committed(copy).await?)
    }

    /// The move may still be asked for afterwards, if another change ended the version first.
    async fn hand_over(&self, store: &Rc<Store>, copy: &Rc<Log>) -> Result<(), Setback> {
        let (shard, id, original) = (self.shard, self.partition.id, self.partition.log());
        let source = shard.store(self.partition.place.directory)?;
        // Once the controller is asked, nothing is appended until it has answered.
        if !shard.home.lease.holds(runtime::now()) {
            runtime::sleep(ASK_PAUSE).await;
            return Ok(());
        }
        let _hold = source.hold(original);
        all_committed(original).await?;
        while copy.end_offset() < original.end_offset() {
            self.copy_some(store, copy).await?;
        }
        store.finish_copy(copy, original).await?;
        original.check_uncut(self.cuts)?;
        if !self.may_go_on() {
            return Ok(());
        }
        let version = self.partition.metadata().version;
        let ask = async {
            loop {
                // Only the image tells what came of it.
                let directory = self.target.directory;
                let _ = shard
                    .controller
                    .finish_directory_move(id, directory, version)
                    .await;
                runtime::sleep(ASK_PAUSE).await;
            }
        };
        let is_over = |image: &Image| image.partition(id).is_none_or(|p| p.version != version);
        or(shard.until_image(is_over), ask).await;
        shard.refresh(self.topic);
        let now_at = shard
            .image()
            .partition(id)
            .and_then(|p| p.replica_on(self.target.node).copied());
        if now_at.is_some_and(|replica| replica.directory == self.target.directory) {
            // Whatever the hold has kept waiting must fail. The replica's task hears of an error.
            let _ = source.discard(original).await;
        }
        Ok(())
    }
}

async fn all_committed(log: &Log) -> Result<(), Unavailable> {
    let last = Offset(log.end_offset().0 - 1);
    log.commit(log.ticket_for(last)).await
}
