//! Group commit: the tasks that write the journal, and tell logs what has become safe.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Failed, Store};
use crate::model::Guard;
use crate::runtime::Slice;
use crate::storage::error::Context;
use crate::storage::journal::{RING_START, Seq};
use crate::storage::layout::Point;
use crate::storage::log::Log;

/// For each commit that may be under way, the least that it carries. A commit costs CPU time whatever
/// its size, so small appends gather behind two, while large ones go on keeping the device busy.
const COMMIT_SLOTS: [u64; 6] = [0, 0, 32 << 10, 32 << 10, 32 << 10, 32 << 10];

/// A new journal is filled with zeroes in steps of this size.
const PREPARE_BYTES: u64 = 1 << 20;

/// A commit that takes longer shows a disk that hangs.
const STALLED_AFTER: Duration = Duration::from_secs(10);

/// Logs' ends that wait for their frames, oldest first.
#[derive(Default)]
pub(super) struct Awaiting {
    write: VecDeque<Mark>,
    flush: VecDeque<Mark>,
}

struct Mark {
    seq: Seq,
    log: Rc<Log>,
    end: Point,
}

impl Store {
    pub(super) fn start_commits(self: &Rc<Self>) {
        for least in COMMIT_SLOTS {
            self.spawn(|store| store.write_frames(least));
        }
        self.spawn(Self::flush_frames);
        self.spawn(Self::prepare_ring);
    }

    pub fn is_stalled(&self, now: Instant) -> bool {
        let under_way = self.under_way.borrow();
        (under_way.iter()).any(|(_, &began)| now > began + STALLED_AFTER)
    }

    /// Runs a write or flush that a commit waits for.
    pub(super) async fn watched<T>(&self, call: impl Future<Output = T>) -> T {
        let key = self.under_way.borrow_mut().insert(self.env.disk.now());
        let outcome = call.await;
        self.under_way.borrow_mut().remove(key);
        outcome
    }

    /// Commits `log` up to `end` when the frame `seq` is durable or, if `early`, written.
    pub(super) fn commit_with(
        &self,
        seq: Seq,
        log: &Rc<Log>,
        end: Point,
        early: bool,
        flush: bool,
    ) {
        let Awaiting {
            write,
            flush: flushes,
        } = &mut *self.awaiting.borrow_mut();
        for marks in [Some(flushes), early.then_some(write)]
            .into_iter()
            .flatten()
        {
            match marks.back_mut() {
                Some(last) if last.seq == seq && Rc::ptr_eq(&last.log, log) => last.end = end,
                _ => marks.push_back(Mark {
                    seq,
                    log: log.clone(),
                    end,
                }),
            }
        }
        if flush {
            self.journal.borrow_mut().want_flush(seq + 1);
        }
        self.staged.notify();
    }

    /// Asks for all that is staged to become durable.
    pub(super) fn flush_everything(&self) -> Seq {
        let end = self.journal.borrow().end();
        self.flush_before(end);
        end
    }

    fn flush_before(&self, end: Seq) {
        self.journal.borrow_mut().want_flush(end);
        self.progress.notify();
    }

    /// Waits until the frames before `end` are durable.
    pub(super) async fn durable_before(&self, end: Seq) -> Result<(), Failed> {
        let durable = || self.journal.borrow().durable() >= end;
        if !durable() {
            self.flush_before(end);
        }
        self.wait(&self.progress, durable).await
    }

    async fn write_frames(self: Rc<Self>, least: u64) -> Result<(), Failed> {
        let file = self.journal_file.borrow().clone();
        let can_commit = || {
            let journal = self.journal.borrow();
            journal.staged_bytes() >= least && journal.can_commit(self.prepared.get())
        };
        loop {
            self.wait(&self.staged, can_commit).await?;
            // The write leaves with this turn's system call, so the turn's other appends can join.
            self.env.disk.end_of_turn().await;
            self.alive()?;
            if !can_commit() {
                continue;
            }
            let commit = self.journal.borrow_mut().begin_commit();
            for (position, bytes) in commit.parts {
                self.env.metrics.journal_bytes.add(bytes.len() as u64);
                let (disk, position) = (&self.env.disk, RING_START + position);
                let write = disk.write(file.file.clone(), position, vec![bytes], commit.flush);
                let written = self.watched(write).await.to("write", &file.path);
                if Guard::FinalFailure.holds() {
                    self.survive(written)?;
                }
            }
            self.env.metrics.journal_commits.add(1);
            self.last_commit.set(Some(self.env.disk.now()));
            self.journal
                .borrow_mut()
                .finish_commit(commit.seq, commit.flush);
            self.announce();
        }
    }

    /// Flushes frames that were written without, once someone waits for them or for later ones.
    async fn flush_frames(self: Rc<Self>) -> Result<(), Failed> {
        let file = self.journal_file.borrow().clone();
        let due = || self.journal.borrow().flush_due();
        loop {
            self.wait(&self.progress, || due().is_some()).await?;
            let covered = due().expect("waited for");
            let flush = self.env.disk.flush(file.file.clone());
            self.survive(self.watched(flush).await.to("flush", &file.path))?;
            self.journal.borrow_mut().finish_flush(covered);
            self.announce();
        }
    }

    fn announce(&self) {
        let journal = self.journal.borrow();
        let Awaiting { write, flush } = &mut *self.awaiting.borrow_mut();
        for (marks, end, durable) in [
            (write, journal.written(), false),
            (flush, journal.durable(), true),
        ] {
            while marks.front().is_some_and(|mark| mark.seq < end) {
                let mark = marks.pop_front().expect("just seen");
                mark.log.advance(mark.end, durable);
            }
        }
        self.progress.notify();
    }

    /// Writes zeroes ahead of the first lap. The first write to a reserved block changes the file's
    /// metadata, and a commit there would have to wait for the file system's own journal.
    async fn prepare_ring(self: Rc<Self>) -> Result<(), Failed> {
        let file = self.journal_file.borrow().clone();
        while self.prepared.get() < self.capacity {
            // Far ahead of a busy journal, and nothing for one that is not used.
            let start = self.prepared.get();
            self.wait(&self.staged, || {
                start < 16 * self.journal.borrow().end_position()
            })
            .await?;
            let size = PREPARE_BYTES.min(self.capacity - start);
            let zeroes = self.env.pool.take(size as usize);
            zeroes.append_zeroes(size as usize);
            let zeroes = vec![Slice::from(zeroes)];
            let write = self
                .env
                .disk
                .write(file.file.clone(), RING_START + start, zeroes, true);
            self.survive(write.await.to("write", &file.path))?;
            self.prepared.set(start + size);
            self.staged.notify();
        }
        Ok(())
    }
}
