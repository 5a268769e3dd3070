//! Lists and tables for people.

use std::fmt::{self, Display};

use crate::client::PartitionName;

/// Further partitions in a sentence are only counted.
const MAX_NAMED: usize = 3;

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// As in "5 partitions (a-0, a-1, b-0, ...)".
pub fn partitions(names: &[&PartitionName]) -> String {
    let named = (names.iter().take(MAX_NAMED)).map(|(topic, index)| format!("{topic}-{index}"));
    let more = (names.len() > MAX_NAMED).then(|| "...".to_owned());
    format!(
        "{} ({})",
        counted(names.len(), "partition"),
        list(named.chain(more))
    )
}

pub fn table<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    head: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows = Vec::from_iter([head.map(String::from)].into_iter().chain(rows));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    for row in &rows {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        writeln!(f, "{}", String::from_iter(cells).trim_end())?;
    }
    Ok(())
}
