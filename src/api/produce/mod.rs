//! Produce, versions 3 to 13, in two stages: append now, and answer after the commit.

mod gaps;
mod permits;

use std::rc::Rc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

use super::errors::for_old_client;
use super::{Caller, Context};
use crate::metadata::is_internal_topic;
use crate::model::{Offset, Timestamp};
use crate::partition::{
    Acks, AppendError, Appended, Declined, Partition, Permit, Receipt, SequenceError,
};
use crate::protocol::{
    OwnedTopic, PartitionRecords, ProduceFailure, ProduceReply, ProduceRequest, ProducedPartition,
    RequestHeader,
};
use crate::runtime::{self, Reservation, yield_if_due};
use crate::security::acl::Operation;
use crate::shard::{LocalTopic, NotServed, Shard};

const FIRST_VERSION_WITH_STORAGE_ERROR: i16 = 4;

/// About what a bad record's entry in a refusal takes.
const RECORD_ERROR_BYTES: usize = 128;

/// The first stage. Each connection has one.
#[derive(Default)]
pub struct Appends {
    gaps: gaps::Gaps,
}

/// A request whose batches are appended or refused.
pub struct Produced {
    correlation_id: i32,
    version: i16,
    acks: i16,
    results: Vec<ProducedPartition<OwnedTopic>>,
    /// The commits that are still to come, each with its place in `results`.
    commits: Vec<(usize, Rc<Partition>, Receipt)>,
    /// How long it may wait for followers, if there are any.
    timeout: Option<Duration>,
    /// Since when only followers have been missing.
    pub flushed: Option<Instant>,
    pub throttle_ms: i32,
    /// What the refusals' lists of bad records take.
    pub lists: Vec<Reservation>,
}

impl Appends {
    pub async fn append(
        &mut self,
        context: &Context,
        caller: &Caller,
        header: RequestHeader<'_>,
        request: ProduceRequest<'_>,
    ) -> Produced {
        let shard = &context.shard;
        let mut produced = Produced {
            correlation_id: header.correlation_id,
            version: header.version,
            acks: request.acks,
            results: Vec::with_capacity(request.partition_count),
            commits: Vec::with_capacity(request.partition_count),
            timeout: None,
            flushed: None,
            throttle_ms: 0,
            lists: Vec::new(),
        };
        let manner = (header.version, produced.acks());
        let mut permits = match request.transactional_id {
            Some(id) => {
                if let Err(denied) = permits::authorize(context, caller, id, &request) {
                    produced.refuse_all(&request, denied.into());
                    return produced;
                }
                Box::pin(permits::obtain(
                    context,
                    caller,
                    id,
                    &request,
                    header.version,
                ))
                .await
            }
            None => permits::Permits::new(),
        };
        let now = Timestamp::now();
        for named in request.topics() {
            let topic = caller.topic(context, Operation::Write, named.topic);
            let key = OwnedTopic::from(named.topic);
            for batch @ PartitionRecords { index, records } in named.partitions {
                let found = Self::find(context, &topic, index, request.acks).await;
                let records = records.unwrap_or_default();
                let permit = permits.remove(&produced.results.len()).transpose();
                let found = found.and_then(|partition| Ok((partition, permit?)));
                let partition = found.as_ref().ok().map(|(partition, _)| partition.clone());
                let appended = match found {
                    Ok((partition, permit)) => {
                        (self.append_to(&partition, &key, batch, manner, permit, now)).await
                    }
                    Err(failure) => Err(failure),
                };
                let mut result = match appended {
                    Ok(appended) => {
                        let partition = partition.clone().expect("appended to");
                        if partition.is_replicated() {
                            let timeout_ms = request.timeout_ms.max(0) as u64;
                            produced.timeout = Some(Duration::from_millis(timeout_ms));
                        }
                        let place = produced.results.len();
                        produced.commits.push((place, partition, appended.receipt));
                        if let (Ok(topic), 1..) = (&topic, appended.records) {
                            let traffic = topic.traffic(&shard.metrics);
                            traffic.messages_in.add(appended.records);
                            traffic.bytes_in.add(records.len() as u64);
                            shard.metrics.messages_in.add(appended.records);
                            shard.metrics.bytes_in.add(records.len() as u64);
                        }
                        ProducedPartition {
                            topic: key.clone(),
                            index,
                            base_offset: appended.base_offset,
                            log_append_time: appended.log_append_time,
                            log_start_offset: Offset::NONE,
                            // Clients take this for a success without an offset.
                            failure: (appended.base_offset == Offset::NONE)
                                .then(|| Box::new(ResponseError::DuplicateSequenceNumber.into())),
                        }
                    }
                    Err(mut failure) => {
                        if failure.error.is_retriable() {
                            self.gaps.note_refusal(&key, index, records);
                        }
                        produced.cover(shard, &mut failure);
                        ProducedPartition::failed(key.clone(), index, failure)
                    }
                };
                if let Some(partition) = partition.filter(|_| names_log_start(&result)) {
                    result.log_start_offset = partition.log().start_offset();
                }
                produced.results.push(result);
                yield_if_due().await;
            }
        }
        produced
    }

    async fn find(
        context: &Context,
        topic: &Result<Rc<LocalTopic>, NotServed>,
        index: i32,
        acks: i16,
    ) -> Result<Rc<Partition>, ProduceFailure> {
        let topic = topic.as_ref().map_err(|&cause| cause)?;
        let partition = context.shard.partition(topic, index).await?;
        if !(-1..=1).contains(&acks) {
            return Err(ResponseError::InvalidRequiredAcks.into());
        }
        if is_internal_topic(&topic.name) {
            return Err(explained(
                ResponseError::InvalidTopicException,
                "the topic is internal",
            ));
        }
        Ok(partition)
    }

    async fn append_to(
        &mut self,
        partition: &Partition,
        topic: &OwnedTopic,
        batch: PartitionRecords<'_>,
        (version, acks): (i16, Acks),
        permit: Option<Permit>,
        now: Timestamp,
    ) -> Result<Appended, ProduceFailure> {
        let records = batch.records.unwrap_or_default();
        self.gaps
            .check(partition, topic, batch.index, records)
            .map_err(AppendError::from)?;
        Ok(partition
            .append(records, version, acks, permit, now)
            .await?)
    }

    /// What it remembers of refusals.
    pub fn weight(&self) -> usize {
        self.gaps.weight()
    }

    /// The connection must end, because refusals could no longer keep its producers' order.
    pub fn is_exhausted(&self) -> bool {
        self.gaps.is_full()
    }
}

/// Kafka tells the log's start with every result but these.
fn names_log_start(result: &ProducedPartition<OwnedTopic>) -> bool {
    use ResponseError::{CorruptMessage, KafkaStorageError, MessageTooLarge, RecordListTooLarge};
    let error = result.failure.as_ref().map(|failure| failure.error);
    !matches!(
        error,
        Some(CorruptMessage | KafkaStorageError | MessageTooLarge | RecordListTooLarge)
    )
}

impl Produced {
    /// Finds memory for a refusal's list of bad records. Without any, only the first is named.
    fn cover(&mut self, shard: &Shard, failure: &mut ProduceFailure) {
        let bad = &mut failure.record_errors;
        if bad.len() > 1 {
            let bytes = bad.len() * RECORD_ERROR_BYTES;
            match shard.memory.results.try_reserve(bytes) {
                Some(held) => self.lists.push(held),
                None => {
                    bad.truncate(1);
                    bad.shrink_to_fit();
                }
            }
        }
    }

    fn refuse_all(&mut self, request: &ProduceRequest, error: ResponseError) {
        for named in request.topics() {
            let key = OwnedTopic::from(named.topic);
            let refused = |index| ProducedPartition::failed(key.clone(), index, error);
            (self.results).extend(named.partitions.map(|batch| refused(batch.index)));
        }
    }

    pub fn partitions(&self) -> usize {
        self.results.len()
    }

    pub fn first_partition(&self) -> Option<(OwnedTopic, i32)> {
        let first = self.results.first()?;
        Some((first.topic.clone(), first.index))
    }

    fn acks(&self) -> Acks {
        match self.acks {
            -1 => Acks::InSync,
            _ => Acks::Leader,
        }
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Ready when every append is committed, or its outcome cannot be told. Once `is_late`, it no
    /// longer waits for followers.
    pub fn poll_commits(
        &mut self,
        shard: &Shard,
        is_late: bool,
        task: &std::task::Context,
    ) -> Poll<()> {
        while let Some((place, partition, receipt)) = self.commits.last() {
            let mut acked = (partition.poll_ack(*receipt, self.acks(), task))
                .map_err(|cause| unacknowledged(cause, partition, shard));
            if acked.is_pending() && partition.waits_for_followers(*receipt) {
                self.flushed.get_or_insert_with(runtime::now);
                if is_late {
                    let cause = "the in-sync replicas did not all get the records in time";
                    acked = Poll::Ready(Err(explained(ResponseError::RequestTimedOut, cause)));
                }
            }
            if let Err(failure) = ready!(acked) {
                let result = &mut self.results[*place];
                *result = ProducedPartition::failed(result.topic.clone(), result.index, failure);
            }
            self.commits.pop();
        }
        Poll::Ready(())
    }

    /// Appends the reply to `out`. With `acks=0` there is none, and an error, which is returned,
    /// can only be told by closing the connection.
    pub fn answer(mut self, context: &Context, out: &mut Vec<u8>) -> Result<(), ResponseError> {
        assert!(
            self.commits.is_empty(),
            "an acknowledgement before the commit"
        );
        let failures = self
            .results
            .iter_mut()
            .filter_map(|result| result.failure.as_mut());
        let mut failures = failures.peekable();
        let first = failures.peek().map(|failure| failure.error.code());
        context.shard.metrics.errors.count(ApiKey::Produce, first);
        if self.acks == 0 {
            return failures.next().map_or(Ok(()), |failure| Err(failure.error));
        }
        let leaders = failures.filter_map(|failure| {
            if self.version < FIRST_VERSION_WITH_STORAGE_ERROR {
                failure.error = for_old_client(failure.error);
            }
            failure.current_leader.map(|leader| leader.id)
        });
        let endpoints = &context.endpoints(leaders);
        let reply = ProduceReply {
            partitions: &self.results,
            endpoints,
            throttle_ms: self.throttle_ms,
        };
        reply.encode(out, self.correlation_id, self.version);
        Ok(())
    }
}

fn unacknowledged(cause: Declined, partition: &Partition, shard: &Shard) -> ProduceFailure {
    match cause {
        Declined::NotLeader => {
            let other = shard
                .leader(partition.id)
                .filter(|l| l.id != shard.broker_id());
            NotServed::NotLeader(other).into()
        }
        Declined::TooFewInSync => explained(ResponseError::NotEnoughReplicasAfterAppend, cause),
        Declined::Unavailable(_) => AppendError::from(cause).into(),
    }
}

fn explained(error: ResponseError, message: impl ToString) -> ProduceFailure {
    ProduceFailure {
        message: Some(message.to_string()),
        ..error.into()
    }
}

impl From<NotServed> for ProduceFailure {
    fn from(cause: NotServed) -> Self {
        let error = ResponseError::from(cause);
        match cause {
            NotServed::NotLeader(current_leader) => Self {
                current_leader,
                ..error.into()
            },
            NotServed::Unavailable(cause) => explained(error, cause),
            _ => error.into(),
        }
    }
}

impl From<AppendError> for ProduceFailure {
    fn from(cause: AppendError) -> Self {
        let error = match cause {
            AppendError::Invalid(refusal) => return refusal.into(),
            AppendError::LargerThanSegment => ResponseError::RecordListTooLarge,
            AppendError::Transaction(cause) => cause.into(),
            AppendError::Sequence(SequenceError::StaleEpoch { .. }) => {
                ResponseError::InvalidProducerEpoch
            }
            AppendError::Sequence(SequenceError::OutOfOrder { .. }) => {
                ResponseError::OutOfOrderSequenceNumber
            }
            AppendError::Declined(cause) => cause.into(),
        };
        explained(error, cause)
    }
}
