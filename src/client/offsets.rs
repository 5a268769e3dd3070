//! Commits a group's offset in one partition, as a consumer that joins no group does. No I/O.

use kafka_protocol::messages::{
    GroupId, OffsetCommitRequest, TopicName,
    offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic},
};

use super::{Error, MalformedReply, Refusal, Session, TopicPartition, admin::COMMIT_VERSIONS};
use crate::model::Offset;

/// The requests of one consumer.
#[derive(Debug)]
pub struct Committer {
    version: i16,
    commit: OffsetCommitRequest,
}

impl Committer {
    pub fn negotiate(session: &Session, group: &str, name: &TopicPartition) -> Result<Self, Error> {
        let group = GroupId(group.to_owned().into());
        let committed = OffsetCommitRequestTopic::default()
            .with_name(TopicName(name.topic.to_string().into()))
            .with_partitions(vec![
                OffsetCommitRequestPartition::default().with_partition_index(name.partition),
            ]);
        Ok(Self {
            version: session.version::<OffsetCommitRequest>(COMMIT_VERSIONS)?,
            commit: OffsetCommitRequest::default()
                .with_group_id(group.clone())
                .with_topics(vec![committed]),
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
}
