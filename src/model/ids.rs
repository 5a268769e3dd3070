//! The names of things in a cluster.

use std::fmt;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::number;

number! {
    /// One machine: `node.id`, below [`BrokerId::CORE_STRIDE`].
    NodeId(i32)
}

number! {
    /// A core's place in its node's `cores` list, from 0. Not a CPU number.
    CoreIndex(u16)
}

number! {
    /// One core of one node, as clients see it.
    BrokerId(i32)
}

impl BrokerId {
    /// The distance between the ids of a node's cores.
    pub const CORE_STRIDE: i32 = 10_000;

    pub fn of(node: NodeId, core: CoreIndex) -> Self {
        Self(node.0 + Self::CORE_STRIDE * i32::from(core.0))
    }

    /// The node and core, unless no core can have this id.
    pub fn split(self) -> Option<(NodeId, CoreIndex)> {
        let id = u32::try_from(self.0).ok()?;
        let stride = Self::CORE_STRIDE as u32;
        let core = u16::try_from(id / stride).ok()?;
        Some((NodeId((id % stride) as i32), CoreIndex(core)))
    }
}

number! {
    /// One run of a node. The controller gives each registration a greater one.
    Incarnation(u64)
}

number! {
    /// An idempotent producer.
    ProducerId(i64)
}

impl ProducerId {
    /// What the batches of a producer without idempotence carry.
    pub const NONE: Self = Self(-1);
}

/// From the system's generator, so it also serves as a secret.
pub fn random_uuid() -> Uuid {
    #[cfg(all(test, feature = "broker"))]
    if crate::sim::world::is_running() {
        return uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
    }
    Uuid::new_v4()
}

/// Defines a random 128-bit id that prints as Kafka prints its own.
macro_rules! unique_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub Uuid);

        impl $name {
            pub fn random() -> Self {
                loop {
                    let id = Self(random_uuid());
                    // Command-line tools would take it for an option.
                    if !id.to_string().starts_with('-') {
                        return id;
                    }
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&URL_SAFE_NO_PAD.encode(self.0))
            }
        }
    };
}

unique_id! {
    /// Chosen when a cluster forms.
    ClusterId
}

unique_id! {
    /// Chosen when a data directory is first used, so that a wiped disk has another.
    DirectoryId
}

unique_id! {
    /// A topic that is deleted and created again gets another.
    TopicId
}

/// One partition of one topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartitionId {
    pub topic: TopicId,
    pub index: i32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_id_names_its_node_and_core() {
        let id = BrokerId::of(NodeId(7), CoreIndex(3));
        assert_eq!(id, BrokerId(30_007));
        assert_eq!(id.split(), Some((NodeId(7), CoreIndex(3))));
        assert_eq!(BrokerId(-1).split(), None);
    }
}
