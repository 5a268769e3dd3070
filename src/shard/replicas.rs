//! The life of a replica on this core. One task opens it, follows its leaders, and lets it go.
//!
//! A replicated partition is opened at once, since its leader waits for it. A sole replica is
//! opened when it is first asked for, so one that nobody uses costs its core nothing.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::{or, zip};

use super::commons::Claim;
use super::topics::Slot;
use super::{LocalTopic, Shard};
use crate::metadata::{self, Image, Replica};
use crate::model::{PartitionId, Timestamp};
use crate::partition::{Partition, Settings};
use crate::runtime;
use crate::storage::{Unavailable, partition_dir_name};

/// With this many logs being opened or closed, further ones wait.
pub(super) const LOADS_AT_ONCE: usize = 8;

/// A replica that could not be opened is not tried again for this long, unless it moves.
const REOPEN_AFTER: Duration = Duration::from_secs(10);

/// A read that fails again after this long is taken for damage, if another replica is in sync.
pub(super) const SECOND_TRY_AFTER: Duration = Duration::from_secs(1);

/// Before the controller is asked again.
pub(super) const ASK_PAUSE: Duration = Duration::from_millis(200);

impl Shard {
    /// Where this core has the partition's replica, if it does and that is online.
    pub(super) fn place_of(&self, id: PartitionId, image: &Image) -> Option<Replica> {
        let replica = image.partition(id)?.replica_on(self.config.node_id)?;
        (replica.core == self.core && image.is_online(replica)).then_some(*replica)
    }

    /// Whether a replica has work even if no client asks for it.
    pub(super) fn opens_at_once(&self, partition: &metadata::Partition) -> bool {
        partition.replicas.len() > 1 || partition.directory_move(self.config.node_id).is_some()
    }

    /// Does nothing if the replica has its task.
    pub(super) fn start_replica(&self, topic: &Rc<LocalTopic>, index: i32) {
        if topic.slot(index).is_none() {
            topic.set_slot(index, Some(Slot::Busy));
            let shard = self.this.upgrade().expect("it is in use");
            runtime::spawn(shard.keep_replica(topic.clone(), index));
        }
    }

    async fn keep_replica(self: Rc<Self>, topic: Rc<LocalTopic>, index: i32) {
        let id = topic.partition_id(index);
        let (mut place, mut has_failed) = (self.place_of(id, &self.image()), false);
        while let Some(here) = place {
            // The rest is boxed, so that the task of a quiet replica is small.
            let outcome = match Box::pin(self.load(&topic, index, here)).await {
                Ok(Some((partition, _claim))) => {
                    let served = async {
                        let served = self.serve(&partition).await;
                        partition.retire();
                        served
                    };
                    let (served, ()) = zip(served, self.follow_moves(&topic, &partition)).await;
                    topic.set_slot(index, Some(Slot::Busy));
                    Box::pin(self.let_go(&topic, &partition)).await;
                    served
                }
                other => other.map(drop),
            };
            let is_lasting = std::mem::replace(&mut has_failed, outcome.is_err());
            if let Err(cause) = outcome {
                topic.set_slot(index, Some(Slot::Failed(cause)));
                Box::pin(self.mend(&topic, index, here, cause, is_lasting)).await;
                topic.set_slot(index, Some(Slot::Busy));
            }
            let image = self.image();
            let is_needed = (image.partition(id)).is_some_and(|p| self.opens_at_once(p));
            place = self.place_of(id, &image).filter(|_| is_needed);
        }
        topic.set_slot(index, None);
    }

    /// Returns when the replica has left this core, or turns out to be lost.
    async fn serve(self: &Rc<Self>, partition: &Rc<Partition>) -> Result<(), Unavailable> {
        loop {
            let is_due = || partition.is_retired() || partition.leader_to_follow().is_some();
            partition.until(is_due).await;
            if partition.is_damaged() {
                return Err(Unavailable::Lost);
            } else if partition.is_retired() {
                return Ok(());
            }
            Box::pin(self.follow(partition)).await?;
        }
    }

    /// Opens the replica and puts it in its slot, unless it has moved meanwhile.
    async fn load(
        &self,
        topic: &Rc<LocalTopic>,
        index: i32,
        place: Replica,
    ) -> Result<Option<(Rc<Partition>, Claim)>, Unavailable> {
        let (id, store) = (topic.partition_id(index), self.store(place.directory)?);
        let has_moved = |image: &Image| self.place_of(id, image) != Some(place);
        let is_clear = |_: &Image| !self.is_obstructed(topic, index, place);
        let claim = async {
            self.until_image(is_clear).await;
            Some(self.commons.claim((place.directory, id)).await)
        };
        let moved = async {
            self.until_image(has_moved).await;
            None
        };
        let claim = or(moved, claim).await;
        let _turn = self.loads.acquire().await;
        // The core that had the claim may have known better.
        let may_serve = || {
            self.catch_up();
            !has_moved(&self.image()) && is_clear(&self.image())
        };
        let Some(claim) = claim.filter(|_| may_serve()) else {
            return Ok(None);
        };
        let name = partition_dir_name(&topic.name, index);
        let log = store.open(id, &name, Timestamp::now()).await?;
        if !may_serve() {
            return Ok(None);
        }
        self.refresh(topic);
        let metadata = self.image().partition(id).expect("it is here").clone();
        let settings = Settings::new(&self.live(), &topic.config(), &topic.name);
        let partition = Partition::new(
            self.home.clone(),
            (store.clone(), log),
            (id, metadata),
            settings,
        );
        topic.set_slot(index, Some(Slot::Open(partition.clone())));
        topic.outlines.borrow_mut().remove(&index);
        Ok(Some((partition, claim)))
    }

    async fn let_go(&self, topic: &LocalTopic, partition: &Partition) {
        let (id, place) = (partition.id, partition.place);
        let store = self.store(place.directory).expect("it was opened there");
        let _turn = self.loads.acquire().await;
        let is_kept = {
            let image = self.image();
            let replica = image.partition(id).and_then(|p| p.replica_on(place.node));
            replica.is_some_and(|replica| replica.directory == place.directory)
                && !self.is_obstructed(topic, id.index, place)
        };
        let outcome = match is_kept {
            true => store.release(partition.log()).await,
            false => store.discard(partition.log()).await,
        };
        // If that failed, the directory is offline for all cores.
        if outcome.is_err() {
            self.until_image(|image| !image.is_online(&place)).await;
        }
        runtime::yield_if_due().await;
    }

    /// Returns when it is worth opening the replica again. One that is lost leaves the in-sync and
    /// eligible sets, and starts empty once there is a leader to copy it from.
    async fn mend(
        &self,
        topic: &LocalTopic,
        index: i32,
        place: Replica,
        cause: Unavailable,
        is_lasting: bool,
    ) {
        let id = topic.partition_id(index);
        let moved = self.until_image(|image| self.place_of(id, image) != Some(place));
        let Some(metadata) = self.image().partition(id).cloned() else {
            return;
        };
        let has_peer_in_sync = metadata.in_sync.iter().any(|&node| node != place.node);
        let pause = match cause {
            Unavailable::Lost if metadata.replicas.len() > 1 => None,
            Unavailable::Unreadable if has_peer_in_sync => {
                (!is_lasting).then_some(SECOND_TRY_AFTER)
            }
            _ => Some(REOPEN_AFTER),
        };
        if let Some(pause) = pause {
            runtime::timeout(pause, moved).await;
            return;
        }
        let claim = async {
            self.report_loss(id).await;
            self.until_image(|image| {
                (image.partition(id))
                    .is_some_and(|p| p.leader.is_some() && !p.lost.contains(&place.node))
            })
            .await;
            Some(self.commons.claim((place.directory, id)).await)
        };
        let moved = async {
            moved.await;
            None
        };
        if let (Some(_claim), Ok(store)) = (or(moved, claim).await, self.store(place.directory)) {
            let name = partition_dir_name(&topic.name, index);
            tracing::warn!("Partition {name} is copied anew from its leader");
            #[cfg(test)]
            crate::sim::observer::count("rebuilt replicas");
            // A failure takes the directory offline.
            let _ = store.set_aside(&name, id).await;
        }
    }

    /// Returns once the partition no longer counts on this node's log.
    async fn report_loss(&self, id: PartitionId) {
        let partition = || self.controller.image().partition(id).cloned();
        let is_counted = |partition: Arc<metadata::Partition>| {
            let node = &self.config.node_id;
            let sets = [
                &partition.in_sync,
                &partition.eligible,
                &partition.last_known,
            ];
            sets.iter().any(|set| set.contains(node)) && !partition.lost.contains(node)
        };
        while let Some(epoch) = partition().map(|partition| partition.leader_epoch) {
            let is_answered = self.controller.replica_lost(id, epoch).await.is_ok();
            if is_answered && !partition().is_some_and(is_counted) {
                return;
            }
            runtime::sleep(ASK_PAUSE).await;
        }
    }
}
