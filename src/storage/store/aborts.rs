//! Finding the aborted transactions in a range of offsets, and deleting the files of old ones.

use std::ops::Range;
use std::rc::{Rc, Weak};

use super::{Found, Store};
use crate::model::Offset;
use crate::runtime::Piece;
use crate::storage::aborts::Abort;
use crate::storage::error::Unavailable;
use crate::storage::log::Log;
use crate::storage::select::Want;

/// A reader that is behind goes to a helper thread once for this many aborts.
const EXCERPT_ABORTS: u64 = if cfg!(test) { 4 } else { 1024 };

/// With this many excerpts in a store's memory, the one that was read first goes.
const MAX_EXCERPTS: usize = 128;

/// Some of a log's stored aborts: the first ones whose marker is at `from` or later.
pub(super) struct Excerpt {
    log: Weak<Log>,
    from: Offset,
    /// Never empty.
    aborts: Rc<[Abort]>,
}

struct Search {
    /// The aborts whose marker is before its start have been seen.
    offsets: Range<Offset>,
    most: usize,
    found: Vec<Abort>,
}

impl Search {
    /// Returns whether no later abort can count.
    fn pass(&mut self, aborts: &[Abort]) -> bool {
        let seen = aborts.partition_point(|abort| abort.marker < self.offsets.start);
        for abort in &aborts[seen..] {
            self.offsets.start = abort.marker.next();
            if abort.first < self.offsets.end {
                self.found.push(*abort);
            }
            if self.found.len() == self.most {
                self.offsets.end = self.offsets.end.min(self.offsets.start);
            }
            if abort.stable >= self.offsets.end {
                return true;
            }
        }
        false
    }
}

impl Store {
    /// Like [`Self::read`], for offsets that are stable, with the aborts that have records there.
    pub async fn read_committed(
        &self,
        log: &Rc<Log>,
        want: Want,
        pieces: &mut Vec<Piece>,
    ) -> Result<(Found, Vec<Abort>), Unavailable> {
        let before = pieces.len();
        loop {
            // Such records may still be in their segment, but their aborts are no longer told.
            if want.offset < log.start_offset() {
                return Err(Unavailable::Deleted);
            }
            let known_from = log.aborts_from();
            let found = self.read(log, want, pieces).await?;
            if found.bytes == 0 {
                return Ok((found, Vec::new()));
            }
            let aborts = self.aborts(log, want.offset..found.next, usize::MAX).await;
            // Otherwise compaction or retention has let go of aborts whose records were read.
            let is_whole = log.aborts_from() <= known_from.max(want.offset);
            match aborts {
                Ok((aborts, _)) if is_whole => return Ok((found, aborts)),
                _ => pieces.truncate(before),
            }
            aborts?;
        }
    }

    /// The aborts that begin before the end of `offsets` and have their marker at its start or
    /// later. To return little more than `most`, it may choose an earlier end, which it tells.
    pub(super) async fn aborts(
        &self,
        log: &Rc<Log>,
        offsets: Range<Offset>,
        most: usize,
    ) -> Result<(Vec<Abort>, Offset), Unavailable> {
        let found = Vec::new();
        let mut search = Search {
            offsets,
            most,
            found,
        };
        loop {
            let from = search.offsets.start.max(log.aborts_from());
            search.offsets.start = from;
            if from >= log.transactions().aborts.stored.before {
                search.pass(log.transactions().aborts.pending());
                break;
            }
            let aborts = match self.excerpt(log, from) {
                Some(aborts) => aborts,
                None => Box::pin(self.read_excerpt(log, from)).await?,
            };
            if search.pass(&aborts) {
                break;
            }
            self.env.disk.yield_if_due().await;
        }
        Ok((search.found, search.offsets.end))
    }

    fn excerpt(&self, log: &Rc<Log>, from: Offset) -> Option<Rc<[Abort]>> {
        let excerpts = self.excerpts.borrow();
        let found = excerpts.iter().rev().find(|excerpt| {
            excerpt.log.as_ptr() == Rc::as_ptr(log)
                && (excerpt.from..=excerpt.aborts[excerpt.aborts.len() - 1].marker).contains(&from)
        });
        found.map(|excerpt| excerpt.aborts.clone())
    }

    /// Empty only if the log has been cut meanwhile.
    async fn read_excerpt(&self, log: &Rc<Log>, from: Offset) -> Result<Rc<[Abort]>, Unavailable> {
        let _layout = log.layout.read().await;
        log.check()?;
        let (stored, dir) = (log.transactions().aborts.stored, log.dir.clone());
        let read = self.offload(move |fs, _| stored.read_from(fs, &dir, from, EXCERPT_ABORTS));
        let aborts: Rc<[Abort]> = Self::readable(log, read.await)?.into();
        if aborts.is_empty() {
            return (from >= stored.before)
                .then_some(aborts)
                .ok_or(Unavailable::Unreadable);
        }
        let mut excerpts = self.excerpts.borrow_mut();
        if excerpts.len() == MAX_EXCERPTS {
            excerpts.pop_front();
        }
        let log = Rc::downgrade(log);
        excerpts.push_back(Excerpt {
            log,
            from,
            aborts: aborts.clone(),
        });
        Ok(aborts)
    }

    pub(super) fn forget_excerpts(&self, log: &Log) {
        (self.excerpts.borrow_mut()).retain(|excerpt| !std::ptr::eq(excerpt.log.as_ptr(), log));
    }

    /// Deletes the files whose aborts have no records left. The caller holds the cleaning lock.
    pub(super) async fn trim_aborts(&self, log: &Rc<Log>) -> Result<(), Unavailable> {
        let (stored, from) = (log.transactions().aborts.stored, log.aborts_from());
        if !stored.has_full_file() {
            return Ok(());
        }
        let dir = log.dir.clone();
        let first = self.offload(move |fs, _| stored.first_needed(fs, &dir, from));
        let first = Self::readable(log, first.await)?;
        if first <= stored.first {
            return Ok(());
        }
        let layout = log.layout.write().await;
        log.check()?;
        log.inner
            .borrow_mut()
            .state
            .transactions
            .aborts
            .stored
            .first = first;
        drop(layout);
        self.record_state(log).await?;
        let (stored, dir) = (log.transactions().aborts.stored, log.dir.clone());
        let removed = self.offload(move |fs, _| stored.remove_older_files(fs, &dir));
        Ok(self.survive(removed.await)?)
    }
}
