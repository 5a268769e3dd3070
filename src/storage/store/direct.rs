//! The direct path: large appends go straight to their segment, and so are written once.
//!
//! A round writes and flushes whole blocks, and only then puts the last, partial block in the
//! journal, with the word that all before it is durable. That entry's commit acknowledges the
//! round, so recovery never has to guess whether a segment's end was acknowledged.

use std::rc::Rc;

use super::checkpoint::Goal;
use super::{Failed, Store};
use crate::storage::format::Format;
use crate::storage::journal::Entry;
use crate::storage::layout::Cursor;
use crate::storage::log::{Inner, Log};

/// A round carries the log's state once the bytes since the last are this many times its size.
const BYTES_PER_STATE_BYTE: usize = 64;

impl Store {
    /// Runs rounds until the appends that came meanwhile are few enough for the journal.
    pub(super) async fn write_direct(self: Rc<Self>, log: Rc<Log>) -> Result<(), Failed> {
        loop {
            let files = log.files.clone().lock_owned().await;
            if log.check().is_err() {
                return Ok(());
            }
            let (end, state) = {
                let inner = &mut *log.inner.borrow_mut();
                log.note_high_watermark(inner);
                let backlog = inner.direct.replace(0).expect("this task ends it");
                inner.bytes_since_state = inner.bytes_since_state.saturating_add(backlog);
                let due =
                    inner.bytes_since_state / BYTES_PER_STATE_BYTE >= inner.state.encoded_bound();
                (
                    inner.state.end(),
                    if due {
                        inner.state.encode()
                    } else {
                        Vec::new()
                    },
                )
            };
            let write = self.write_out(&log, end.cursor.block_start(), true);
            self.watched(write).await?;
            self.watched(self.flush_log(&log)).await?;

            let staged = {
                let inner = &mut *log.inner.borrow_mut();
                let entry = Entry {
                    flushed: true,
                    state: &state,
                    ..Self::entry(&log, inner, end.cursor.block_start())
                };
                self.stage(&entry, inner, end.cursor)
            };
            let Some(seq) = staged else {
                // The journal is full, and may be waiting for this very log to let go of it.
                let step = self.begin_step(log, files, Goal::Settle);
                return self.finish_steps(vec![step]).await;
            };
            self.commit_with(seq, &log, end, false, true);
            let inner = &mut *log.inner.borrow_mut();
            if !state.is_empty() {
                self.pin(&log, inner, Some(seq));
            }
            if self.return_to_journal(&log, inner, end.cursor) {
                return Ok(());
            }
        }
    }

    /// Puts the bytes after `from` in the journal, unless they are worth another round.
    fn return_to_journal(&self, log: &Rc<Log>, inner: &mut Inner, from: Cursor) -> bool {
        let end = inner.state.end();
        match end.cursor.since(from) {
            Some(0) => {}
            Some(bytes) if bytes < self.limits.direct_bytes => {
                let entry = Self::entry(log, inner, from);
                let Some(seq) = self.stage(&entry, inner, end.cursor) else {
                    return false;
                };
                self.commit_with(seq, log, end, false, true);
            }
            _ => return false,
        }
        inner.direct = None;
        log.progress.notify();
        true
    }
}
