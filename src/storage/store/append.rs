//! Admitting and appending batches.

use std::rc::Rc;
use std::time::Duration;

use super::{Failed, Store};
use crate::batch::Header;
use crate::model::Timestamp;
use crate::runtime::BLOCK;
use crate::storage::error::Unavailable;
use crate::storage::format::{Format, read_partial_block};
use crate::storage::journal::{Entry, Journal, Seq};
use crate::storage::layout::{Cursor, LOG, segment_path};
use crate::storage::log::{Inner, Log, Ticket};
use crate::storage::rest::LOG_OVERHEAD_BYTES;
use crate::storage::segment::RollPolicy;
use crate::storage::tail::Tail;

/// The most that [`Limits::staged_bytes`](super::Limits::staged_bytes) is.
pub(super) const MAX_STAGED_BYTES: u64 = 2 << 20;

/// A log that is held for longer refuses appends: their connections carry other partitions too.
const MAX_HELD_TICKS: u64 = 1;

#[derive(Clone, Copy, Debug)]
pub struct AppendPolicy {
    pub roll: RollPolicy,
    pub index_interval: u64,
    pub durability: Durability,
    pub producer_expiry_ms: i64,
    /// It is still taken on a disk that is too full for producers: consumers need it to go on.
    pub is_essential: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// An append is acknowledged once it is on stable storage.
    Flush,
    /// An append is acknowledged once it would survive the process. It is flushed within
    /// `flush_after`, and every `flush_records` an acknowledgement waits for that.
    WriteBehind {
        flush_after: Duration,
        flush_records: u64,
    },
}

impl Store {
    /// Waits until `log` can take a batch of `bytes`. Call [`Self::append`] without waiting again.
    pub async fn admit(
        &self,
        log: &Rc<Log>,
        bytes: usize,
        policy: &AppendPolicy,
    ) -> Result<(), Unavailable> {
        loop {
            self.check()?;
            log.check()?;
            if log.is_held() && self.ticks.get() > log.held_since.get() + MAX_HELD_TICKS {
                return Err(Unavailable::Held);
            }
            let on_disk = bytes as u64 + LOG_OVERHEAD_BYTES;
            if !self.allowance.covers(on_disk, policy) {
                Box::pin(self.ask_for_space(on_disk, policy)).await?;
            } else if !log.is_held() && self.has_room(&log.inner.borrow(), bytes, policy)? {
                if log.inner.borrow().tail.first().is_some() {
                    return Ok(());
                }
                Box::pin(self.load_tail(log)).await?;
            } else {
                self.work.notify();
                let mut waited = false;
                self.progress
                    .until(|| std::mem::replace(&mut waited, true))
                    .await;
            }
        }
    }

    fn has_room(
        &self,
        inner: &Inner,
        bytes: usize,
        policy: &AppendPolicy,
    ) -> Result<bool, Unavailable> {
        let mut cost = Journal::cost(bytes.min(self.direct_bytes(policy)));
        if !inner.open {
            cost += Journal::cost(inner.state.encoded_bound() + BLOCK);
        }
        // A checkpoint brings the journal below half, so this much room always comes.
        if cost > self.capacity * 3 / 8 {
            return Err(Unavailable::StateTooLarge);
        }
        let journal = self.journal.borrow();
        Ok(!inner.paused
            && journal.used() + cost <= self.capacity * 7 / 8
            && journal.staged_bytes() < self.limits.staged_bytes
            && self.memory.dirty.get() < self.limits.dirty_bytes)
    }

    /// From this size on a batch skips the journal. That always takes a flush, so with
    /// write-behind only batches do that are too large for the journal.
    fn direct_bytes(&self, policy: &AppendPolicy) -> usize {
        let largest = (self.capacity / 16).min(MAX_STAGED_BYTES) as usize;
        match policy.durability {
            Durability::Flush => self.limits.direct_bytes.min(largest),
            Durability::WriteBehind { .. } => largest,
        }
    }

    /// Reads a settled log's last, partial block, which the next append extends.
    async fn load_tail(&self, log: &Rc<Log>) -> Result<(), Unavailable> {
        let (end, cuts) = (log.inner.borrow().state.end(), log.cuts());
        let mut block = Vec::new();
        if end.cursor != end.cursor.block_start() {
            let path = segment_path(&log.dir, end.cursor.segment, LOG);
            let read =
                self.offload(move |fs, _| read_partial_block(fs, &path, end.cursor.position));
            let read = read.await;
            if log.inner.borrow().state.end() != end || log.cuts() != cuts {
                // The segment may have been sealed and deleted meanwhile.
                return Ok(());
            }
            block = Self::readable(log, read)?;
        }
        log.check()?;
        // An admission need not end in an append, and upkeep frees only the tails of pinned logs.
        if let Some(last) = self.loaded.replace(Rc::downgrade(log)).upgrade()
            && last.inner.borrow().pin.is_none()
        {
            last.inner.borrow_mut().tail = Tail::default();
        }
        let inner = &mut *log.inner.borrow_mut();
        if inner.tail.first().is_none() && inner.state.end() == end {
            inner.tail = Tail::starting_at(end, &block, &self.memory);
        }
        Ok(())
    }

    /// Appends an admitted batch, whose base offset is the log's end or, where a leader has
    /// compacted it, lies past that. A batch that begins before an empty log needs
    /// [`Self::restart_at`] first.
    pub fn append(
        self: &Rc<Self>,
        log: &Rc<Log>,
        (header, body): (&Header, &[u8]),
        policy: &AppendPolicy,
        now: Timestamp,
    ) -> Ticket {
        let inner = &mut *log.inner.borrow_mut();
        let (size, parts) = (header.size(), [&header.as_bytes()[..], body]);
        inner.state.index_interval = policy.index_interval;
        inner.last_append_tick = self.ticks.get();
        self.allowance.spend(size as u64);
        self.appended.update(|bytes| bytes + size as u64);
        if !inner.open {
            inner
                .state
                .expire_producers(Timestamp(now.0.saturating_sub(policy.producer_expiry_ms)));
            self.open_generation(log, inner);
        }
        if inner.state.active().must_roll(header, &policy.roll, now) {
            inner.state.roll(now);
        }
        let (at, unwritten) = (inner.state.end(), inner.unwritten());
        inner.tail.append(at, parts, unwritten, &self.memory);
        inner.gaps |= header.base_offset() != at.offset;
        inner.state.apply(header, body, now);
        if header.is_control() {
            inner.state.transactions.confirm(log.high_watermark());
        }

        let ticket = Ticket {
            end: inner.state.next_offset,
            flush: self.needs_flush(inner, header, policy),
            cuts: log.cuts(),
        };
        if ticket.flush {
            inner.flush_owed = ticket.end;
        }
        if let Some(backlog) = &mut inner.direct {
            *backlog += size;
        } else if size >= self.direct_bytes(policy) {
            inner.direct = Some(size);
            self.spawn(|store| store.write_direct(log.clone()));
        } else {
            let entry = Self::entry(log, inner, at.cursor);
            let seq = self.journal.borrow_mut().append(&entry, size, parts);
            let early = policy.durability != Durability::Flush;
            self.commit_with(seq, log, inner.state.end(), early, ticket.flush);
            self.queue_write(log, inner);
        }
        if self.upkeep_is_due() {
            self.work.notify();
        }
        ticket
    }

    fn needs_flush(
        self: &Rc<Self>,
        inner: &mut Inner,
        header: &Header,
        policy: &AppendPolicy,
    ) -> bool {
        let Durability::WriteBehind {
            flush_after,
            flush_records,
        } = policy.durability
        else {
            return true;
        };
        inner.unflushed_records += header.record_count() as u64;
        // A marker that was lost would never be sent again.
        if inner.unflushed_records >= flush_records || flush_after.is_zero() || header.is_control()
        {
            inner.unflushed_records = 0;
            return true;
        }
        // Each tick flushes too, and a running timer of no longer a period ends sooner.
        if flush_after < self.flush_timer.get().unwrap_or(super::upkeep::TICK) {
            self.flush_timer.set(Some(flush_after));
            self.spawn(|store| async move {
                store.env.disk.sleep(flush_after).await;
                store.flush_timer.set(None);
                store.flush_everything();
                Ok::<_, Failed>(())
            });
        }
        false
    }

    /// Starts a spell in the journal with all that replay needs: the state, and the last block.
    fn open_generation(&self, log: &Rc<Log>, inner: &mut Inner) {
        inner.generation.0 += 1;
        (inner.journaled, inner.gaps) = (true, false);
        self.allowance.spend(LOG_OVERHEAD_BYTES);
        let from = inner.state.end().cursor.block_start();
        let seq = self.carry(log, inner, from).expect("admitted");
        (inner.began, inner.open) = (seq, true);
        // While the last generation is being settled, its pin stands.
        if inner.pin.is_none() {
            self.pin(log, inner, Some(seq));
        }
    }

    /// Puts the log's state, and its bytes from the block at `from` on, in the journal if they fit.
    pub(super) fn carry(&self, log: &Log, inner: &mut Inner, from: Cursor) -> Option<Seq> {
        log.note_high_watermark(inner);
        let state = inner.state.encode();
        let entry = Entry {
            state: &state,
            ..Self::entry(log, inner, from)
        };
        self.stage(&entry, inner, inner.state.end().cursor)
    }

    /// Stages `entry` with the tail's bytes up to `end`, if that fits.
    pub(super) fn stage(&self, entry: &Entry, inner: &mut Inner, end: Cursor) -> Option<Seq> {
        let bytes = end.since(entry.at).expect("an entry is about one segment");
        let mut journal = self.journal.borrow_mut();
        if !journal.fits(entry.state.len() + bytes) {
            return None;
        }
        if !entry.state.is_empty() {
            inner.carried = Some(self.carried.charge(entry.state.len() + bytes));
            inner.bytes_since_state = 0;
        }
        self.staged.notify();
        self.work.notify();
        Some(journal.append(entry, bytes, inner.tail.bytes(entry.at, end.position)))
    }

    pub(super) fn entry(log: &Log, inner: &Inner, at: Cursor) -> Entry<'static> {
        Entry {
            partition: log.id,
            generation: inner.generation,
            at,
            flushed: false,
            gaps: inner.gaps,
            state: &[],
        }
    }
}
