//! The replicas of a topic that a throttle applies to.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::kind::items;
use crate::model::{BrokerId, NodeId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ThrottledReplicas {
    #[default]
    None,
    All,
    /// Partition indexes with their nodes.
    Listed(Arc<BTreeSet<(i32, NodeId)>>),
}

impl ThrottledReplicas {
    /// From a checked value. A broker id counts for its node, and a number too large to name
    /// anything names nothing.
    pub(super) fn parse(text: &str) -> Self {
        let replica = |item: &str| {
            let (index, broker) = item.split_once(':')?;
            let (node, _) = BrokerId(broker.parse().ok()?).split()?;
            Some((index.parse().ok()?, node))
        };
        match text {
            "" => Self::None,
            "*" => Self::All,
            _ => Self::Listed(Arc::new(items(text).filter_map(replica).collect())),
        }
    }

    pub fn contains(&self, index: i32, node: NodeId) -> bool {
        match self {
            Self::None => false,
            Self::All => true,
            Self::Listed(replicas) => replicas.contains(&(index, node)),
        }
    }
}
