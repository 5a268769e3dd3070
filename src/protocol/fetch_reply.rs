//! The reply to a Fetch request, with gaps where the records go. Versions 4 to 18.

use kafka_protocol::ResponseError;

use super::{
    CurrentLeader, NodeEndpoint, TopicKey, leader::write_endpoints, topic::write_topics,
    writer::Writer,
};
use crate::model::{BrokerId, LeaderEpoch, Offset, ProducerId};

const FIRST_VERSION_WITH_LOG_START: i16 = 5;
const FIRST_VERSION_WITH_SESSIONS: i16 = 7;
const FIRST_VERSION_WITH_READ_REPLICA: i16 = 11;
const FIRST_FLEXIBLE_VERSION: i16 = 12;
const FIRST_VERSION_WITH_ENDPOINTS: i16 = 16;

const DIVERGING_EPOCH_TAG: usize = 0;
const CURRENT_LEADER_TAG: usize = 1;

/// Whatever the request's version has no field for is left out.
#[derive(Debug)]
pub struct FetchReply<'a, T> {
    pub throttle_ms: i32,
    pub error: Option<ResponseError>,
    pub session_id: i32,
    pub partitions: &'a [FetchedPartition<T>],
    pub endpoints: &'a [NodeEndpoint],
}

#[derive(Clone, Debug)]
pub struct FetchedPartition<T> {
    pub topic: T,
    pub index: i32,
    pub error: Option<ResponseError>,
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    pub log_start_offset: Offset,
    /// Null unless the consumer reads only what is committed.
    pub aborted_transactions: Option<Vec<AbortedTransaction>>,
    pub preferred_read_replica: Option<BrokerId>,
    pub diverging_epoch: Option<DivergingEpoch>,
    pub current_leader: Option<CurrentLeader>,
    /// The length of the records. They are never null, which some clients cannot read.
    pub records_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbortedTransaction {
    pub producer_id: ProducerId,
    pub first_offset: Offset,
}

/// The last epoch that the fetcher's log shares with the leader's, and where it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DivergingEpoch {
    pub epoch: LeaderEpoch,
    pub end_offset: Offset,
}

/// Where one partition's records belong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// The partition's place in [`FetchReply::partitions`].
    pub partition: usize,
    /// The records are sent after the buffer's bytes `..at`.
    pub at: usize,
}

impl<T> FetchedPartition<T> {
    /// A result with no error, offsets or records.
    pub fn new(topic: T, index: i32) -> Self {
        Self {
            topic,
            index,
            error: None,
            high_watermark: Offset::NONE,
            last_stable_offset: Offset::NONE,
            log_start_offset: Offset::NONE,
            aborted_transactions: None,
            preferred_read_replica: None,
            diverging_epoch: None,
            current_leader: None,
            records_bytes: 0,
        }
    }

    fn write_before_records(&self, writer: &mut Writer<'_>, version: i16) {
        writer.i32(self.index);
        writer.i16(self.error.map_or(0, |error| error.code()));
        writer.i64(self.high_watermark.0);
        writer.i64(self.last_stable_offset.0);
        if version >= FIRST_VERSION_WITH_LOG_START {
            writer.i64(self.log_start_offset.0);
        }
        writer.length(self.aborted_transactions.as_ref().map(Vec::len));
        for aborted in self.aborted_transactions.iter().flatten() {
            writer.i64(aborted.producer_id.0);
            writer.i64(aborted.first_offset.0);
            writer.tagged_fields(0);
        }
        if version >= FIRST_VERSION_WITH_READ_REPLICA {
            writer.i32(self.preferred_read_replica.map_or(-1, |id| id.0));
        }
        writer.length(Some(self.records_bytes));
    }

    fn write_tagged_fields(&self, writer: &mut Writer<'_>) {
        let present = [
            self.diverging_epoch.is_some(),
            self.current_leader.is_some(),
        ];
        writer.tagged_fields(present.into_iter().map(usize::from).sum());
        if let Some(diverging) = self.diverging_epoch {
            writer.tagged_field(DIVERGING_EPOCH_TAG, |writer| {
                writer.i32(diverging.epoch.0);
                writer.i64(diverging.end_offset.0);
                writer.tagged_fields(0);
            });
        }
        if let Some(leader) = self.current_leader {
            writer.tagged_field(CURRENT_LEADER_TAG, |writer| leader.write(writer));
        }
    }
}

impl<T: TopicKey> FetchReply<'_, T> {
    /// Appends the frame without its records to `out`, and calls `gap`, in order, for each
    /// partition that has some. The frame's length counts the records.
    ///
    /// # Panics
    ///
    /// If the frame would reach 2 GiB.
    pub fn encode(
        &self,
        out: &mut Vec<u8>,
        correlation_id: i32,
        version: i16,
        mut gap: impl FnMut(Gap),
    ) {
        let flexible = version >= FIRST_FLEXIBLE_VERSION;
        let mut writer = Writer::reply(out, correlation_id, flexible);
        writer.i32(self.throttle_ms);
        if version >= FIRST_VERSION_WITH_SESSIONS {
            writer.i16(self.error.map_or(0, |error| error.code()));
            writer.i32(self.session_id);
        }
        let (mut written, mut left_out) = (0, 0);
        write_topics(
            &mut writer,
            version,
            self.partitions,
            |partition| &partition.topic,
            |writer, partition| {
                partition.write_before_records(writer, version);
                if partition.records_bytes > 0 {
                    gap(Gap {
                        partition: written,
                        at: writer.buffer().len(),
                    });
                }
                if flexible {
                    partition.write_tagged_fields(writer);
                }
                written += 1;
                left_out += partition.records_bytes;
            },
        );
        let with_hosts = version >= FIRST_VERSION_WITH_ENDPOINTS;
        write_endpoints(&mut writer, if with_hosts { self.endpoints } else { &[] });
        writer.finish(left_out);
    }
}
