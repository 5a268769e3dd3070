//! The stages that a request's time is spent in.

use std::time::Duration;

use kafka_protocol::messages::ApiKey;

use super::histogram::Histogram;

/// In the order in which a request passes them.
#[derive(Clone, Copy, Debug)]
pub enum Stage {
    /// From its arrival, behind earlier requests of its connection and for memory.
    Queue,
    /// The handler's work: for Produce, the append.
    Local,
    /// Of Produce, until the leader's own commit.
    Flush,
    /// After that.
    Followers,
    /// What the client has asked for: for records, or for a group's other members.
    Wait,
    Send,
    /// Until the connection is read again.
    Throttle,
}

impl Stage {
    pub const NAMES: [&str; 7] = [
        "queue",
        "local",
        "flush",
        "followers",
        "wait",
        "send",
        "throttle",
    ];
}

/// The values of the `api` label. With every API apart there would be too many series.
const KINDS: [&str; 3] = ["Produce", "Fetch", "other"];

#[derive(Debug, Default)]
pub struct Stages([[Histogram; Stage::NAMES.len()]; KINDS.len()]);

impl Stages {
    /// For `count` requests that have each taken this long.
    #[inline]
    pub fn record(&self, api: ApiKey, stage: Stage, duration: Duration, count: u64) {
        let kind = match api {
            ApiKey::Produce => 0,
            ApiKey::Fetch => 1,
            _ => 2,
        };
        self.0[kind][stage as usize].record(duration, count);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = ([&'static str; 2], &Histogram)> {
        KINDS.into_iter().zip(&self.0).flat_map(|(api, stages)| {
            let stages = Stage::NAMES.into_iter().zip(stages);
            stages.map(move |(stage, histogram)| ([api, stage], histogram))
        })
    }
}
