//! A consumer's settings, with Kafka's defaults.

use std::time::Duration;

use kafka_protocol::protocol::StrBytes;

use super::group::Assignor;
use crate::client::{Config, ConfigError, fetch::Isolation, net::Backoff};

#[derive(Debug)]
pub struct Settings {
    pub group: Option<StrBytes>,
    pub instance: Option<StrBytes>,
    pub rack: Option<StrBytes>,
    pub protocol: Protocol,
    /// Of the classic protocol, the preferred first.
    pub assignors: Vec<Assignor>,
    pub remote_assignor: Option<StrBytes>,
    pub session_timeout: Duration,
    pub heartbeat_interval: Duration,
    pub max_poll_interval: Duration,
    pub max_poll_records: usize,
    /// How often, if at all.
    pub auto_commit: Option<Duration>,
    pub reset: Reset,
    pub isolation: Isolation,
    pub check_crcs: bool,
    pub fetch_wait: Duration,
    pub fetch_min_bytes: i32,
    pub fetch_max_bytes: i32,
    pub partition_max_bytes: i32,
    pub creates_topics: bool,
    pub excludes_internal: bool,
    pub api_timeout: Duration,
    pub backoff: Backoff,
    pub metadata_max_age: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Classic,
    Consumer,
}

/// `auto.offset.reset`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reset {
    Earliest,
    Latest,
    Ago(Duration),
    None,
}

impl Settings {
    /// The last two arguments are among the settings that all clients share.
    pub fn read(
        config: &Config,
        backoff: Backoff,
        metadata_max_age: Duration,
    ) -> Result<Self, ConfigError> {
        let name = |key| Ok::<_, ConfigError>(config.name(key)?.map(StrBytes::from_string));
        let int = |key, default, least| config.number(key, default, least..=i32::MAX);
        let millis = |key, default, least| {
            int(key, default, least).map(|millis| Duration::from_millis(millis as u64))
        };
        let protocols = [
            ("classic", Protocol::Classic),
            ("consumer", Protocol::Consumer),
        ];
        let levels = [
            ("read_uncommitted", Isolation::ReadUncommitted),
            ("read_committed", Isolation::ReadCommitted),
        ];
        let group = name("group.id")?;
        let commits = config.flag("enable.auto.commit", group.is_some())?;
        let settings = Self {
            group,
            instance: name("group.instance.id")?,
            rack: name("client.rack")?,
            protocol: config.choice("group.protocol", Protocol::Classic, &protocols)?,
            assignors: assignors(config)?,
            remote_assignor: name("group.remote.assignor")?,
            session_timeout: millis("session.timeout.ms", 45_000, 1)?,
            heartbeat_interval: millis("heartbeat.interval.ms", 3_000, 1)?,
            max_poll_interval: millis("max.poll.interval.ms", 300_000, 1)?,
            max_poll_records: int("max.poll.records", 500, 1)? as usize,
            auto_commit: commits.then_some(millis("auto.commit.interval.ms", 5_000, 0)?),
            reset: reset(config)?,
            isolation: config.choice("isolation.level", Isolation::ReadUncommitted, &levels)?,
            check_crcs: config.flag("check.crcs", true)?,
            fetch_wait: millis("fetch.max.wait.ms", 500, 0)?,
            fetch_min_bytes: int("fetch.min.bytes", 1, 0)?,
            fetch_max_bytes: int("fetch.max.bytes", 50 << 20, 0)?,
            partition_max_bytes: int("max.partition.fetch.bytes", 1 << 20, 0)?,
            creates_topics: config.flag("allow.auto.create.topics", true)?,
            excludes_internal: config.flag("exclude.internal.topics", true)?,
            api_timeout: millis("default.api.timeout.ms", 60_000, 1)?,
            backoff,
            metadata_max_age,
        };
        settings.check(config)?;
        Ok(settings)
    }

    fn check(&self, config: &Config) -> Result<(), ConfigError> {
        if self.auto_commit.is_some() && self.group.is_none() {
            return Err(config.invalid("enable.auto.commit", "it needs a group.id"));
        }
        let (idle, owner): (&[_], _) = match self.protocol {
            Protocol::Classic => (&["group.remote.assignor"], "consumer"),
            Protocol::Consumer => (
                &[
                    "partition.assignment.strategy",
                    "session.timeout.ms",
                    "heartbeat.interval.ms",
                ],
                "classic",
            ),
        };
        if let Some(key) = idle.iter().find(|key| config.get(key).is_some()) {
            return Err(config.invalid(key, format!("it needs group.protocol={owner}")));
        }
        if self.heartbeat_interval >= self.session_timeout {
            let problem = "heartbeat.interval.ms must be below session.timeout.ms";
            return Err(ConfigError::Unusable(problem.into()));
        }
        Ok(())
    }

    pub fn group(&self) -> Result<&StrBytes, ConfigError> {
        self.group.as_ref().ok_or(ConfigError::Missing("group.id"))
    }
}

fn assignors(config: &Config) -> Result<Vec<Assignor>, ConfigError> {
    const KEY: &str = "partition.assignment.strategy";
    let listed = config.get(KEY).unwrap_or("range,cooperative-sticky");
    let named = listed.split(',').map(|name| Assignor::named(name.trim()));
    let problem = "expected a list of range, roundrobin and cooperative-sticky";
    named
        .collect::<Option<_>>()
        .ok_or_else(|| config.invalid(KEY, problem))
}

fn reset(config: &Config) -> Result<Reset, ConfigError> {
    const KEY: &str = "auto.offset.reset";
    let text = config.get(KEY).unwrap_or("latest").to_ascii_lowercase();
    let reset = match text.as_str() {
        "earliest" => Some(Reset::Earliest),
        "latest" => Some(Reset::Latest),
        "none" => Some(Reset::None),
        other => (other.strip_prefix("by_duration:p").and_then(period)).map(Reset::Ago),
    };
    let problem = "expected earliest, latest, none or a time such as by_duration:P1DT2H30M";
    reset.ok_or_else(|| config.invalid(KEY, problem))
}

/// What follows the `p` of an ISO 8601 duration in lower case.
fn period(text: &str) -> Option<Duration> {
    let (mut days, mut time) = text.split_once('t').unwrap_or((text, ""));
    let mut parts = Vec::new();
    let mut take = |rest: &mut &str, unit, seconds: f64| {
        if let Some((number, after)) = rest.split_once(unit) {
            let number = number.parse::<f64>().ok();
            parts.push(number.and_then(|it| Duration::try_from_secs_f64(it * seconds).ok()));
            *rest = after;
        }
    };
    take(&mut days, 'd', 86_400.0);
    take(&mut time, 'h', 3_600.0);
    take(&mut time, 'm', 60.0);
    take(&mut time, 's', 1.0);
    (days.is_empty() && time.is_empty() && !parts.is_empty()).then_some(())?;
    (parts.into_iter()).try_fold(Duration::ZERO, |sum, part| sum.checked_add(part?))
}
