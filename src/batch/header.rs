//! The fixed-size front of a batch.

use std::fmt;

use crc_fast::{CrcAlgorithm, Digest};

use super::{Codec, Damage};
use crate::model::{LeaderEpoch, Offset, ProducerId, Timestamp};

pub const HEADER_BYTES: usize = 61;

/// The only format that Kafka 4 takes from producers.
pub(super) const MAGIC: u8 = 2;

/// The length field of the smallest message in the oldest format.
pub(super) const MIN_LENGTH_OF_ANY_FORMAT: i32 = 14;

/// Where each field starts.
pub(super) mod at {
    pub const BASE_OFFSET: usize = 0;
    /// Counts the bytes from `LEADER_EPOCH` on.
    pub const LENGTH: usize = 8;
    pub const LEADER_EPOCH: usize = 12;
    pub const MAGIC: usize = 16;
    /// Covers the bytes from `ATTRIBUTES` on.
    pub const CRC: usize = 17;
    pub const ATTRIBUTES: usize = 21;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const BASE_TIMESTAMP: usize = 27;
    pub const MAX_TIMESTAMP: usize = 35;
    pub const PRODUCER_ID: usize = 43;
    pub const PRODUCER_EPOCH: usize = 51;
    pub const BASE_SEQUENCE: usize = 53;
    pub const RECORD_COUNT: usize = 57;
}

const CODEC_BITS: u16 = 0x07;
const LOG_APPEND_TIME: u16 = 0x08;
pub(super) const TRANSACTIONAL: u16 = 0x10;
pub(super) const CONTROL: u16 = 0x20;
const DELETE_HORIZON: u16 = 0x40;

/// A copy of a batch's first bytes, with a known magic and codec and a possible length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Header(pub(super) [u8; HEADER_BYTES]);

impl Header {
    /// Reads the header at the start of `bytes`. The records need not follow, and the checksum is
    /// not compared.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Self, Damage> {
        let header = Self(*bytes.first_chunk().ok_or(Damage::Truncated)?);
        if header.0[at::MAGIC] != MAGIC {
            return Err(Damage::Magic(header.0[at::MAGIC]));
        }
        if header.length() < (HEADER_BYTES - at::LEADER_EPOCH) as i32 {
            return Err(Damage::Length(header.length()));
        }
        match Codec::from_id(header.codec_id()) {
            Some(_) => Ok(header),
            None => Err(Damage::UnknownCodec(header.codec_id())),
        }
    }

    pub fn as_bytes(&self) -> &[u8; HEADER_BYTES] {
        &self.0
    }

    pub fn base_offset(&self) -> Offset {
        Offset(i64::from_be_bytes(self.get(at::BASE_OFFSET)))
    }

    pub fn last_offset(&self) -> Offset {
        self.offset_at(self.last_offset_delta())
    }

    /// The bytes of the whole batch, this header included.
    pub fn size(&self) -> usize {
        self.length() as usize + at::LEADER_EPOCH
    }

    pub fn leader_epoch(&self) -> LeaderEpoch {
        LeaderEpoch(i32::from_be_bytes(self.get(at::LEADER_EPOCH)))
    }

    pub fn base_timestamp(&self) -> Timestamp {
        Timestamp(i64::from_be_bytes(self.get(at::BASE_TIMESTAMP)))
    }

    pub fn max_timestamp(&self) -> Timestamp {
        Timestamp(i64::from_be_bytes(self.get(at::MAX_TIMESTAMP)))
    }

    pub fn producer_id(&self) -> ProducerId {
        ProducerId(i64::from_be_bytes(self.get(at::PRODUCER_ID)))
    }

    /// Whether the producer is idempotent. Kafka takes every negative id for none.
    pub fn has_producer_id(&self) -> bool {
        self.producer_id() > ProducerId::NONE
    }

    pub fn producer_epoch(&self) -> i16 {
        i16::from_be_bytes(self.get(at::PRODUCER_EPOCH))
    }

    pub fn base_sequence(&self) -> i32 {
        i32::from_be_bytes(self.get(at::BASE_SEQUENCE))
    }

    /// Sequences go on from `i32::MAX` to 0. A batch without them has -1.
    pub fn last_sequence(&self) -> i32 {
        match self.base_sequence() {
            ..0 => -1,
            base => base.wrapping_add(self.last_offset_delta()) & i32::MAX,
        }
    }

    pub fn record_count(&self) -> i32 {
        i32::from_be_bytes(self.get(at::RECORD_COUNT))
    }

    pub fn codec(&self) -> Codec {
        Codec::from_id(self.codec_id()).expect("parsing checks the codec")
    }

    /// Whether the max timestamp is the broker's, and stands for that of every record.
    pub fn is_log_append_time(&self) -> bool {
        self.attributes() & LOG_APPEND_TIME != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes() & TRANSACTIONAL != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes() & CONTROL != 0
    }

    /// When compaction may remove the batch's tombstones. It stands in the base timestamp's place.
    pub fn delete_horizon(&self) -> Option<Timestamp> {
        (self.attributes() & DELETE_HORIZON != 0).then(|| self.base_timestamp())
    }

    /// Gives the batch its place in a log. The checksum starts after both fields, so it holds.
    pub fn stamp(&mut self, base_offset: Offset, epoch: LeaderEpoch) {
        self.set(at::BASE_OFFSET, base_offset.0.to_be_bytes());
        self.set(at::LEADER_EPOCH, epoch.0.to_be_bytes());
    }

    pub fn crc(&self) -> u32 {
        u32::from_be_bytes(self.get(at::CRC))
    }

    pub(super) fn last_offset_delta(&self) -> i32 {
        i32::from_be_bytes(self.get(at::LAST_OFFSET_DELTA))
    }

    pub(super) fn offset_at(&self, delta: i32) -> Offset {
        Offset(self.base_offset().0.wrapping_add(delta.into()))
    }

    pub(super) fn timestamp_at(&self, delta: i64) -> Timestamp {
        if self.is_log_append_time() {
            self.max_timestamp()
        } else {
            Timestamp(self.base_timestamp().0.wrapping_add(delta))
        }
    }

    pub(super) fn mark_log_append_time(&mut self) {
        let attributes = self.attributes() | LOG_APPEND_TIME;
        self.set(at::ATTRIBUTES, attributes.to_be_bytes());
    }

    /// Makes this the header of the same records in another form.
    pub(super) fn replace_body(&mut self, codec: Codec, body: &[u8]) {
        let attributes = self.attributes() & !CODEC_BITS | codec as u16;
        let length = HEADER_BYTES - at::LEADER_EPOCH + body.len();
        self.set(at::ATTRIBUTES, attributes.to_be_bytes());
        self.set(at::LENGTH, (length as i32).to_be_bytes());
        self.seal(body);
    }

    pub(super) fn set_delete_horizon(&mut self, horizon: Timestamp) {
        let attributes = self.attributes() | DELETE_HORIZON;
        self.set(at::ATTRIBUTES, attributes.to_be_bytes());
        self.set(at::BASE_TIMESTAMP, horizon.0.to_be_bytes());
    }

    /// As in Kafka, a batch without records has no codec, horizon or base timestamp.
    pub(super) fn mark_empty(&mut self) {
        let attributes = self.attributes() & !(CODEC_BITS | DELETE_HORIZON);
        self.set(at::ATTRIBUTES, attributes.to_be_bytes());
        self.set(at::BASE_TIMESTAMP, Timestamp::NONE.0.to_be_bytes());
    }

    /// Renews the checksum after a change.
    pub(super) fn seal(&mut self, body: &[u8]) {
        let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
        digest.update(&self.0[at::ATTRIBUTES..]);
        digest.update(body);
        self.set(at::CRC, (digest.finalize() as u32).to_be_bytes());
    }

    pub(super) fn set<const N: usize>(&mut self, at: usize, field: [u8; N]) {
        self.0[at..at + N].copy_from_slice(&field);
    }

    #[inline]
    fn get<const N: usize>(&self, at: usize) -> [u8; N] {
        *self.0[at..].first_chunk().expect("a field of the header")
    }

    fn length(&self) -> i32 {
        i32::from_be_bytes(self.get(at::LENGTH))
    }

    fn attributes(&self) -> u16 {
        u16::from_be_bytes(self.get(at::ATTRIBUTES))
    }

    fn codec_id(&self) -> u8 {
        (self.attributes() & CODEC_BITS) as u8
    }
}

impl fmt::Debug for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Header")
            .field("offsets", &(self.base_offset().0..=self.last_offset().0))
            .field("size", &self.size())
            .field("leader_epoch", &self.leader_epoch().0)
            .field("attributes", &self.attributes())
            .field("max_timestamp", &self.max_timestamp().0)
            .field("producer_id", &self.producer_id().0)
            .field("producer_epoch", &self.producer_epoch())
            .field("base_sequence", &self.base_sequence())
            .finish_non_exhaustive()
    }
}
