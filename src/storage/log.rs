//! One partition's log as its core holds it. The [`Store`](super::Store) changes it.

use std::cell::{Cell, Ref, RefCell};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use slab::Slab;

use super::epochs::Epochs;
use super::error::Unavailable;
use super::journal::Seq;
use super::layout::{Cursor, Point};
use super::outline::Outline;
use super::producers::Producers;
use super::readers::Readers;
use super::rest::Generation;
use super::state::LogState;
use super::tail::Tail;
use super::watermark::Watermark;
use crate::model::{Offset, PartitionId, Timestamp};
use crate::runtime::{Charge, File, Signal};

pub struct Log {
    pub(super) id: PartitionId,
    pub(super) dir: Arc<Path>,
    pub(super) inner: RefCell<Inner>,
    /// Held by whoever writes or flushes the log's files, so a block has one write in flight.
    pub(super) files: Arc<tokio::sync::Mutex<()>>,
    /// Held by whoever deletes or rewrites segments, from the decision to the last file.
    pub(super) cleaning: tokio::sync::Mutex<()>,
    /// Shared by reads of the files, and held alone to take segments out or swap them.
    pub(super) layout: tokio::sync::RwLock<()>,
    /// What precedes this is as safe on this node as its topic asks for.
    committed: Cell<Point>,
    /// What precedes this is on stable storage.
    durable: Cell<Offset>,
    watermark: Watermark,
    /// How often it was cut back. An offset may name another record after each.
    cuts: Cell<u32>,
    /// The numbers of the cuts that were asked for and have not ended. They run in that order.
    pub(super) waiting_cuts: RefCell<Range<u32>>,
    /// While there are any, appends wait and compaction gives way.
    pub(super) holds: Cell<u32>,
    /// The tick of the first of them.
    pub(super) held_since: Cell<u64>,
    gone: Cell<Option<Unavailable>>,
    pub(super) progress: Signal,
    watchers: RefCell<Slab<Waker>>,
}

/// In the log's order: `flushed`, `written`, the end. The journal, from the pinned frame on, holds
/// every byte from `flushed` on, unless `direct` is set.
pub(super) struct Inner {
    pub state: LogState,
    pub tail: Tail,
    pub readers: Readers,
    pub generation: Generation,
    /// The frame in which the generation began.
    pub began: Seq,
    /// The store's journal has had entries of this log.
    pub journaled: bool,
    /// A batch of this generation has skipped offsets.
    pub gaps: bool,
    /// The generation takes appends.
    pub open: bool,
    /// The oldest frame that recovery needs for this log.
    pub pin: Option<Seq>,
    /// The size of the entry that the pin rests on.
    pub carried: Option<Charge>,
    /// The segments hold the whole blocks before this.
    pub written: Cursor,
    pub flushed: Cursor,
    /// Files were created whose names are not durable yet.
    pub new_names: bool,
    /// The segment that was written last.
    pub file: Option<(Offset, Arc<dyn File>)>,
    /// A task is on its way to write the segments behind the journal.
    pub write_queued: bool,
    /// Appends are going straight to the segments, and this many bytes wait for the next round.
    pub direct: Option<usize>,
    /// Appends wait, because the log is being sealed, or settled with bytes that the journal lacks.
    pub paused: bool,
    /// Direct bytes since the last state in the journal: recovery would read them.
    pub bytes_since_state: usize,
    /// Records since a flush was last asked for.
    pub unflushed_records: u64,
    /// The appends before this offset wait for a flush.
    pub flush_owed: Offset,
    pub last_append_tick: u64,
    /// No crash takes the start below this. A state that was loaded may not be durable yet.
    pub durable_start: Offset,
    /// No crash takes the first dirty offset below this.
    pub durable_clean: Offset,
    pub cleaner_rests_until: Timestamp,
    /// The segment in which the cleaner has met damage.
    pub suspect: Option<Offset>,
}

/// Stands for an append that may not be acknowledged yet.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub(super) end: Offset,
    pub(super) flush: bool,
    pub(super) cuts: u32,
}

impl Ticket {
    /// The offset after the append.
    pub fn end(self) -> Offset {
        self.end
    }
}

/// Wakes a task whenever the log commits, raises its high watermark or goes away, until dropped.
pub struct Watch {
    log: Rc<Log>,
    key: usize,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.log.watchers.borrow_mut().remove(self.key);
    }
}

impl Log {
    pub(super) fn settled(
        id: PartitionId,
        dir: Arc<Path>,
        generation: Generation,
        state: LogState,
    ) -> Self {
        let (end, durable_clean) = (state.end(), state.first_dirty);
        let stored = state.high_watermark.clamp(state.start, end.offset);
        Self {
            id,
            dir,
            inner: RefCell::new(Inner {
                state,
                tail: Tail::default(),
                readers: Readers::default(),
                generation,
                began: 0,
                journaled: false,
                gaps: false,
                open: false,
                pin: None,
                carried: None,
                written: end.cursor.block_start(),
                flushed: end.cursor.block_start(),
                new_names: false,
                file: None,
                write_queued: false,
                direct: None,
                paused: false,
                bytes_since_state: 0,
                unflushed_records: 0,
                flush_owed: end.offset,
                last_append_tick: 0,
                durable_start: Offset(0),
                durable_clean,
                cleaner_rests_until: Timestamp::NONE,
                suspect: None,
            }),
            files: Arc::default(),
            cleaning: tokio::sync::Mutex::default(),
            layout: tokio::sync::RwLock::default(),
            committed: Cell::new(end),
            durable: Cell::new(end.offset),
            watermark: Watermark::new(stored, end.offset),
            cuts: Cell::new(0),
            waiting_cuts: RefCell::default(),
            holds: Cell::new(0),
            held_since: Cell::new(0),
            gone: Cell::new(None),
            progress: Signal::default(),
            watchers: RefCell::default(),
        }
    }

    pub fn start_offset(&self) -> Offset {
        self.inner.borrow().state.start
    }

    /// No crash takes the start below this. It is 0 until the start is first moved or confirmed by
    /// [`Store::delete_before`](super::Store::delete_before).
    pub fn durable_start(&self) -> Offset {
        self.inner.borrow().durable_start
    }

    /// Compaction has durably passed all before this offset.
    pub fn cleaned_offset(&self) -> Offset {
        self.inner.borrow().durable_clean
    }

    /// The base offset of the segment that holds `offset`, or else of the first.
    pub fn segment_at(&self, offset: Offset) -> Offset {
        let state = &self.inner.borrow().state;
        state.segments[state.segment_of(offset.max(state.segments[0].base))].base
    }

    /// An offset of the segment in which compaction has met damage since the last call.
    pub fn take_suspect(&self) -> Option<Offset> {
        self.inner.borrow_mut().suspect.take()
    }

    pub fn outline(&self) -> Outline {
        let committed = self.committed().cursor.segment;
        Outline::new(&self.inner.borrow().state, committed, self.high_watermark())
    }

    /// Forgets the producers that have not written since. That need not be durable: they count as
    /// unknown either way.
    pub fn expire_producers(&self, silent_since: Timestamp) {
        self.inner.borrow_mut().state.expire_producers(silent_since);
    }

    /// The offset that the next record gets.
    pub fn end_offset(&self) -> Offset {
        self.inner.borrow().state.next_offset
    }

    /// The offset after the last record that is committed on this node.
    pub fn committed_offset(&self) -> Offset {
        self.committed.get().offset
    }

    /// The offset before which every append's ticket is committed.
    pub fn acknowledged_offset(&self) -> Offset {
        match self.durable.get() {
            durable if durable < self.inner.borrow().flush_owed => durable,
            _ => self.committed_offset(),
        }
    }

    /// The offset after the last record that consumers may see. Only a cut lowers it.
    pub fn high_watermark(&self) -> Offset {
        self.watermark.offset()
    }

    /// Lets the high watermark follow the commits up to `bound`: [`Offset::MAX`] for a sole replica.
    /// A log opens with the bound at its stored high watermark.
    pub fn bound_high_watermark(&self, bound: Offset) {
        if self.watermark.bound(bound, self.committed_offset()) {
            self.wake();
        }
    }

    /// Grows by about the bytes that the high watermark passes, and by a great many at a roll.
    pub fn visible_bytes(&self) -> u64 {
        self.watermark.visible_bytes()
    }

    /// Wakes all who poll or watch.
    pub fn wake(&self) {
        self.wake_watchers();
        self.progress.notify();
    }

    /// The bytes of all its batches, whether or not they are in segment files yet.
    pub fn size(&self) -> u64 {
        let segments = &self.inner.borrow().state.segments;
        segments.iter().map(|segment| segment.size).sum()
    }

    pub fn epochs(&self) -> Ref<'_, Epochs> {
        Ref::map(self.inner.borrow(), |inner| &inner.state.epochs)
    }

    pub fn producers(&self) -> Ref<'_, Producers> {
        Ref::map(self.inner.borrow(), |inner| &inner.state.producers)
    }

    /// The ticket of an earlier append that holds `offset`.
    pub fn ticket_for(&self, offset: Offset) -> Ticket {
        Ticket {
            end: offset.next(),
            flush: offset < self.inner.borrow().flush_owed,
            cuts: self.cuts(),
        }
    }

    /// Ready with `Ok` once the append may be acknowledged. A ticket does not outlast a cut.
    pub fn poll_commit(&self, ticket: Ticket, context: &Context) -> Poll<Result<(), Unavailable>> {
        self.check_uncut(ticket.cuts)?;
        let reached = if ticket.flush {
            self.durable.get()
        } else {
            self.committed_offset()
        };
        if reached >= ticket.end {
            return Poll::Ready(Ok(()));
        }
        self.check()?;
        self.progress.register(context.waker());
        Poll::Pending
    }

    /// Like [`Self::poll_commit`], and the high watermark has passed the append.
    pub fn poll_replicated(
        &self,
        ticket: Ticket,
        context: &Context,
    ) -> Poll<Result<(), Unavailable>> {
        std::task::ready!(self.poll_commit(ticket, context))?;
        if self.high_watermark() >= ticket.end {
            return Poll::Ready(Ok(()));
        }
        self.check()?;
        self.progress.register(context.waker());
        Poll::Pending
    }

    pub async fn commit(&self, ticket: Ticket) -> Result<(), Unavailable> {
        std::future::poll_fn(|context| self.poll_commit(ticket, context)).await
    }

    pub fn watch(self: &Rc<Self>, waker: Waker) -> Watch {
        let key = self.watchers.borrow_mut().insert(waker);
        Watch {
            log: self.clone(),
            key,
        }
    }

    pub fn check(&self) -> Result<(), Unavailable> {
        self.gone.get().map_or(Ok(()), Err)
    }

    /// Rises whenever the log is cut back or restarted.
    pub fn cuts(&self) -> u32 {
        self.cuts.get()
    }

    /// Fails if the log was cut after [`Self::cuts`] said `cuts`.
    pub fn check_uncut(&self, cuts: u32) -> Result<(), Unavailable> {
        if cuts == self.cuts() {
            Ok(())
        } else {
            Err(Unavailable::Truncated)
        }
    }

    /// Whether a cut is under way, which may yet move the end.
    pub fn is_being_cut(&self) -> bool {
        !self.waiting_cuts.borrow().is_empty()
    }

    pub(super) fn is_held(&self) -> bool {
        self.holds.get() > 0
    }

    /// Follows a settled log's state, which has just been cut.
    pub(super) fn follow_cut(&self, inner: &mut Inner) {
        let (start, end) = (inner.state.start, inner.state.end());
        (inner.tail, inner.readers, inner.file) = Default::default();
        (inner.written, inner.flushed) = (end.cursor, end.cursor);
        (inner.flush_owed, inner.unflushed_records) = (end.offset, 0);
        inner.durable_start = inner.durable_start.min(start);
        inner.durable_clean = inner.durable_clean.min(end.offset);
        inner.generation.0 += 1;
        self.committed.set(end);
        self.durable.set(end.offset);
        self.watermark.cut(start, end.offset);
        self.note_high_watermark(inner);
        self.cuts.set(self.cuts() + 1);
        self.wake();
    }

    pub(super) fn committed(&self) -> Point {
        self.committed.get()
    }

    /// Brings the state up to date before it is stored.
    pub(super) fn note_high_watermark(&self, inner: &mut Inner) {
        inner.state.high_watermark = self.high_watermark();
        inner.state.transactions.confirm(self.high_watermark());
    }

    /// Moves the start up to `offset`, which is committed and so counts as replicated.
    pub(super) fn advance_start(&self, offset: Offset) {
        self.inner.borrow_mut().state.advance_start(offset);
        if self.watermark.raise(offset, self.committed_offset()) {
            self.wake();
        }
    }

    pub(super) fn advance(&self, to: Point, durable: bool) {
        if self.check().is_err() {
            return;
        }
        if durable {
            self.durable.set(self.durable.get().max(to.offset));
        }
        let from = self.committed.get();
        if to.offset > from.offset {
            let bytes = to.cursor.since(from.cursor).unwrap_or(u32::MAX as usize);
            self.watermark.commit(to.offset, bytes as u64);
            self.committed.set(to);
            self.wake_watchers();
        }
        self.progress.notify();
    }

    /// Follows a roll that no append caused.
    pub(super) fn commit_empty_segment(&self, end: Point) {
        assert_eq!(self.committed.replace(end).offset, end.offset);
    }

    /// From now on nothing is appended, acknowledged or read.
    pub(super) fn abandon(&self, reason: Unavailable) {
        self.gone.set(Some(reason));
        self.wake();
    }

    fn wake_watchers(&self) {
        self.watchers
            .borrow()
            .iter()
            .for_each(|(_, waker)| waker.wake_by_ref());
    }
}

impl Inner {
    /// Whoever closes a removed file last pays for freeing it, and that must not be the core.
    pub fn close_finished_file(&mut self) {
        let unfinished = self.state.unfinished()[0].base;
        self.file.take_if(|(base, _)| *base < unfinished);
    }

    /// The bytes that the segments lack; a great many after a roll.
    pub fn unwritten(&self) -> usize {
        self.state
            .end()
            .cursor
            .since(self.written)
            .unwrap_or(usize::MAX)
    }
}
