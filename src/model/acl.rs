//! What an ACL says, in Kafka's words and with its codes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// As a literal name it stands for every resource of its type, and as a host for every address.
pub const WILDCARD: &str = "*";
pub const EVERY_USER: &str = "User:*";
/// The only name of a resource of the type [`ResourceType::Cluster`].
pub const CLUSTER_NAME: &str = "kafka-cluster";

/// Defines an enum whose `as i8` gives Kafka's code. Metadata records number the variants by
/// position, so new ones go at the end.
macro_rules! coded {
    ($name:ident { $($variant:ident = $code:literal),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[repr(i8)]
        pub enum $name { $($variant = $code),* }

        impl $name {
            pub const VARIANTS: &[Self] = &[$(Self::$variant),*];

            pub fn from_code(code: i8) -> Option<Self> {
                Self::VARIANTS.iter().copied().find(|&known| known as i8 == code)
            }
        }
    };
}

coded!(ResourceType {
    Topic = 2,
    Group = 3,
    Cluster = 4,
    TransactionalId = 5,
    DelegationToken = 6,
    User = 7,
});

coded!(PatternType {
    Literal = 3,
    Prefixed = 4,
});

coded!(Permission {
    Deny = 2,
    Allow = 3,
});

coded!(Operation {
    All = 2,
    Read = 3,
    Write = 4,
    Create = 5,
    Delete = 6,
    Alter = 7,
    Describe = 8,
    ClusterAction = 9,
    DescribeConfigs = 10,
    AlterConfigs = 11,
    IdempotentWrite = 12,
    CreateTokens = 13,
    DescribeTokens = 14,
    TwoPhaseCommit = 15,
});

/// Lookups rely on the order of the first four fields.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Acl {
    pub resource_type: ResourceType,
    pub pattern_type: PatternType,
    /// Never empty.
    pub name: Arc<str>,
    pub principal: Arc<str>,
    /// [`WILDCARD`], an address, or a range in CIDR notation. Other text matches no client.
    pub host: Arc<str>,
    pub operation: Operation,
    pub permission: Permission,
}

impl Acl {
    /// The resources that it is about.
    pub fn pattern(&self) -> (ResourceType, PatternType, &str) {
        (self.resource_type, self.pattern_type, &self.name)
    }
}
