//! Charging a connection's requests to its quotas. Without quotas it does nothing.

use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;

use crate::api::FetchTerms;
use crate::metrics::Counter;
use crate::protocol::{Malformed, RequestHeader, throttle_ms};
use crate::quota::Tab;
use crate::runtime;
use crate::security::Principal;
use crate::shard::Shard;

#[derive(Default)]
pub struct Throttle {
    tab: Option<Box<Tab>>,
    /// Threads' time that is yet to be charged.
    effort: Duration,
    /// The request at hand is a Fetch that gets an empty reply, and is told this.
    put_off: Duration,
}

impl Throttle {
    /// A Fetch is charged after it is served, and the next one waits for that debt. So no records
    /// are read in vain, and a batch larger than the whole quota still gets through.
    #[inline]
    pub fn begin(
        &mut self,
        shard: &Shard,
        user: &Principal,
        frame: &[u8],
        now: Instant,
    ) -> Result<FetchTerms, Malformed> {
        let image = shard.image();
        if image.quotas().is_empty() {
            self.tab = None;
            return Ok(FetchTerms::default());
        }
        let (header, _) = RequestHeader::parse(frame)?;
        let quotas = (&shard.leases, image.quotas());
        Tab::renew(&mut self.tab, quotas, (user, header.client_id), now);
        let Some(tab) = (self.tab.as_ref()).filter(|_| header.api_key == ApiKey::Fetch) else {
            return Ok(FetchTerms::default());
        };
        let bytes = (
            tab.fetch(0, now),
            &shard.metrics.fetch_throttle_milliseconds,
        );
        self.put_off = longer(shard, bytes, tab.work(Duration::ZERO, now));
        Ok(FetchTerms {
            throttle: self.put_off,
            max_bytes: tab.max_fetch_bytes(),
        })
    }

    /// Where to add threads' time, if that counts.
    #[inline]
    pub fn effort(&mut self) -> Option<&mut Duration> {
        (self.tab.as_ref()?.limits_effort()).then_some(&mut self.effort)
    }

    #[inline]
    pub fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let timing = self.effort().map(|effort| (effort, runtime::now()));
        let outcome = work();
        if let Some((effort, began)) = timing {
            *effort += runtime::now() - began;
        }
        outcome
    }

    /// As in Kafka, a request with `acks=0` is not throttled for its time.
    #[inline]
    pub fn end_produce(
        &mut self,
        shard: &Shard,
        bytes: usize,
        acks: i16,
        now: Instant,
    ) -> Duration {
        let Some(tab) = &self.tab else {
            return Duration::ZERO;
        };
        let effort = std::mem::take(&mut self.effort);
        let time = (acks != 0).then(|| tab.work(effort, now));
        let counter = &shard.metrics.produce_throttle_milliseconds;
        longer(
            shard,
            (tab.produce(bytes, now), counter),
            time.unwrap_or_default(),
        )
    }

    /// For any other request, whose reply has `bytes`.
    #[inline]
    pub fn end(&mut self, shard: &Shard, key: ApiKey, bytes: usize, now: Instant) -> Duration {
        let Some(tab) = &self.tab else {
            return Duration::ZERO;
        };
        let time = tab.work(std::mem::take(&mut self.effort), now);
        if key != ApiKey::Fetch {
            count(&shard.metrics.request_throttle_milliseconds, time)
        } else if self.put_off.is_zero() {
            tab.fetch(bytes, now);
            Duration::ZERO
        } else {
            // With its own time, or that would put the next one off too.
            self.put_off.max(time)
        }
    }
}

/// The longer of a throttle for bytes and one for time, counted under its cause.
fn longer(shard: &Shard, (bytes, counter): (Duration, &Counter), time: Duration) -> Duration {
    match bytes > time {
        true => count(counter, bytes),
        false => count(&shard.metrics.request_throttle_milliseconds, time),
    }
}

fn count(counter: &Counter, throttle: Duration) -> Duration {
    counter.add(throttle_ms(throttle) as u64);
    throttle
}
