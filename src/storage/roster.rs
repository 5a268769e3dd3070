//! Which logs a data directory has had, so that one whose directory is gone is not taken for new.
//! These calls block.
//!
//! The roster is a directory with an empty file for each log. That is made once the log's state file
//! is durable, and goes before the log's files do.

use std::path::{Path, PathBuf};

use super::error::{Context, Result};
use super::format::{draft_path, publish_draft};
use super::rest::StateFile;
use crate::model::Guard;
use crate::runtime::{Access, FileSystem};

/// No partition's directory has this name: theirs end in a dash and a number.
const ROSTER: &str = "roster";

const SET_ASIDE: &str = ".damaged";

/// Linux's file systems refuse a longer name.
const MAX_NAME_BYTES: usize = 255;

pub(super) fn root_of(dir: &Path) -> &Path {
    dir.parent().expect("inside a data directory")
}

fn entry(dir: &Path) -> PathBuf {
    let name = dir.file_name().expect("a log's directory");
    root_of(dir).join(ROSTER).join(name)
}

fn exists(fs: &dyn FileSystem, path: &Path) -> Result<bool> {
    Ok(fs
        .open(path, Access::Read)
        .if_present("open", path)?
        .is_some())
}

fn flush(fs: &dyn FileSystem, root: &Path) -> Result<()> {
    let roster = root.join(ROSTER);
    fs.flush_dir(&roster).to("flush", &roster)
}

/// The names in `root` that logs' directories may have.
pub(super) fn log_names(fs: &dyn FileSystem, root: &Path) -> Result<Vec<String>> {
    let mut names = fs.list(root).to("list", root)?;
    names.retain(|name| {
        name.rsplit_once('-')
            .is_some_and(|(_, index)| index.parse::<i32>().is_ok())
    });
    Ok(names)
}

/// The logs that have been stored here.
pub(super) fn names(fs: &dyn FileSystem, root: &Path) -> Result<Vec<String>> {
    let roster = root.join(ROSTER);
    let names = fs.list(&roster).if_present("list", &roster)?;
    Ok(names.unwrap_or_default())
}

/// Makes what the last process left of the roster durable. A data directory without one gets one
/// that has its logs.
pub(super) fn prepare(fs: &dyn FileSystem, root: &Path) -> Result<()> {
    let roster = root.join(ROSTER);
    if fs
        .flush_dir(&roster)
        .if_present("flush", &roster)?
        .is_some()
    {
        return Ok(());
    }
    let draft = draft_path(&roster);
    fs.create_dir(&draft).to("create", &draft)?;
    let mut any = false;
    for name in log_names(fs, root)? {
        // What is not a directory fails here, and is no log.
        if fs
            .open(&StateFile::path(&root.join(&name)), Access::Read)
            .is_ok()
        {
            let path = draft.join(name);
            fs.open(&path, Access::Write).to("create", &path)?;
            any = true;
        }
    }
    if any {
        fs.flush_all().to("flush", root)?;
    }
    publish_draft(fs, &roster)
}

pub(super) fn has(fs: &dyn FileSystem, dir: &Path) -> Result<bool> {
    Ok(exists(fs, &entry(dir))? && Guard::MissingLogs.holds())
}

/// Durably adds the logs in `dirs`, whose state files are durable.
pub(super) fn enrol<'a>(
    fs: &dyn FileSystem,
    root: &Path,
    dirs: impl IntoIterator<Item = &'a Path>,
) -> Result<()> {
    let mut added = false;
    for path in dirs.into_iter().map(entry) {
        if !exists(fs, &path)? {
            fs.open(&path, Access::Write).to("create", &path)?;
            added = true;
        }
    }
    if added { flush(fs, root) } else { Ok(()) }
}

fn strike(fs: &dyn FileSystem, root: &Path, names: &[String]) -> Result<()> {
    for path in names.iter().map(|name| entry(&root.join(name))) {
        fs.remove_file(&path).if_present("remove", &path)?;
    }
    flush(fs, root)
}

/// A name that would be too long loses its beginning, and so keeps the partition's number.
fn aside_path(root: &Path, name: &str) -> PathBuf {
    let excess = (name.len() + SET_ASIDE.len()).saturating_sub(MAX_NAME_BYTES);
    root.join(format!("{}{SET_ASIDE}", &name[excess..]))
}

/// Durably removes the logs `names`, and what was set aside of them.
pub(super) fn remove(fs: &dyn FileSystem, root: &Path, names: &[String]) -> Result<()> {
    strike(fs, root, names)?;
    for name in names {
        for dir in [root.join(name), aside_path(root, name)] {
            fs.remove_dir_all(&dir).if_present("remove", &dir)?;
        }
    }
    fs.flush_dir(root).to("flush", root)
}

/// Returns where the log's files are now, if it had any. Until this has ended, the log is lost.
pub(super) fn set_aside(fs: &dyn FileSystem, root: &Path, name: String) -> Result<Option<PathBuf>> {
    let (dir, aside) = (root.join(&name), aside_path(root, &name));
    let files = fs.list(&dir).if_present("list", &dir)?;
    let moved = files.is_some_and(|files| !files.is_empty());
    if moved {
        fs.remove_dir_all(&aside).if_present("remove", &aside)?;
        fs.rename(&dir, &aside).to("rename", &dir)?;
    }
    fs.flush_dir(root).to("flush", root)?;
    strike(fs, root, &[name])?;
    Ok(moved.then_some(aside))
}
