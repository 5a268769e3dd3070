//! Partitions in a sentence.

use crate::cli::output::{counted, list};
use crate::client::TopicPartition;

/// Further partitions are only counted.
const MAX_NAMED: usize = 3;

/// As in "5 partitions (a-0, a-1, b-0, ...)".
pub fn partitions(names: &[&TopicPartition]) -> String {
    let named = names.iter().take(MAX_NAMED).map(|name| name.to_string());
    let more = (names.len() > MAX_NAMED).then(|| "...".to_owned());
    format!(
        "{} ({})",
        counted(names.len(), "partition"),
        list(named.chain(more))
    )
}
