//! One partition's part of a Fetch reply, and the reading of it. No I/O.
//!
//! A batch is checked and decompressed only when a poll reaches it. So prefetched records stay
//! compressed, and the checksum brings into the cache what the application reads next.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use bytes::{Bytes, BytesMut};

use super::{Records, settings::Settings};
use crate::{
    batch::{self, Codec, Cursor, Damage, HEADER_BYTES, Header},
    client::{Aborted, TopicPartition},
    model::{LeaderEpoch, Offset},
};

/// Decompressed batches share buffers of this size, so that small ones cost no allocation.
const ARENA_BYTES: usize = 256 << 10;

/// A buffer that one batch has made larger than this is not used again.
const MAX_KEPT_BYTES: usize = 8 << 20;

/// A poll starts with room for this many records, or for `max.poll.records` if that is less.
const RESERVED_RECORDS: usize = 1024;

/// The offset of the next record, and the leader epoch of the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub offset: Offset,
    pub epoch: LeaderEpoch,
}

impl Place {
    pub fn at(offset: Offset) -> Self {
        let epoch = LeaderEpoch::NONE;
        Self { offset, epoch }
    }

    /// Moves beyond `offset`, which is in the batch of `header`, and never back.
    fn pass(&mut self, offset: Offset, header: &Header) {
        if offset >= self.offset {
            self.offset = Offset(offset.0.saturating_add(1));
            self.epoch = header.leader_epoch();
        }
    }
}

/// The size of the replies that are kept because some of their records wait for a poll.
#[derive(Clone, Debug, Default)]
pub struct Prefetched(Arc<AtomicUsize>);

/// One reply's share of [`Prefetched`], until the last of its chunks is gone.
#[derive(Debug)]
pub struct Charge(Prefetched, usize);

impl Prefetched {
    pub fn bytes(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    pub fn charge(&self, bytes: usize) -> Arc<Charge> {
        self.0.fetch_add(bytes, Ordering::Relaxed);
        Arc::new(Charge(self.clone(), bytes))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

/// One poll's records while they are collected.
pub struct Harvest<'a> {
    pub records: Records,
    settings: &'a Settings,
    arena: &'a mut BytesMut,
    decompressed: usize,
}

impl<'a> Harvest<'a> {
    pub fn new(settings: &'a Settings, arena: &'a mut BytesMut) -> Self {
        Self {
            records: Records::default(),
            settings,
            arena,
            decompressed: 0,
        }
    }

    /// At `max.poll.records`, or once more than `fetch.max.bytes` have been decompressed.
    pub fn is_full(&self) -> bool {
        self.records.len() >= self.settings.max_poll_records
            || self.decompressed > self.settings.fetch_max_bytes as usize
    }

    fn decompress(&mut self, header: &Header, body: &[u8]) -> Result<Bytes, Damage> {
        if self.arena.capacity() < ARENA_BYTES / 4 {
            self.arena.reserve(ARENA_BYTES);
        }
        let outcome = batch::decompress_into(header, body, self.arena);
        let records = self.arena.split().freeze();
        if records.len() > MAX_KEPT_BYTES {
            *self.arena = BytesMut::new();
        }
        self.decompressed += records.len();
        outcome.map(|()| records)
    }
}

#[derive(Debug)]
pub struct Chunk {
    /// Whole batches, with headers that can be parsed.
    batches: Bytes,
    /// How many of those bytes have been opened.
    opened: usize,
    /// The batch that is being read, and its records if they were compressed.
    open: Option<(Cursor, Option<Bytes>)>,
    aborted: Aborted,
    _charge: Arc<Charge>,
}

impl Chunk {
    /// Takes the whole batches at the start of `records`, and moves `cursor` past them. Fails if
    /// that does not move it.
    pub fn new(
        mut records: Bytes,
        aborted: Aborted,
        charge: Arc<Charge>,
        cursor: &mut Place,
    ) -> Result<Self, Damage> {
        let (from, mut whole, mut damage) = (cursor.offset, 0, Damage::Truncated);
        for batch in batch::split(&records) {
            match batch {
                Ok((header, bytes)) => {
                    cursor.pass(header.last_offset(), &header);
                    whole += bytes.len();
                }
                Err(found) => damage = found,
            }
        }
        if cursor.offset == from {
            return Err(damage);
        }
        records.truncate(whole);
        Ok(Self {
            batches: records,
            opened: 0,
            open: None,
            aborted,
            _charge: charge,
        })
    }

    pub fn is_done(&self) -> bool {
        self.open.is_none() && self.opened == self.batches.len()
    }

    /// Adds the records from `position` on until `harvest` is full, and moves `position` past
    /// exactly those, and past batches that hold nothing for the application.
    pub fn read(
        &mut self,
        partition: &TopicPartition,
        position: &mut Place,
        harvest: &mut Harvest,
    ) -> Result<(), Damage> {
        let limit = harvest.settings.max_poll_records;
        if harvest.records.located.capacity() == 0 {
            harvest.records.located.reserve(limit.min(RESERVED_RECORDS));
        }
        while !self.is_done() && !harvest.is_full() {
            if self.open.is_none() {
                self.open_next(position, harvest)?;
            }
            let Some((cursor, decompressed)) = &mut self.open else {
                continue;
            };
            let buffer = decompressed.as_ref().unwrap_or(&self.batches);
            let records = &mut harvest.records;
            let before = records.len();
            let read = cursor.read(buffer, position.offset, limit, &mut records.located);
            read.inspect_err(|_| records.located.truncate(before))?;
            if let Some(last) = records.located[before..].last() {
                position.pass(last.offset, cursor.header());
                records.attribute(records.len() - before, partition, buffer, cursor.header());
            }
            if cursor.is_done() {
                position.pass(cursor.header().last_offset(), cursor.header());
                self.open = None;
            }
        }
        Ok(())
    }

    /// Opens the next batch, or passes it.
    fn open_next(&mut self, position: &mut Place, harvest: &mut Harvest) -> Result<(), Damage> {
        let rest = &self.batches[self.opened..];
        let header = match harvest.settings.check_crcs {
            true => batch::verify(rest)?,
            false => Header::parse(rest)?,
        };
        let body = self.opened + HEADER_BYTES..self.opened + header.size();
        self.opened = body.end;
        let is_shown = self.aborted.shows(&header, &rest[..header.size()]);
        if !is_shown || header.last_offset() < position.offset {
            position.pass(header.last_offset(), &header);
        } else if header.codec() == Codec::None {
            self.open = Some((Cursor::new(header, body), None));
        } else {
            let records = harvest.decompress(&header, &self.batches[body])?;
            self.open = Some((Cursor::new(header, 0..records.len()), Some(records)));
        }
        Ok(())
    }
}
