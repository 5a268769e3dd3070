//! Removing the files that a log's state has let go of, and finishing or undoing what a crash
//! interrupted of that. These calls block.
//!
//! The state always changes first, so it alone says what each file is.

use std::path::Path;
use std::sync::Arc;

use super::error::{Context, Result};
use super::layout::{EXTENSIONS, LOG, parse_cleaned_name, parse_segment_name, segment_path};
use super::pace::Pace;
use super::state::LogState;
use crate::model::Offset;
use crate::runtime::{Access, File, FileSystem};

/// A file's pages leave the cache in pieces of this size, and the core may run between them.
const FORGET_BYTES: u64 = 2 << 20;

/// Keeps a segment's space from being freed along with its name. It goes then if this fails.
pub(super) fn hold_segment(fs: &dyn FileSystem, dir: &Path, base: Offset) -> Option<Arc<dyn File>> {
    fs.open(&segment_path(dir, base, LOG), Access::Write).ok()
}

/// Returns what [`hold_segment`] does.
pub(super) fn remove_segment(
    fs: &dyn FileSystem,
    dir: &Path,
    base: Offset,
) -> Result<Option<Arc<dyn File>>> {
    let held = hold_segment(fs, dir, base);
    for extension in EXTENSIONS {
        let path = segment_path(dir, base, extension);
        fs.remove_file(&path).if_present("remove", &path)?;
    }
    Ok(held)
}

/// Drops a large file's pages, which would otherwise take the CPU in one go when it is freed.
pub(super) fn forget_gently(file: &dyn File) {
    let mut pace = Pace::new();
    for start in (0..file.size().unwrap_or(0)).step_by(FORGET_BYTES as usize) {
        file.forget_range(start..start + FORGET_BYTES);
        pace.count(FORGET_BYTES as usize);
    }
}

/// The files in a settled log's directory that are not where its state wants them.
#[derive(Default)]
pub(super) struct Leftovers {
    /// The cleaner's files that the state has taken on.
    unnamed: Vec<String>,
    obsolete: Vec<String>,
}

impl Leftovers {
    pub fn among(names: &[String], state: &LogState) -> Self {
        let mut found = Self::default();
        let holder = |base| {
            (base >= state.segments[0].base).then(|| &state.segments[state.segment_of(base)])
        };
        for name in names {
            if let Some((base, cleanings)) = parse_cleaned_name(name) {
                match holder(base) {
                    Some(segment) if (segment.base, segment.cleanings) == (base, cleanings) => {
                        found.unnamed.push(name.clone());
                    }
                    _ => found.obsolete.push(name.clone()),
                }
            } else if let Some((base, extension)) = parse_segment_name(name) {
                // Deleted, merged into another, or an index without a segment.
                let obsolete = holder(base).is_none_or(|holder| {
                    holder.base != base && (holder.is_cleaned() || extension != LOG)
                });
                found.obsolete.extend(obsolete.then(|| name.clone()));
            }
        }
        found
    }

    pub fn is_empty(&self) -> bool {
        self.unnamed.is_empty() && self.obsolete.is_empty()
    }

    pub fn finish_swaps(&self, fs: &dyn FileSystem, dir: &Path) -> Result<()> {
        if !self.is_empty() {
            // A killed process may have left the state's own name unflushed.
            fs.flush_dir(dir).to("flush", dir)?;
        }
        for path in self.unnamed.iter().map(|name| dir.join(name)) {
            fs.rename(&path, &path.with_extension(""))
                .to("rename", &path)?;
        }
        Ok(())
    }

    /// Call this only once the other files have been found to match the state.
    pub fn remove(&self, fs: &dyn FileSystem, dir: &Path) -> Result<()> {
        for path in self.obsolete.iter().map(|name| dir.join(name)) {
            fs.remove_file(&path).to("remove", &path)?;
        }
        Ok(())
    }
}
