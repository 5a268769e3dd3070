//! A node as it last registered.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{METADATA_FORMAT, METADATA_FORMATS};
use crate::config::{Config, Listener, LiveConfig, Overrides, Seed, TopicConfig};
use crate::model::{BrokerId, CoreIndex, DirectoryId, Incarnation, NodeId};

/// Each feature, with the lowest and the highest level that this build supports.
pub const FEATURES: [(&str, (i16, i16)); 2] = [
    (METADATA_FORMAT, METADATA_FORMATS),
    // At level 2 clients give each transaction an epoch. Both protocols are served at every level.
    ("transaction.version", (0, 2)),
];

/// One machine. Each of its cores is a broker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub core_count: u16,
    /// By listener name, the advertised address of each core.
    pub listeners: BTreeMap<String, Vec<Address>>,
    /// `broker.rack`.
    pub rack: Option<String>,
    /// The data directories that are online.
    pub directories: Vec<DirectoryId>,
    pub incarnation: Incarnation,
    pub state: NodeState,
    /// The listener on which followers reach this node.
    pub replication_listener: String,
    /// By feature, the lowest and the highest level that the node supports.
    pub features: BTreeMap<String, (i16, i16)>,
    /// Its file turns `write.behind` on for the topics that do not say.
    pub write_behind: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeState {
    /// Starting, stopped or silent. It leads nothing and is in no in-sync set.
    #[default]
    Fenced,
    Active,
    /// About to stop. It leads only the partitions that have no other replica in sync.
    Stopping,
}

/// Where clients reach one core.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl From<&Seed> for Address {
    fn from(seed: &Seed) -> Self {
        Self {
            host: seed.host.clone(),
            port: seed.port,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

impl Node {
    /// This node, as it asks to be registered.
    pub fn configured(config: &Config, directories: Vec<DirectoryId>) -> Self {
        let core_count = u16::try_from(config.cores.len()).expect("each core has a port");
        let addresses = |listener: &Listener| {
            let address = |core| Address {
                host: listener.advertised_host.clone(),
                port: listener.advertised_port_of(CoreIndex(core)),
            };
            let addresses = (0..core_count).map(address).collect();
            (listener.name.clone(), addresses)
        };
        let none = Overrides::new();
        let defaults = TopicConfig::resolve(&LiveConfig::resolve(config, &none, &none), &none);
        Self {
            write_behind: defaults.write_behind,
            id: config.node_id,
            core_count,
            listeners: config.listeners.iter().map(addresses).collect(),
            rack: config.broker_rack.clone(),
            directories,
            replication_listener: config.replication_listener.clone(),
            features: FEATURES.map(|(name, levels)| (name.into(), levels)).into(),
            ..Self::default()
        }
    }

    pub fn can_hold_replicas(&self) -> bool {
        self.core_count > 0 && !self.directories.is_empty()
    }

    pub fn is_active(&self) -> bool {
        self.state == NodeState::Active
    }

    /// A feature that the node does not know can only be off.
    pub fn levels(&self, feature: &str) -> (i16, i16) {
        self.features.get(feature).copied().unwrap_or((0, 0))
    }

    pub fn supports(&self, feature: &str, level: i16) -> bool {
        let (lowest, highest) = self.levels(feature);
        (lowest..=highest).contains(&level)
    }

    pub fn cores(&self) -> impl Iterator<Item = CoreIndex> + use<> {
        (0..self.core_count).map(CoreIndex)
    }

    pub fn brokers(&self) -> impl Iterator<Item = BrokerId> + use<> {
        let id = self.id;
        self.cores().map(move |core| BrokerId::of(id, core))
    }

    pub fn address(&self, listener: &str, core: CoreIndex) -> Option<&Address> {
        self.listeners.get(listener)?.get(usize::from(core.0))
    }

    /// Never absent, so that rack-aware tools do not put two replicas on cores of one node.
    pub fn advertised_rack(&self) -> Cow<'_, str> {
        match &self.rack {
            Some(rack) => Cow::Borrowed(rack),
            None => Cow::Owned(format!("node-{}", self.id)),
        }
    }
}
