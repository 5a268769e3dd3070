//! Where a request's time went: into the histograms, and into the log if it was slow.

use std::fmt::Write;
use std::net::IpAddr;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;

use crate::metrics::Stage;
use crate::protocol::OwnedTopic;
use crate::runtime;
use crate::shard::Shard;

/// A core logs at most one slow request in this time. All are counted.
const LOG_INTERVAL: Duration = Duration::from_secs(1);

/// A longer client id is cut.
const MAX_CLIENT_ID_BYTES: usize = 64;

/// Whose requests they are.
pub struct Origin {
    address: IpAddr,
    /// That of the connection's first request.
    client_id: Box<str>,
}

impl Origin {
    pub fn new(address: IpAddr, client_id: &[u8]) -> Self {
        let client_id = &client_id[..client_id.len().min(MAX_CLIENT_ID_BYTES)];
        Self {
            address: address.to_canonical(),
            client_id: String::from_utf8_lossy(client_id).into(),
        }
    }

    /// `times` has the stages that the request has passed. `partition` gives one that it names.
    #[inline]
    pub fn record<const N: usize>(
        &self,
        shard: &Shard,
        api: ApiKey,
        times: [(Stage, Option<Duration>); N],
        partition: impl FnOnce() -> Option<(OwnedTopic, i32)>,
    ) {
        let mut unasked = Duration::ZERO;
        for (stage, time) in times {
            if let Some(time) = time {
                shard.metrics.stages.record(api, stage, time, 1);
                if !matches!(stage, Stage::Wait | Stage::Throttle) {
                    unasked += time;
                }
            }
        }
        if unasked > shard.config.slow_request_threshold {
            self.log(shard, api, &times, partition());
        }
    }

    #[cold]
    fn log(
        &self,
        shard: &Shard,
        api: ApiKey,
        times: &[(Stage, Option<Duration>)],
        partition: Option<(OwnedTopic, i32)>,
    ) {
        shard.metrics.slow_requests.add(1);
        let now = runtime::now();
        if (shard.slow_request_logged.get()).is_some_and(|last| now - last < LOG_INTERVAL) {
            return;
        }
        shard.slow_request_logged.set(Some(now));
        let mut line = format!("Slow {api:?} from {} as {:?}", self.address, self.client_id);
        if let Some((topic, index)) = partition
            && let Ok(topic) = shard.topic(topic.as_ref())
        {
            let _ = write!(line, ", first for {}-{index}", topic.name);
        }
        let stage = |&(stage, time): &(Stage, Option<Duration>)| {
            let milliseconds = time?.as_secs_f64() * 1e3;
            Some(format!(
                "{} {milliseconds:.1} ms",
                Stage::NAMES[stage as usize]
            ))
        };
        let stages = Vec::from_iter(times.iter().filter_map(stage)).join(", ");
        tracing::warn!("{line}, on broker {}: {stages}", shard.broker_id());
    }
}
