//! The settings of a node, its topics and its groups.
//!
//! `table/` lists every key with its type, range and default. A [`Config`] exists only once all
//! its values were checked, alone and against each other, and never changes afterwards. What
//! clients can change is in a [`LiveConfig`], which topics and groups inherit from.

mod acl;
mod alter;
mod coordinator;
mod describe;
mod directories;
mod error;
mod group;
mod kind;
mod limits;
mod listeners;
mod live;
mod machine;
mod protocols;
mod quorum;
mod sasl;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod throttled;
mod topic;
mod transactions;
mod values;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use acl::AclConfig;
pub use alter::{Edit, Scope};
pub use coordinator::CoordinatorConfig;
pub use describe::{ConfigSource, DescribedSetting, Origin};
pub use error::{ConfigError, Shown};
pub use group::GroupConfig;
pub use kind::ValueType;
pub use limits::{ConnectionLimits, Intake, LimitConfig};
pub use listeners::Listener;
pub use live::LiveConfig;
pub use machine::cpu_range;
pub use protocols::{Protocols, SecurityProtocol};
pub use quorum::{QuorumConfig, Roles, Seed};
pub use sasl::SaslSettings;
pub use table::reference;
pub use throttled::ThrottledReplicas;
pub use topic::{CleanupPolicy, TimestampType, TopicConfig};
pub use transactions::TransactionConfig;
pub use values::is_secret;

use crate::model::NodeId;
use listeners::Listeners;
use machine::Machine;
use source::Entry;
use values::Values;

/// The settings that clients gave one topic, group or node, or the cluster.
pub type Overrides = BTreeMap<String, String>;

/// A greater `fetch.max.bytes` counts as this: records and framing must fit a reply's 31-bit length.
const MAX_FETCH_BYTES: usize = 1 << 30;

/// A longer time counts as this one, which can be added to any instant.
const NEVER: Duration = Duration::from_secs(u32::MAX as u64);

/// Whether a node with these dynamic settings is to be emptied.
pub fn is_draining(node: &Overrides) -> bool {
    (node.get(table::DRAIN)).is_some_and(|text| text.trim().eq_ignore_ascii_case("true"))
}

/// The active settings of a node that only a restart changes.
/// `docs/configuration.md` describes each. Its `Debug` shows no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub node_id: NodeId,
    pub broker_rack: Option<String>,
    /// The CPU of each core. Empty only without the broker role; a CPU may repeat.
    pub cores: Vec<usize>,
    pub core_port_stride: u16,
    /// For all cores together.
    pub memory_bytes: u64,
    /// For each core in each directory. `None` leaves the choice to storage.
    pub journal_bytes: Option<u64>,
    pub journal_accept_loss: bool,
    /// Never empty.
    pub log_dirs: Vec<PathBuf>,
    /// One of `log_dirs`, or a directory of its own.
    pub metadata_log_dir: PathBuf,
    /// Those that serve clients. Empty only without the broker role.
    pub listeners: Vec<Listener>,
    /// The first is the one that other nodes are told.
    pub controller_listeners: Vec<Listener>,
    /// The name of the one of `listeners` that followers connect to.
    pub replication_listener: String,
    /// Of all those listeners, and of the one that the controllers are dialled on.
    pub protocols: Protocols,
    pub quorum: QuorumConfig,
    /// A node that the controller does not hear for this long is fenced.
    pub broker_session_timeout: Duration,
    pub metrics_listener: Option<SocketAddr>,
    pub auto_create_topics_enable: bool,
    pub delete_topic_enable: bool,
    pub num_partitions: i32,
    /// `None` means 3, or the number of nodes if fewer.
    pub default_replication_factor: Option<i16>,
    pub replica_lag_time_max: Duration,
    /// Whether a consumer is sent to a replica in its rack.
    pub fetch_from_followers: bool,
    pub auto_leader_rebalance_enable: bool,
    pub leader_imbalance_check_interval: Duration,
    pub controlled_shutdown_enable: bool,
    pub auto_balance_enable: bool,
    pub socket_request_max_bytes: usize,
    pub socket_listen_backlog_size: i32,
    /// `i64::MAX` where the setting is negative, which means never.
    pub connections_max_idle_ms: u64,
    pub slow_request_threshold: Duration,
    pub fetch_max_bytes: usize,
    pub max_incremental_fetch_session_cache_slots: usize,
    pub max_request_partition_size_limit: usize,
    pub log_retention_check_interval_ms: u64,
    pub log_cleaner_enable: bool,
    pub limits: LimitConfig,
    /// For the whole node. At 0 nothing is scrubbed.
    pub log_scrub_bytes_per_second: u64,
    pub log_scrub_interval_ms: u64,
    pub groups: CoordinatorConfig,
    pub transactions: TransactionConfig,
    /// `None` without an authorizer.
    pub acl: Option<AclConfig>,
    /// The keys that were given and have no effect, sorted, and safe to log.
    pub inactive: Vec<String>,
    values: Values,
}

impl Config {
    /// Reads a properties file, and then `overrides`, each of which is `KEY=VALUE`.
    pub fn load(file: Option<&Path>, overrides: &[String]) -> Result<Self, ConfigError> {
        let mut entries = file.map(Entry::from_file).transpose()?.unwrap_or_default();
        for argument in overrides {
            entries.push(Entry::from_argument(argument)?);
        }
        Self::new(&entries, &Machine::probe()?)
    }

    /// Like [`Self::load`], from keys and values.
    pub fn from_pairs<K: AsRef<str>, V: AsRef<str>>(
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, ConfigError> {
        let entry = |(key, value): (K, V)| Entry::new(key.as_ref(), value.as_ref());
        let entries: Vec<_> = pairs.into_iter().map(entry).collect();
        Self::new(&entries, &Machine::probe()?)
    }

    fn new(entries: &[Entry], machine: &Machine) -> Result<Self, ConfigError> {
        let mut values = Values::check(entries)?;
        // A file for one role has odd listeners too, but its roles are the cause.
        let roles = Roles::new(&values)?;
        let node_id = quorum::node_id(&values)?;
        let (cores, memory_bytes) = machine.share(&values)?;
        let (log_dirs, metadata_log_dir) = directories::directories(&mut values)?;
        let listeners = Listeners::new(&values, roles, cores.len(), &machine.host_name)?;
        protocols::note_unused(&mut values, &listeners.protocols);
        let quorum = QuorumConfig::new(&mut values, node_id, &listeners, &machine.host_name)?;
        let max_idle_ms: i64 = values.get("connections.max.idle.ms");
        let groups = CoordinatorConfig::new(&values, memory_bytes, cores.len())?;
        let config = Self {
            node_id,
            broker_rack: values.optional("broker.rack"),
            cores: if roles.broker { cores } else { Vec::new() },
            core_port_stride: values.get("core.port.stride"),
            memory_bytes,
            journal_bytes: values.optional("journal.bytes"),
            journal_accept_loss: values.get("journal.accept.loss"),
            log_dirs,
            metadata_log_dir,
            listeners: listeners.clients,
            controller_listeners: listeners.controllers,
            replication_listener: listeners.replication,
            protocols: listeners.protocols,
            quorum,
            broker_session_timeout: quorum::session(&values)?.0,
            metrics_listener: listeners.metrics,
            auto_create_topics_enable: values.get("auto.create.topics.enable"),
            delete_topic_enable: values.get("delete.topic.enable"),
            num_partitions: values.get("num.partitions"),
            default_replication_factor: values.optional("default.replication.factor"),
            replica_lag_time_max: Duration::from_millis(values.get("replica.lag.time.max.ms"))
                .min(NEVER),
            fetch_from_followers: !values.text("replica.selector.class").is_empty(),
            auto_leader_rebalance_enable: values.get("auto.leader.rebalance.enable"),
            leader_imbalance_check_interval: Duration::from_secs(
                values.get("leader.imbalance.check.interval.seconds"),
            )
            .min(NEVER),
            controlled_shutdown_enable: values.get("controlled.shutdown.enable"),
            auto_balance_enable: values.get("auto.replica.balance.enable"),
            socket_request_max_bytes: values.get("socket.request.max.bytes"),
            socket_listen_backlog_size: values.get("socket.listen.backlog.size"),
            connections_max_idle_ms: max_idle_ms.try_into().unwrap_or(i64::MAX as u64),
            slow_request_threshold: Duration::from_millis(values.get("slow.request.threshold.ms")),
            fetch_max_bytes: values.get::<usize>("fetch.max.bytes").min(MAX_FETCH_BYTES),
            max_incremental_fetch_session_cache_slots: values
                .get("max.incremental.fetch.session.cache.slots"),
            max_request_partition_size_limit: values.get("max.request.partition.size.limit"),
            log_retention_check_interval_ms: values.get("log.retention.check.interval.ms"),
            log_cleaner_enable: values.get("log.cleaner.enable"),
            limits: LimitConfig::new(&values),
            log_scrub_bytes_per_second: values.get("log.scrub.bytes.per.second"),
            log_scrub_interval_ms: values.get("log.scrub.interval.ms"),
            groups,
            transactions: TransactionConfig::new(&values),
            acl: AclConfig::new(&mut values)?,
            inactive: values.inactive.iter().cloned().collect(),
            values,
        };
        config.check_sasl_is_used()?;
        let none = Overrides::new();
        let live = LiveConfig::resolve(&config, &none, &none);
        alter::check_drain(&live)?;
        live.connections.check()?;
        topic::check_defaults(&live)?;
        Ok(config)
    }
}
