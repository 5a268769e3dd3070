//! Finding damage in a core's segments, and healing it from other replicas.
//!
//! Damaged batches are replaced where they are, so replicas that are damaged at different places
//! heal each other. A whole replica is given up only where that cannot be done, and only after all
//! of an in-sync one has been read and found whole.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;

use super::Shard;
use crate::batch;
use crate::metadata::Replica;
use crate::model::{Offset, PartitionId, Timestamp};
use crate::partition::Partition;
use crate::peer::Call;
use crate::protocol::TopicRef;
use crate::runtime;
use crate::storage::{Fit, Scrub, Unavailable};

/// While no replica can help. The pause doubles, up to the second value.
const RETRY_PAUSE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(600)];

/// The most that one call brings, but always a whole batch.
const CALL_BYTES: usize = 1 << 20;

/// Damage that goes on for longer is not patched.
const MAX_PATCH_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Healing {
    /// The segments that have a task, by their base offsets.
    suspects: RefCell<BTreeSet<(PartitionId, Offset)>>,
    /// One of them is at work at a time.
    turn: Mutex<()>,
}

/// One suspected segment.
struct Case<'a> {
    shard: &'a Shard,
    partition: &'a Partition,
    offset: Offset,
    scrub: Option<Scrub>,
    /// Where the damage begins that was last reported, and that was last patched.
    reported: Option<Offset>,
    patched: Option<Offset>,
}

impl Shard {
    /// Checks the segments that are finished, at the pace of `log.scrub.bytes.per.second`.
    pub(super) async fn scrub(&self, partition: &Rc<Partition>) -> Result<(), Unavailable> {
        let (log, throttle) = (partition.log(), &self.commons.scrub_throttle);
        let (mut offset, end) = (log.start_offset(), log.end_offset());
        while let Some(mut scrub) = Scrub::of(log, offset).filter(|_| offset < end) {
            while scrub.has_work(log) {
                let before = scrub.position();
                let damage = partition.store().scrub(log, &mut scrub).await?;
                throttle.charge((scrub.position() - before) as usize);
                (throttle.wait(|| Some(self.config.log_scrub_bytes_per_second))).await;
                if damage.is_some() {
                    self.suspect(partition, scrub.offset());
                    break;
                }
            }
            offset = scrub.end();
        }
        Ok(())
    }

    /// Looks at the segment that holds `offset`, and reports and heals what damage it has.
    pub(super) fn suspect(&self, partition: &Rc<Partition>, offset: Offset) {
        let key = (partition.id, partition.log().segment_at(offset));
        if !self.healing.suspects.borrow_mut().insert(key) {
            return;
        }
        let (shard, partition) = (
            self.this.upgrade().expect("it is in use"),
            partition.clone(),
        );
        runtime::spawn(async move {
            let mut case = Case {
                shard: &shard,
                partition: &partition,
                offset,
                scrub: None,
                reported: None,
                patched: None,
            };
            let [mut pause, longest] = RETRY_PAUSE;
            // Whatever makes a partition unavailable is logged where it happens.
            while case.attempt().await == Ok(false) && !partition.is_retired() {
                runtime::timeout(pause, partition.until(|| partition.is_retired())).await;
                pause = longest.min(2 * pause);
            }
            shard.healing.suspects.borrow_mut().remove(&key);
        });
    }

    /// The committed batches from `offset` on, as far as they are whole.
    pub(super) async fn answer_batches(
        &self,
        id: PartitionId,
        offset: Offset,
        max_bytes: u32,
    ) -> Option<Vec<u8>> {
        let partition = self.topic(TopicRef::Id(id.topic)).ok()?.open(id.index)?;
        let read = partition.read_bytes(offset, CALL_BYTES.min(max_bytes as usize));
        let (mut batches, mut whole) = (read.await.ok()?.0, 0);
        while let Ok(header) = batch::verify(&batches[whole..])
            && header.last_offset() < partition.high_watermark()
        {
            whole += header.size();
        }
        if !batches.is_empty() && batch::verify(&batches).is_err() {
            self.suspect(&partition, offset);
        }
        batches.truncate(whole);
        Some(batches)
    }
}

impl Case<'_> {
    /// Returns whether there is nothing more to do.
    async fn attempt(&mut self) -> Result<bool, Unavailable> {
        let (shard, partition) = (self.shard, self.partition);
        let _turn = shard.healing.turn.lock().await;
        let name = shard.name_of(partition.id);
        'damage: while let Some((offset, scrub)) = self.find_damage(&name).await? {
            let metadata = partition.metadata();
            let mut heirs: Vec<&Replica> = Vec::new();
            for peer in (metadata.replicas.iter()).filter(|r| r.node != partition.place.node) {
                let fit = match scrub {
                    Some(scrub) if self.patched != Some(offset) => self.patch(scrub, peer).await?,
                    _ => Some(Fit::None),
                };
                if fit == Some(Fit::Exact) {
                    let node = peer.node;
                    tracing::warn!("Partition {name} is healed at offset {offset} by node {node}");
                    shard.metrics.damage_healed.add(1);
                    self.patched = Some(offset);
                    continue 'damage;
                }
                heirs.extend(fit.map(|_| peer));
            }
            for heir in heirs {
                let is_in_sync = || partition.metadata().in_sync.contains(&heir.node);
                if is_in_sync() && self.is_whole_on(heir).await && is_in_sync() {
                    let node = heir.node;
                    tracing::error!("Partition {name} cannot be patched, and gives way to {node}");
                    shard.metrics.damage_healed.add(1);
                    partition.condemn();
                    return Ok(true);
                }
            }
            return Ok(metadata.replicas.len() == 1);
        }
        Ok(true)
    }

    /// Where the next damage begins, and the scrub that has stopped there. There is none in a
    /// segment that takes appends, or if only the page cache has the damage.
    async fn find_damage(
        &mut self,
        name: &str,
    ) -> Result<Option<(Offset, Option<Scrub>)>, Unavailable> {
        let (store, log) = (self.partition.store(), self.partition.log());
        if self.scrub.is_none() {
            (store.finish_segment(log, self.offset, Timestamp::now())).await?;
            self.scrub = Scrub::of(log, self.offset);
        }
        while let Some(scrub) = self.scrub.as_mut().filter(|scrub| scrub.has_work(log)) {
            if let Some(cause) = store.scrub(log, scrub).await? {
                let offset = scrub.offset();
                self.report(name, offset, &cause);
                return Ok(Some((offset, self.scrub)));
            }
        }
        if self.partition.is_whole_at(self.offset).await {
            return Ok(None);
        }
        let segment = log.segment_at(self.offset).0;
        let cause = format!("{segment:020}.log does not give a whole batch");
        self.report(name, self.offset, &cause);
        Ok(Some((self.offset, None)))
    }

    fn report(&mut self, name: &str, offset: Offset, cause: &dyn std::fmt::Display) {
        if self.reported.replace(offset) != Some(offset) {
            tracing::error!("Partition {name} has damage at offset {offset}: {cause}");
            self.shard.metrics.damage_found.add(1);
        }
    }

    /// `None` if the peer does not have the batches now.
    async fn patch(
        &mut self,
        mut scrub: Scrub,
        peer: &Replica,
    ) -> Result<Option<Fit>, Unavailable> {
        let (store, log) = (self.partition.store(), self.partition.log());
        let (mut batches, mut fit) = (Vec::new(), Fit::Short(scrub.offset()));
        while let Fit::Short(offset) = fit
            && batches.len() < MAX_PATCH_BYTES
        {
            let Some(more) = self.fetch(peer, offset, batches.len()).await else {
                return Ok(None);
            };
            batches.extend(more);
            fit = store.patch(log, &mut scrub, batches.clone()).await?;
        }
        self.scrub = Some(scrub);
        Ok(Some(fit))
    }

    /// Whether the peer has all that is committed here, and none of it damaged.
    async fn is_whole_on(&self, peer: &Replica) -> bool {
        let log = self.partition.log();
        let (mut next, end) = (Offset(0), log.high_watermark());
        while next.max(log.start_offset()) < end {
            let from = next.max(log.start_offset());
            let Some(batches) = self.fetch(peer, from, CALL_BYTES).await else {
                return false;
            };
            let before = next;
            for stored in batch::split(&batches) {
                match stored.and_then(|(_, batch)| batch::verify(batch)) {
                    Ok(header)
                        if next <= header.base_offset() && log.epochs().agree_with(&header) =>
                    {
                        next = Offset(header.last_offset().0.saturating_add(1));
                    }
                    _ => return false,
                }
            }
            if next <= before {
                return false;
            }
        }
        true
    }

    async fn fetch(&self, peer: &Replica, offset: Offset, max_bytes: usize) -> Option<Vec<u8>> {
        let call = Call::Batches(self.partition.id, offset, max_bytes as u32);
        let (_, batches) = self.shard.call_node(peer.broker(), &call).await?;
        (!batches.is_empty()).then_some(batches)
    }
}
