//! What can go wrong only for a consumer.

use std::sync::Arc;

use crate::{batch::Damage, client::TopicPartition, model::Offset};

/// The content of [`Error::Consume`](crate::client::Error::Consume).
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConsumeError {
    #[error("{0} has no committed offset, and auto.offset.reset is none")]
    NoOffset(TopicPartition),
    #[error("{partition} has no offset {offset}, and auto.offset.reset is none")]
    OutOfRange {
        partition: TopicPartition,
        offset: Offset,
    },
    /// Records that were read are gone from the log, as after an unclean election.
    #[error("{partition} was read up to offset {position}, but has lost its records from {end} on")]
    Truncated {
        partition: TopicPartition,
        position: Offset,
        end: Offset,
    },
    /// The partition stays at `offset`, and is fetched again until it is sought elsewhere.
    #[error("{partition} cannot be read at offset {offset}")]
    Damaged {
        partition: TopicPartition,
        offset: Offset,
        #[source]
        damage: Damage,
    },
    #[error("the {field} at offset {offset} of {partition} cannot be deserialized")]
    Deserialize {
        /// `key` or `value`.
        field: &'static str,
        partition: TopicPartition,
        offset: Offset,
        #[source]
        cause: Arc<dyn std::error::Error + Send + Sync>,
    },
    #[error("{0} is not assigned to this consumer")]
    NotAssigned(TopicPartition),
    #[error(
        "the consumer is not in its group now, as after max.poll.interval.ms without a poll, \
         so it cannot commit"
    )]
    NotMember,
    #[error("{0:?} cannot be the name of a topic")]
    TopicName(String),
    #[error("the pattern is not a regular expression")]
    Pattern(#[source] regex::Error),
}
