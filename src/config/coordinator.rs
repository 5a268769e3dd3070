//! What the group coordinators of a node are set to.

use super::ConfigError;
use super::kind::items;
use super::values::Values;

/// More would let a list of groups outgrow a reply.
const MAX_MEMORY_BYTES_PER_CORE: u64 = 1 << 30;

/// `docs/configuration.md` describes each setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoordinatorConfig {
    pub memory_bytes_per_core: usize,
    pub initial_rebalance_delay_ms: i32,
    pub min_session_timeout_ms: i32,
    pub max_session_timeout_ms: i32,
    pub max_size: usize,
    pub consumer_max_size: usize,
    /// Never empty.
    pub assignors: Vec<String>,
    pub upgrades: bool,
    pub downgrades: bool,
    pub offset_metadata_max_bytes: usize,
    pub offsets_retention_ms: i64,
    pub offsets_retention_check_interval_ms: u64,
    pub offsets_topic_partitions: i32,
    /// Fewer while there are fewer nodes.
    pub offsets_topic_replication_factor: i16,
    pub offsets_topic_segment_bytes: u64,
}

impl CoordinatorConfig {
    pub(super) fn new(
        values: &Values,
        memory_bytes: u64,
        cores: usize,
    ) -> Result<Self, ConfigError> {
        let number = |name: &str| values.get::<i32>(name);
        let ascending = |low: &str, high: &str, gap: i32| match number(low) <= number(high) - gap {
            true => Ok(()),
            false => Err(ConfigError::Conflict(format!(
                "{low} ({}) is too large for {high} ({})",
                number(low),
                number(high)
            ))),
        };
        ascending(
            "group.min.session.timeout.ms",
            "group.max.session.timeout.ms",
            0,
        )?;
        let [session, heartbeat] = ["session.timeout.ms", "heartbeat.interval.ms"]
            .map(|name| ["min.", "", "max."].map(|kind| format!("group.consumer.{kind}{name}")));
        for [min, default, max] in [&session, &heartbeat] {
            ascending(min, default, 0)?;
            ascending(default, max, 0)?;
        }
        ascending(&heartbeat[1], &session[1], 1)?;

        let assignors = items(values.text("group.consumer.assignors"));
        let assignors: Vec<_> = assignors.map(String::from).collect();
        if assignors.is_empty() {
            return Err(values.invalid("group.consumer.assignors", "Name at least one"));
        }
        let memory_bytes =
            (values.optional("group.coordinator.memory.bytes")).unwrap_or(memory_bytes / 8);
        let policy = values.text("group.consumer.migration.policy");
        Ok(Self {
            memory_bytes_per_core: (memory_bytes / cores as u64).min(MAX_MEMORY_BYTES_PER_CORE)
                as usize,
            initial_rebalance_delay_ms: values.get("group.initial.rebalance.delay.ms"),
            min_session_timeout_ms: values.get("group.min.session.timeout.ms"),
            max_session_timeout_ms: values.get("group.max.session.timeout.ms"),
            max_size: values.get("group.max.size"),
            consumer_max_size: values.get("group.consumer.max.size"),
            assignors,
            upgrades: matches!(policy, "bidirectional" | "upgrade"),
            downgrades: matches!(policy, "bidirectional" | "downgrade"),
            offset_metadata_max_bytes: values.get("offset.metadata.max.bytes"),
            offsets_retention_ms: values.get::<i64>("offsets.retention.minutes") * 60_000,
            offsets_retention_check_interval_ms: values.get("offsets.retention.check.interval.ms"),
            offsets_topic_partitions: values.get("offsets.topic.num.partitions"),
            offsets_topic_replication_factor: values.get("offsets.topic.replication.factor"),
            offsets_topic_segment_bytes: values.get("offsets.topic.segment.bytes"),
        })
    }
}
