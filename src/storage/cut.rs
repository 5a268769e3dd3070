//! Cutting a settled log's files back. These calls block.
//!
//! The segment in which a cut lies is sealed there, and a new one begins. So no file ever has other
//! bytes in the place of those that were cut, for a reply or the page cache to mix up.

use std::path::Path;

use super::error::{Context, Result, StorageError};
use super::format::{Format, read_partial_block};
use super::layout::{Cursor, EXTENSIONS, LOG, Point, parse_segment_name, segment_path};
use super::rest::StateFile;
use super::roster;
use super::segment::Segment;
use super::segment_file::Scan;
use super::state::LogState;
use crate::model::Offset;
use crate::runtime::{Access, FileSystem};

/// Where a log is to end.
pub(super) struct Border {
    pub offset: Offset,
    /// What is left of the segment in which it lies, unless that is nothing.
    pub kept: Option<Segment>,
    /// The last, partial block of that.
    pub last_block: Vec<u8>,
}

impl Border {
    /// At the beginning of a segment.
    pub fn at(offset: Offset) -> Self {
        Self {
            offset,
            kept: None,
            last_block: Vec::new(),
        }
    }

    /// After the last batch of `segment` that ends before `offset`. What is kept still has
    /// the greatest timestamp of the whole.
    pub fn find(
        fs: &dyn FileSystem,
        dir: &Path,
        mut segment: Segment,
        offset: Offset,
    ) -> Result<Self> {
        let base = segment.base;
        let scan_from = |position| {
            let cursor = Cursor::new(base, position);
            let mut scan = Scan::open(
                fs,
                dir,
                Point {
                    offset: base,
                    cursor,
                },
            )?;
            scan.allow_gaps();
            Ok::<_, StorageError>(scan)
        };
        let index = segment.index.offsets(fs, dir, base);
        // An index has no checksum, so its entry counts only if the batch that it names is there.
        let indexed = index
            .last_batch(|last, _| last < offset)
            .and_then(|(last, position)| {
                let mut scan = scan_from(position)
                    .ok()
                    .filter(|_| position < segment.size)?;
                (scan.next_batch().ok()?.last_offset() == last).then_some(scan)
            });
        let mut scan = indexed.map_or_else(|| scan_from(0), Ok)?;
        let mut end = scan.at();
        while scan.next_batch()?.last_offset() < offset {
            end = scan.at();
        }
        if end.offset == base {
            return Ok(Self::at(base));
        }
        segment.index = segment.index.before(fs, dir, base, end.offset);
        (segment.size, segment.finished) = (end.cursor.position, true);
        Ok(Self {
            offset: end.offset,
            last_block: read_partial_block(fs, &segment_path(dir, base, LOG), segment.size)?,
            kept: Some(segment),
        })
    }
}

/// Durably decides the cut that `file` describes, and carries it out.
pub(super) fn record(fs: &dyn FileSystem, dir: &Path, file: &mut StateFile) -> Result<()> {
    let root = roster::root_of(dir);
    fs.create_dir(dir).to("create", dir)?;
    fs.flush_dir(root).to("flush", root)?;
    // The names that compaction gave must not come undone under the cut.
    fs.flush_dir(dir).to("flush", dir)?;
    file.save(fs, &StateFile::path(dir))?;
    finish(fs, dir, file)
}

/// Carries out a cut that `file` has decided, if there is one. Any part may have been done before.
pub(super) fn finish(fs: &dyn FileSystem, dir: &Path, file: &mut StateFile) -> Result<()> {
    let Ok(state) = &mut file.state else {
        return Ok(());
    };
    let Some(last_block) = state.cutting.take() else {
        return Ok(());
    };
    // A killed process may have left the state's own name unflushed.
    fs.flush_dir(dir).to("flush", dir)?;
    shorten(fs, dir, state, &last_block)?;
    let kept = state.segments[0].base..state.active().base;
    for name in fs.list(dir).to("list", dir)? {
        if parse_segment_name(&name).is_some_and(|(base, _)| !kept.contains(&base)) {
            let path = dir.join(name);
            fs.remove_file(&path).to("remove", &path)?;
        }
    }
    for extension in EXTENSIONS {
        let path = segment_path(dir, kept.end, extension);
        fs.open(&path, Access::Write).to("create", &path)?;
    }
    fs.flush_dir(dir).to("flush", dir)?;
    let aborts = state.transactions.aborts.stored;
    aborts.remove_older_files(fs, dir)?;
    file.save(fs, &StateFile::path(dir))?;
    roster::enrol(fs, roster::root_of(dir), [dir])
}

/// Brings the files of the last sealed segment down to its size.
fn shorten(fs: &dyn FileSystem, dir: &Path, state: &mut LogState, last_block: &[u8]) -> Result<()> {
    let [.., segment, _] = &mut state.segments[..] else {
        return Ok(());
    };
    let path = segment_path(dir, segment.base, LOG);
    let size = fs.open(&path, Access::Read).and_then(|file| file.size());
    let size = size.to("open", &path)?;
    if size < segment.size {
        return Err(StorageError::damaged(&path, "it ends too early"));
    }
    if !state.overlong.contains(&segment.base) {
        let file = fs.open(&path, Access::Write).to("open", &path)?;
        file.set_size(segment.size).to("truncate", &path)?;
        file.write_all_at(last_block, segment.size - last_block.len() as u64)
            .to("write", &path)?;
        file.flush().to("flush", &path)?;
    }
    // Otherwise opening the log rebuilds it.
    if segment.index.is_whole(fs, dir, segment.base, true)? {
        let index = segment.index.clone();
        index.write(fs, dir, segment.base, |file, path| {
            file.flush().to("flush", path)
        })?;
        segment.index.mark_stored(&index);
    }
    Ok(())
}
