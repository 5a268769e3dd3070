//! A producer's calls to its transaction's coordinator, under both versions of the protocol.

use std::{collections::BTreeMap, sync::Arc};

use kafka_protocol::{
    ResponseError,
    messages::{
        AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, GroupId, TopicName, TransactionalId,
        TxnOffsetCommitRequest,
        add_partitions_to_txn_request::AddPartitionsToTxnTopic,
        txn_offset_commit_request::{TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic},
    },
    protocol::{StrBytes, VersionRange},
};

use super::{
    accumulator::Accumulator,
    mailbox::{Command, Drain},
    standing::{Phase, Term},
};
use crate::{
    batch::{Identity, Outcome},
    client::{
        Error, GroupMetadata, MalformedReply, OffsetAndMetadata, Refusal, TopicPartition,
        net::{Cluster, Target},
        transaction::{self, versions},
    },
};

/// Later ones are for brokers.
const ADD_PARTITIONS_VERSIONS: VersionRange = VersionRange { min: 0, max: 3 };

/// The first TxnOffsetCommit that names the group's member.
const MEMBERS_SINCE: i16 = 3;

type Offsets = [(TopicPartition, OffsetAndMetadata)];

/// Each call but [`Self::add_partitions`] repeats its requests for up to `max.block.ms`.
pub(super) struct Coordinator {
    pub cluster: Cluster,
    pub shared: Arc<Accumulator>,
}

impl Coordinator {
    /// Fences earlier producers with this id, and ends what they left open.
    pub async fn init(&self) -> Result<(), Error> {
        self.shared.standing(|standing| {
            standing.check_sound()?;
            match standing.phase {
                Phase::Uninitialized => Ok(()),
                Phase::Plain => Err(standing.misuse()),
                _ => Err(Error::Usage("init_transactions has succeeded already")),
            }
        })?;
        let (identity, is_v2) = self.raise_epoch(None).await?;
        self.shared.standing(|standing| {
            (standing.term.identity, standing.term.is_v2) = (Some(identity), is_v2);
            standing.phase = Phase::Ready;
        });
        Ok(())
    }

    /// One attempt. Only version 1 needs it.
    pub async fn add_partitions(
        self,
        identity: Identity,
        partitions: BTreeMap<String, Vec<i32>>,
    ) -> Result<(), Error> {
        let topics = partitions.into_iter().map(|(name, partitions)| {
            AddPartitionsToTxnTopic::default()
                .with_name(TopicName(StrBytes::from_string(name)))
                .with_partitions(partitions)
        });
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id())
            .with_v3_and_below_producer_id(identity.id.0.into())
            .with_v3_and_below_producer_epoch(identity.epoch)
            .with_v3_and_below_topics(topics.collect());
        let link = self.cluster.link(self.target()).await?;
        let reply = link.call_in(&request, ADD_PARTITIONS_VERSIONS).await?;
        let mut outcome = Ok(());
        for topic in &reply.results_by_topic_v3_and_below {
            for partition in &topic.results_by_partition {
                let code = partition.partition_error_code;
                let (name, index) = (topic.name.as_str(), partition.partition_index);
                if code == ResponseError::OperationNotAttempted.code() {
                    outcome = Err(link.blame(MalformedReply::Mismatched));
                } else if code != 0 {
                    return check(code, &format!("add {name}-{index} to the transaction"));
                }
            }
        }
        outcome
    }

    /// A failure is one of the transaction.
    pub async fn send_offsets(
        &self,
        offsets: &Offsets,
        group: &GroupMetadata,
    ) -> Result<(), Error> {
        let term = self.shared.standing(|standing| {
            // A commit may be queued behind this, and must not go without the offsets.
            standing.check_possible(Outcome::Commit)?;
            if !matches!(standing.phase, Phase::Open | Phase::Draining) {
                return Err(standing.misuse());
            }
            standing.is_started |= !offsets.is_empty();
            Ok(standing.term)
        })?;
        if offsets.is_empty() {
            return Ok(());
        }
        let attempt = async || self.commit_offsets(term, offsets, group).await;
        let sent = self
            .persist("send offsets to the transaction", attempt)
            .await;
        sent.map_err(|cause| self.shared.standing(|standing| standing.fail(cause)))
    }

    async fn commit_offsets(
        &self,
        term: Term,
        offsets: &Offsets,
        group: &GroupMetadata,
    ) -> Result<(), Error> {
        let identity = term.identity.expect("a transaction is open");
        let group_id = GroupId(text(&group.group_id));
        if !term.is_v2 {
            let request = AddOffsetsToTxnRequest::default()
                .with_transactional_id(self.id())
                .with_producer_id(identity.id.0.into())
                .with_producer_epoch(identity.epoch)
                .with_group_id(group_id.clone());
            let reply = self.cluster.call(self.target(), &request).await?;
            check(reply.error_code, "add a group to the transaction")?;
        }
        let topics = offsets.chunk_by(|a, b| a.0.topic == b.0.topic).map(|run| {
            let partitions = run.iter().map(|(place, commit)| {
                TxnOffsetCommitRequestPartition::default()
                    .with_partition_index(place.partition)
                    .with_committed_offset(commit.offset.0)
                    .with_committed_leader_epoch(commit.leader_epoch.0)
                    .with_committed_metadata(Some(text(&commit.metadata)))
            });
            TxnOffsetCommitRequestTopic::default()
                .with_name(TopicName(text(&run[0].0.topic)))
                .with_partitions(partitions.collect())
        });
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.id())
            .with_producer_id(identity.id.0.into())
            .with_producer_epoch(identity.epoch)
            .with_group_id(group_id)
            .with_generation_id_or_member_epoch(group.generation)
            .with_member_id(text(&group.member_id))
            .with_group_instance_id(group.instance_id.as_deref().map(text))
            .with_topics(topics.collect());
        let (target, versions) = (
            Target::Group(&group.group_id),
            versions(term.is_v2, MEMBERS_SINCE),
        );
        let reply = self.cluster.call_in(target, &request, versions).await?;
        let mut partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
        partitions.try_for_each(|it| check(it.error_code, "commit offsets in the transaction"))
    }

    pub async fn abort_if_open(&self) -> Result<(), Error> {
        (self.shared).standing(|standing| standing.stop_taking(Outcome::Abort))?;
        self.end(Outcome::Abort).await
    }

    /// After [`Error::Expired`] it may be called again with the same `outcome`.
    pub async fn end(&self, outcome: Outcome) -> Result<(), Error> {
        (self.shared).standing(|standing| standing.check_ending(outcome))?;
        let drain = match outcome {
            Outcome::Commit => Drain::Commit,
            Outcome::Abort => Drain::Abort,
        };
        let drained = async || (self.shared.mailbox.ask(|it| Command::Drain(drain, it))).await;
        self.persist("deliver the transaction's records", drained)
            .await?;
        let (term, is_started, has_gaps) = self.shared.standing(|standing| {
            standing.check_ending(outcome)?;
            standing.phase = Phase::Ending(outcome);
            Ok::<_, Error>((standing.term, standing.is_started, standing.has_gaps))
        })?;

        let mut identity = term.identity.expect("a transaction is open");
        if is_started {
            let attempt = async || {
                let link = self.cluster.link(self.target()).await?;
                transaction::end(&link, &self.id(), identity, outcome, term.is_v2).await
            };
            let ended = self.persist("end the transaction", attempt).await;
            identity = ended.map_err(|cause| self.judge_end(cause, outcome))?;
            self.shared.standing(|standing| standing.is_started = false);
        }
        if has_gaps && !term.is_v2 {
            let raised = self.raise_epoch(Some(identity)).await;
            identity = raised.map_err(|cause| self.judge_end(cause, outcome))?.0;
        }
        self.shared.standing(|standing| {
            (standing.term.identity, standing.phase) = (Some(identity), Phase::Ready);
            (standing.has_gaps, standing.failure) = (false, None);
            standing.term.transaction += 1;
        });
        Ok(())
    }

    fn judge_end(&self, cause: Error, outcome: Outcome) -> Error {
        self.shared.standing(|standing| match cause.code() {
            _ if matches!(cause, Error::Expired { .. }) => cause,
            Some(ResponseError::TransactionAbortable) if outcome == Outcome::Commit => {
                standing.phase = Phase::Draining;
                standing.fail(cause)
            }
            _ => standing.end_for_good(cause),
        })
    }

    /// Also tells whether the cluster has version 2 of the protocol.
    async fn raise_epoch(&self, current: Option<Identity>) -> Result<(Identity, bool), Error> {
        let timeout_ms = self.shared.settings.transaction_timeout_ms;
        let attempt = async || {
            let link = self.cluster.link(self.target()).await?;
            let identity = transaction::raise_epoch(&link, &self.id(), timeout_ms, current).await?;
            Ok((identity, link.feature_level("transaction.version") >= 2))
        };
        self.persist("get a transactional producer's id", attempt)
            .await
    }

    async fn persist<T>(
        &self,
        action: &str,
        attempt: impl AsyncFnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let limit = self.shared.settings.max_block;
        self.cluster.persist(action, limit, attempt).await
    }

    fn name(&self) -> &str {
        let id = self.shared.settings.transactional_id.as_deref();
        id.expect("only a transactional producer gets here")
    }

    fn id(&self) -> TransactionalId {
        TransactionalId(text(self.name()))
    }

    fn target(&self) -> Target<'_> {
        Target::Transaction(self.name())
    }
}

fn check(code: i16, action: &str) -> Result<(), Error> {
    Refusal::check(code, None).map_err(|refusal| refusal.of(action))
}

fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}
