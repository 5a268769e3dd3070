//! One pass over the partitions of a fetch.

use std::rc::Rc;

use kafka_protocol::ResponseError;

use super::sessions::{Position, Wanted};
use crate::api::{Caller, Context};
use crate::model::{LeaderEpoch, Offset};
use crate::partition::Partition;
use crate::protocol::{AbortedTransaction, DivergingEpoch, FetchedPartition, OwnedTopic};
use crate::runtime::{Charge, Reservation, yield_if_due};
use crate::security::acl::Operation;
use crate::shard::{LocalTopic, Shard};
use crate::storage::{Piece, Want};

/// When memory for replies is short, a fetch waits for this much and makes do with it.
const LEAST_RESERVED: usize = 1 << 20;

/// A long pass looks at the clock after this many partitions.
const PARTITIONS_PER_STEP: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Limits<'a> {
    pub max_bytes: usize,
    pub committed_only: bool,
    /// Absent in the versions that only a leader serves; empty if the consumer names none.
    pub rack: Option<&'a str>,
}

/// A partition, and how it was before it was read.
pub(super) struct Seen {
    pub partition: Rc<Partition>,
    visible_bytes: u64,
    epoch: LeaderEpoch,
    /// For a consumer of committed records: the last stable offset, and the high watermark.
    stable: Option<(Offset, Offset)>,
}

impl Seen {
    /// About the bytes that its consumer can have besides. `None` says to look again at once.
    pub fn growth(&self) -> Option<u64> {
        let (partition, log) = (&self.partition, self.partition.log());
        if log.check().is_err() || partition.epoch() != self.epoch || partition.is_retired() {
            return None;
        }
        match self.stable {
            Some((stable, _)) if partition.last_stable_offset() == stable => Some(0),
            // A marker has let out records that were counted before.
            Some((stable, high_watermark)) if stable < high_watermark => None,
            _ => Some(log.visible_bytes().wrapping_sub(self.visible_bytes)),
        }
    }
}

#[derive(Default)]
pub(super) struct Pass {
    /// One for each wanted partition, in order.
    pub results: Vec<FetchedPartition<OwnedTopic>>,
    /// The records of `results`, in order.
    pub pieces: Vec<Piece>,
    pub bytes: usize,
    /// The topic, bytes and records of each partition that has some.
    pub taken: Vec<(Rc<LocalTopic>, u64, u64)>,
    pub held: Option<(Reservation, Charge)>,
    /// Waiting would not help: there is an error to tell, or more to read than was allowed.
    pub urgent: bool,
    pub read: Vec<Seen>,
    /// The bytes that the reply may have, once there is something to read.
    allowed: Option<(usize, Reservation)>,
    files: usize,
    unknown: usize,
}

pub(super) async fn read(
    context: &Context,
    caller: &Caller,
    wanted: &Wanted,
    limits: Limits<'_>,
) -> Pass {
    let shard = &context.shard;
    let mut pass = Pass::default();
    pass.results.reserve(wanted.len());
    for (count, ((topic, index), position)) in (1..).zip(wanted) {
        let mut result = FetchedPartition::new(topic.clone(), *index);
        if let Err(error) = pass
            .read_partition(context, caller, position, limits, &mut result)
            .await
        {
            result = FetchedPartition::new(topic.clone(), *index);
            result.error = Some(error);
            // As in Kafka, a topic that is yet to be created does not make its consumer spin,
            // and nor does one that it may not read.
            if matches!(
                error,
                ResponseError::UnknownTopicOrPartition
                    | ResponseError::UnknownTopicId
                    | ResponseError::TopicAuthorizationFailed
            ) {
                result.aborted_transactions = Some(Vec::new());
                pass.unknown += 1;
            } else {
                pass.urgent = true;
            }
            if matches!(
                error,
                ResponseError::NotLeaderOrFollower | ResponseError::FencedLeaderEpoch
            ) {
                let topic = shard.topic(topic.as_ref()).ok();
                result.current_leader = topic.and_then(|t| shard.leader(t.partition_id(*index)));
            }
        }
        pass.results.push(result);
        if count % PARTITIONS_PER_STEP == 0 {
            yield_if_due().await;
        }
    }
    pass.urgent |= pass.unknown == wanted.len();
    pass.held = pass.allowed.take().map(|(_, mut reservation)| {
        let in_memory = pass
            .pieces
            .iter()
            .filter(|piece| matches!(piece, Piece::Memory(_)));
        // A first batch may be larger than was allowed.
        reservation.resize(in_memory.map(Piece::size).sum());
        (reservation, shard.memory.reply_files.charge(pass.files))
    });
    pass
}

impl Pass {
    async fn read_partition(
        &mut self,
        context: &Context,
        caller: &Caller,
        position: &Position,
        limits: Limits<'_>,
        result: &mut FetchedPartition<OwnedTopic>,
    ) -> Result<(), ResponseError> {
        let shard = &context.shard;
        let topic = caller.topic(context, Operation::Read, result.topic.as_ref())?;
        let partition = match limits.rack {
            Some(_) => shard.replica(&topic, result.index).await?,
            None => shard.partition(&topic, result.index).await?,
        };
        partition.check_epoch(position.current_epoch)?;
        let (log, leads) = (partition.log(), partition.term().is_some());
        let rack = limits.rack.filter(|rack| !rack.is_empty());
        let is_in_range = (log.start_offset()..=log.end_offset()).contains(&position.offset);
        // Such a consumer has an outdated leader, and would take this log's end for the truth.
        if !leads && rack.is_none() && (!is_in_range || partition.leader_to_follow().is_none()) {
            return Err(ResponseError::NotLeaderOrFollower);
        }
        if leads {
            result.diverging_epoch = divergence(&partition, position)?;
        }
        if let Some(rack) = rack.filter(|_| leads && shard.config.fetch_from_followers) {
            let nearby = partition.replica_in_rack(rack, position.offset, &shard.image());
            result.preferred_read_replica = nearby;
        }
        if result.diverging_epoch.is_some() || result.preferred_read_replica.is_some() {
            self.urgent = true;
        } else if !is_in_range {
            return Err(ResponseError::OffsetOutOfRange);
        } else {
            let marks = || (partition.last_stable_offset(), partition.high_watermark());
            self.read.push(Seen {
                partition: partition.clone(),
                visible_bytes: log.visible_bytes(),
                epoch: partition.epoch(),
                stable: limits.committed_only.then(marks),
            });
            self.read_records(shard, (&topic, &partition), position, limits, result)
                .await?;
        }
        result.high_watermark = partition.high_watermark();
        result.last_stable_offset = partition.last_stable_offset();
        result.log_start_offset = log.start_offset();
        Ok(())
    }

    async fn read_records(
        &mut self,
        shard: &Shard,
        (topic, partition): (&Rc<LocalTopic>, &Partition),
        position: &Position,
        limits: Limits<'_>,
        result: &mut FetchedPartition<OwnedTopic>,
    ) -> Result<(), ResponseError> {
        let (memory, end) = match limits.committed_only {
            true => (&shard.memory, partition.last_stable_offset()),
            false => (&shard.memory, partition.high_watermark()),
        };
        if self.allowed.is_none() && position.offset < end {
            // Half of what is left, so that a few large fetches cannot take it all.
            let bytes = limits
                .max_bytes
                .min((memory.replies.available() / 2).max(LEAST_RESERVED));
            self.allowed = Some((bytes, memory.replies.reserve(bytes).await));
        }
        let allowed = self.allowed.as_ref().map_or(0, |(bytes, _)| *bytes);
        let want = Want {
            offset: position.offset,
            before: end,
            max_bytes: position.max_bytes.min(allowed.saturating_sub(self.bytes)),
            at_least_one: self.bytes == 0 && self.allowed.is_some(),
            files: memory.reply_files.get() + self.files < memory.max_reply_files,
        };
        let first = self.pieces.len();
        let found = if limits.committed_only {
            let (found, aborts) = partition.read_committed(want, &mut self.pieces).await?;
            let aborted = aborts.iter().map(|abort| AbortedTransaction {
                producer_id: abort.producer,
                first_offset: abort.first,
            });
            result.aborted_transactions = Some(aborted.collect());
            found
        } else {
            partition.read(want, &mut self.pieces).await?
        };
        self.files += self.pieces[first..]
            .iter()
            .filter(|piece| matches!(piece, Piece::File(_)))
            .count();
        self.bytes += found.bytes;
        if found.bytes > 0 {
            let records = (found.next.0 - position.offset.0) as u64;
            (self.taken).push((topic.clone(), found.bytes as u64, records));
        }
        self.urgent |= found.next < end;
        result.records_bytes = found.bytes;
        Ok(())
    }
}

/// Where the fetcher's log parts from this one, if the epoch of its last record says that it does.
fn divergence(
    partition: &Partition,
    position: &Position,
) -> Result<Option<DivergingEpoch>, ResponseError> {
    if position.last_epoch == LeaderEpoch::NONE {
        return Ok(None);
    }
    let end = partition.end_of_epoch(position.last_epoch);
    let end = end.filter(|_| position.offset >= partition.log().start_offset());
    let end = end.ok_or(ResponseError::OffsetOutOfRange)?;
    let diverges = end.epoch < position.last_epoch || end.offset < position.offset;
    Ok(diverges.then_some(DivergingEpoch {
        epoch: end.epoch,
        end_offset: end.offset,
    }))
}
