//! Putting another replica's batches in the place of damaged ones. These calls block.
//!
//! A patch has the size of what it replaces, so indexes and state stay as they are. Its blocks also
//! hold whole batches, so it is durable in a file of its own before the segment is written.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::epochs::Epochs;
use super::error::{Context, Result};
use super::format::Format;
use super::layout::{BLOCK_BYTES, LOG, Point, segment_path};
use super::scrub::Scrub;
use super::segment_file::{Blocks, WINDOW_BYTES};
use super::state::LogState;
use crate::batch::{self, HEADER_BYTES, Header};
use crate::model::Offset;
use crate::runtime::{Access, FileSystem};

pub(super) const PATCH_FILE: &str = "patch";

/// Whether another replica's batches can stand in for damaged ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Exact,
    /// The damage may go on, so it takes the batches from this offset too.
    Short(Offset),
    /// Compaction has left other records there, or the file cannot be read.
    None,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Patch {
    base: Offset,
    cleanings: u32,
    position: u64,
    blocks: Vec<u8>,
}

impl Format for Patch {
    const MAGIC: [u8; 4] = *b"BOBM";
    const VERSION: u16 = 1;
}

impl Patch {
    /// Takes as many of `batches` as lead from where `scrub` has stopped to a batch of the file.
    pub fn draft(
        fs: &dyn FileSystem,
        dir: &Path,
        (scrub, epochs): (&Scrub, &Epochs),
        batches: &[u8],
    ) -> Result<Self, Fit> {
        let (from, end) = (scrub.sure.cursor, scrub.end.cursor.position);
        let position = from.block_start().position;
        let span = |to: u64| (to.next_multiple_of(BLOCK_BYTES).min(end) - position) as usize;
        let mut blocks = vec![0; span(from.plus(batches.len() + HEADER_BYTES).position)];
        (fs.open(&segment_path(dir, from.segment, LOG), Access::ReadDirect))
            .and_then(|file| Blocks::new(file, position, WINDOW_BYTES).read_exact(&mut blocks))
            .or(Err(Fit::None))?;
        let own = &mut blocks[(from.position - position) as usize..];
        let bytes = fit((scrub, epochs), batches, own)?;
        own[..bytes].copy_from_slice(&batches[..bytes]);
        blocks.truncate(span(from.plus(bytes).position));
        Ok(Self {
            base: from.segment,
            cleanings: scrub.cleanings,
            position,
            blocks,
        })
    }

    fn path(dir: &Path) -> PathBuf {
        dir.join(PATCH_FILE)
    }

    pub fn apply(&self, fs: &dyn FileSystem, dir: &Path) -> Result<()> {
        self.save(fs, &Self::path(dir))?;
        let path = segment_path(dir, self.base, LOG);
        let file = fs.open(&path, Access::Write).to("open", &path)?;
        (file.write_all_at(&self.blocks, self.position)).to("write", &path)?;
        file.flush().to("flush", &path)?;
        Self::remove(fs, dir)
    }

    fn remove(fs: &dyn FileSystem, dir: &Path) -> Result<()> {
        let path = Self::path(dir);
        fs.remove_file(&path).to("remove", &path)?;
        fs.flush_dir(dir).to("flush", dir)
    }

    /// Applies the patch that a crash has interrupted, unless its segment has gone since.
    pub fn finish(fs: &dyn FileSystem, dir: &Path, state: &LogState) -> Result<()> {
        let Some(patch) = Self::load(fs, &Self::path(dir))? else {
            return Ok(());
        };
        let end = patch.position.saturating_add(patch.blocks.len() as u64);
        let is_due = state.segments.iter().any(|segment| {
            (segment.base, segment.cleanings) == (patch.base, patch.cleanings)
                && end <= segment.size
        });
        match is_due {
            true => patch.apply(fs, dir),
            false => Self::remove(fs, dir),
        }
    }
}

/// How many bytes of `batches` replace those of `own`. They must be all that the other replica has
/// between two borders of the file, and fill that space.
fn fit((scrub, epochs): (&Scrub, &Epochs), batches: &[u8], own: &[u8]) -> Result<usize, Fit> {
    let (mut at, mut bytes) = (scrub.sure, 0);
    let base_at = |all: &[u8], at| Some(Header::parse(all.get(at..)?).ok()?.base_offset());
    while bytes < batches.len() {
        let header = batch::verify(&batches[bytes..]).or(Err(Fit::None))?;
        let (first, last) = (header.base_offset(), header.last_offset());
        let is_in_order = at.offset <= first && first <= last && last < scrub.end.offset;
        if !is_in_order || !epochs.agree_with(&header) {
            return Err(Fit::None);
        }
        bytes += header.size();
        at = Point {
            offset: last.next(),
            cursor: at.cursor.plus(header.size()),
        };
        if at == scrub.end {
            return Ok(bytes);
        } else if at.cursor >= scrub.end.cursor || at.offset == scrub.end.offset {
            return Err(Fit::None);
        }
        let resumes = base_at(own, bytes)
            .is_some_and(|next| next == at.offset || Some(next) == base_at(batches, bytes));
        if resumes && at.cursor > scrub.next.cursor {
            return Ok(bytes);
        }
    }
    Err(Fit::Short(at.offset))
}
