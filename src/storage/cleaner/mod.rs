//! One pass of compaction over finished segments. These calls block, on a helper thread.
//!
//! A pass first maps the keys of the dirty offsets, as far as its memory goes. It then copies runs
//! of segments, oldest first, to new files beside them, without the records that have a later one.
//! The store swaps those in.

mod input;
mod keys;
mod output;
mod verdicts;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use input::Input;
pub use keys::KeyMemory;
use keys::Keys;
use output::Output;
use verdicts::Verdicts;

use super::aborts::Abort;
use super::error::Result;
use super::layout::{EXTENSIONS, cleaned_path};
use super::pace::Pace;
use super::segment::Segment;
use crate::batch::{self, Damage, Header, Record, Sieve};
use crate::model::{Offset, Timestamp};
use crate::runtime::FileSystem;

/// After this many bytes a pass returns to its core, which may end it.
pub(super) const STEP_BYTES: u64 = 4 << 20;

/// A finished segment.
pub(super) struct Source {
    pub offsets: Range<Offset>,
    pub size: u64,
}

/// What stays besides each key's latest record.
pub(super) struct Rules {
    pub now: Timestamp,
    /// Until when the tombstones stay that this pass is the first to meet.
    pub horizon: Timestamp,
    pub tombstones_before: Offset,
    /// Every replica has compacted as far as this one had. One that is behind may still have a
    /// transaction's records, and hand them to a replica that then takes the rest from this one.
    pub markers_may_go: bool,
    /// The base offset of each producer's last batch, in order. Its header stays.
    pub last_batches: Vec<Offset>,
    pub index_interval: u64,
}

pub(super) struct Pass {
    dir: Arc<Path>,
    rules: Rules,
    keys: Keys,
    verdicts: Verdicts,
    input: Input,
    output: Output,
    sieve: Sieve,
}

impl Pass {
    pub fn new(dir: Arc<Path>, rules: Rules, first_dirty: Offset, memory: KeyMemory) -> Self {
        Self {
            keys: Keys::new(first_dirty, memory),
            verdicts: Verdicts::default(),
            input: Input::new(dir.clone()),
            output: Output::new(dir.clone(), rules.index_interval),
            sieve: Sieve::default(),
            dir,
            rules,
        }
    }

    /// The offsets before this are mapped, and no others are changed.
    pub fn end(&self) -> Offset {
        self.keys.end()
    }

    /// Trades CPU time for the latency of commits, or back.
    pub fn be_polite(&mut self, polite: bool) {
        let bytes = if polite {
            input::POLITE_IO_BYTES
        } else {
            input::IO_BYTES
        };
        (self.input.io_bytes, self.output.io_bytes) = (bytes, bytes);
    }

    pub fn key_bytes(&self) -> usize {
        self.keys.bytes()
    }

    /// `aborts` are all that have records among the dirty offsets before `end`, where the map ends
    /// at the latest. The copies must then go through the log from its start.
    pub fn begin_map(&mut self, dirty: Vec<Source>, (aborts, end): (Vec<Abort>, Offset)) {
        self.verdicts = Verdicts::new(aborts, end);
        self.input.begin(dirty);
    }

    /// Returns whether the map is complete.
    pub fn map_some(&mut self, fs: &dyn FileSystem) -> Result<bool> {
        let mut pace = Pace::new();
        while pace.bytes < STEP_BYTES {
            let fits = |header| !self.keys.is_full() && self.verdicts.covers(header);
            let Some((header, bytes)) = self.input.next(fs)?.filter(|(header, _)| fits(*header))
            else {
                self.keys.finish();
                return Ok(true);
            };
            pace.count(bytes.len());
            if header.last_offset() >= self.keys.end() {
                let keys = &mut self.keys;
                keys.skip_to(header.base_offset());
                // A record that is not in the map is not kept, and takes no other's place.
                let counts = !header.is_control() && !self.verdicts.is_aborted(&header);
                let mapped = batch::verify(bytes).and_then(|_| match counts {
                    true => batch::for_each_record(bytes, |r| keys.add(r.key, r.offset)),
                    false => Ok(()),
                });
                mapped.map_err(|damage| self.input.damaged(damage))?;
                keys.reach(header.last_offset().next());
            }
        }
        Ok(false)
    }

    /// Begins to copy `run` to the files of `segment`, which is empty.
    pub fn begin_copy(
        &mut self,
        fs: &dyn FileSystem,
        run: Vec<Source>,
        segment: Segment,
    ) -> Result<()> {
        self.remove_copy(fs, segment.base, segment.cleanings);
        self.input.begin(run);
        self.output.begin(fs, segment)
    }

    /// Returns the new segment once its files' contents are durable.
    pub fn copy_some(&mut self, fs: &dyn FileSystem) -> Result<Option<Segment>> {
        let (mut pace, end) = (Pace::new(), self.input.end());
        while pace.bytes < STEP_BYTES {
            let Some((header, bytes)) = self.input.next(fs)? else {
                return self.output.finish(fs).map(Some);
            };
            pace.count(bytes.len());
            // A segment keeps its last header, so that a read of any offset finds a batch there.
            let header_stays = header.last_offset().next() == end
                || (self.rules.last_batches.binary_search(&header.base_offset())).is_ok();
            let is_needed = header.is_control() && !self.verdicts.pass_marker(&header);
            let cleaned = if is_needed {
                batch::verify(bytes).and_then(|_| self.sieve.sift(bytes, |_| true, None))
            } else if !header_stays && !header.is_control() && self.keys.supersede_all(&header) {
                continue;
            } else {
                clean(&header, bytes, &self.keys, &self.rules, &mut self.sieve)
            };
            match cleaned {
                Ok(kept) if kept.records == 0 && !header_stays => {}
                // Markers alone bring no pass about.
                Ok(kept) if header.is_control() => self.output.append(kept.batch, None)?,
                Ok(kept) => {
                    self.verdicts.note_kept(&header, kept.records);
                    self.output.append(kept.batch, kept.horizon)?;
                }
                Err(damage) => return Err(self.input.damaged(damage)),
            }
        }
        Ok(None)
    }

    /// Frees the space of a copy that was given up. What stays goes when the log is next opened.
    pub fn remove_copy(&self, fs: &dyn FileSystem, base: Offset, cleanings: u32) {
        for extension in EXTENSIONS {
            let _ = fs.remove_file(&cleaned_path(&self.dir, base, extension, cleanings));
        }
    }
}

/// A marker that comes here has no records left, and goes as a tombstone does.
fn clean<'a>(
    header: &Header,
    bytes: &'a [u8],
    keys: &Keys,
    rules: &Rules,
    sieve: &'a mut Sieve,
) -> Result<batch::Sifted<'a>, Damage> {
    batch::verify(bytes)?;
    // A tombstone's time runs only once the records that it deletes are gone.
    let mapped = header.last_offset() < keys.end();
    let expired = mapped
        && header.last_offset() < rules.tombstones_before
        && header.delete_horizon().is_some_and(|at| at <= rules.now);
    let keep = |record: &Record| {
        if header.is_control() {
            return !(expired && rules.markers_may_go);
        }
        record.offset >= keys.end()
            || (keys.is_latest(record) && (record.value.is_some() || !expired))
    };
    sieve.sift(bytes, keep, mapped.then_some(rules.horizon))
}
