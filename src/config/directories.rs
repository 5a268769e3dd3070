//! The directories that a node keeps its data in. None is opened here.

use std::path::{self, PathBuf};

use super::ConfigError;
use super::kind::items;
use super::values::Values;

/// The data directories, and the one for the metadata log.
pub(super) fn directories(values: &mut Values) -> Result<(Vec<PathBuf>, PathBuf), ConfigError> {
    let key = match (values.given("log.dirs"), values.given("log.dir")) {
        (None, Some(_)) => "log.dir",
        (Some(_), Some(_)) => {
            values.inactive.insert("log.dir".into());
            "log.dirs"
        }
        (_, None) => "log.dirs",
    };
    let mut dirs: Vec<PathBuf> = Vec::new();
    for item in items(values.text(key)) {
        let dir = directory(values, key, item)?;
        if dirs.iter().any(|other| is_same(other, &dir)) {
            return Err(values.invalid(key, format!("{dir:?} is listed twice")));
        }
        dirs.push(dir);
    }
    let Some(first) = dirs.first() else {
        return Err(values.invalid(key, "At least one directory is needed"));
    };
    let metadata = match values.text("metadata.log.dir") {
        "" => first.clone(),
        text => directory(values, "metadata.log.dir", text)?,
    };
    // With the same spelling, whoever locks the directories can see that it is one of them.
    let metadata = dirs
        .iter()
        .find(|dir| is_same(dir, &metadata))
        .cloned()
        .unwrap_or(metadata);
    Ok((dirs, metadata))
}

fn directory(values: &Values, key: &str, text: &str) -> Result<PathBuf, ConfigError> {
    if text.starts_with('~') {
        return Err(values.invalid(key, "Only a shell expands ~. Write the whole path"));
    }
    if text.contains(char::is_control) {
        let reason = "A path has a control character. In a properties file, write \\ as \\\\";
        return Err(values.invalid(key, reason));
    }
    Ok(text.into())
}

/// Sees through `.` and doubled or trailing slashes. Links are left to the directory's lock.
fn is_same(a: &PathBuf, b: &PathBuf) -> bool {
    a == b || path::absolute(a).is_ok_and(|a| path::absolute(b).is_ok_and(|b| a == b))
}
