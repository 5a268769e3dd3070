//! A node as it last registered.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{BrokerId, CoreIndex, DirectoryId, NodeId};

/// One machine. Each of its cores is a broker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub core_count: u16,
    /// By listener name, the advertised address of each core.
    pub listeners: BTreeMap<String, Vec<Address>>,
    /// `broker.rack`.
    pub rack: Option<String>,
    /// The data directories that are online.
    pub directories: Vec<DirectoryId>,
}

/// Where clients reach one core.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Node {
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
