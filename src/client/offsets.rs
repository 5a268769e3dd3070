//! Commits and fetches a group's offset in one partition, as a consumer that joins no group does.

use std::time::Duration;

use kafka_protocol::{
    messages::{
        GroupId, OffsetCommitRequest, OffsetFetchRequest,
        offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic},
        offset_fetch_request::OffsetFetchRequestTopic,
    },
    protocol::VersionRange,
};

use super::{
    Connection, Error, MalformedReply, Refusal, Session,
    cluster::{retry, topic_name},
};
use crate::model::Offset;

/// Later versions name a topic by its id.
const COMMIT_VERSIONS: VersionRange = VersionRange { min: 2, max: 9 };

/// Later versions ask about several groups.
const FETCH_VERSIONS: VersionRange = VersionRange { min: 2, max: 7 };

/// The requests of one consumer. Commits do no I/O.
#[derive(Debug)]
pub struct Committer {
    version: i16,
    commit: OffsetCommitRequest,
    fetch: OffsetFetchRequest,
}

impl Committer {
    pub fn negotiate(
        session: &Session,
        group: &str,
        topic: &str,
        partition: i32,
    ) -> Result<Self, Error> {
        let group = GroupId(group.to_owned().into());
        let committed = OffsetCommitRequestTopic::default()
            .with_name(topic_name(topic))
            .with_partitions(vec![
                OffsetCommitRequestPartition::default().with_partition_index(partition),
            ]);
        let fetched = OffsetFetchRequestTopic::default()
            .with_name(topic_name(topic))
            .with_partition_indexes(vec![partition]);
        Ok(Self {
            version: session.version::<OffsetCommitRequest>(COMMIT_VERSIONS)?,
            commit: OffsetCommitRequest::default()
                .with_group_id(group.clone())
                .with_topics(vec![committed]),
            fetch: OffsetFetchRequest::default()
                .with_group_id(group)
                .with_topics(Some(vec![fetched])),
        })
    }

    pub fn group(&self) -> &str {
        &self.commit.group_id
    }

    /// Appends a request that commits `offset`.
    pub fn write(
        &mut self,
        session: &mut Session,
        offset: Offset,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        self.commit.topics[0].partitions[0].committed_offset = offset.0;
        session.write(&self.commit, self.version, out)
    }

    /// Fails unless `frame` acknowledges a commit.
    pub fn read(&self, session: &mut Session, frame: &[u8]) -> Result<(), Error> {
        let reply = session.read::<OffsetCommitRequest>(self.version, frame)?;
        let partition = reply
            .topics
            .first()
            .and_then(|topic| topic.partitions.first());
        let partition = partition.ok_or_else(|| session.blame(MalformedReply::Mismatched))?;
        Refusal::check(partition.error_code, None)
            .map_err(|refusal| refusal.of(format!("commit an offset of group {:?}", self.group())))
    }

    /// The committed offset, or [`Offset::NONE`]. Waits for a coordinator that is still loading.
    pub fn fetch(&self, coordinator: &mut Connection, timeout: Duration) -> Result<Offset, Error> {
        let check = |code| {
            Refusal::check(code, None).map_err(|refusal| {
                refusal.of(format!("fetch an offset of group {:?}", self.group()))
            })
        };
        retry(timeout, || {
            let reply = coordinator.call_in(&self.fetch, FETCH_VERSIONS)?;
            check(reply.error_code)?;
            let partition = reply
                .topics
                .first()
                .and_then(|topic| topic.partitions.first());
            let partition =
                partition.ok_or_else(|| coordinator.session().blame(MalformedReply::Mismatched))?;
            check(partition.error_code)?;
            Ok(Offset(partition.committed_offset))
        })
    }
}
