//! Decides what an identity may do, as Kafka's StandardAuthorizer does. It only reads, and runs on
//! any thread.

mod hosts;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use hosts::Hosts;

use super::Identity;
use crate::config::{AclConfig, Config};
use crate::metadata::{Acls, Image, Pattern};
use crate::model::acl::{Acl, CLUSTER_NAME, EVERY_USER, PatternType, Permission, WILDCARD};
pub use crate::model::acl::{Operation, ResourceType};

#[derive(Clone, Copy, Debug)]
pub enum Resource<'a> {
    Cluster,
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
}

impl<'a> Resource<'a> {
    pub fn parts(self) -> (ResourceType, &'a str) {
        match self {
            Self::Cluster => (ResourceType::Cluster, CLUSTER_NAME),
            Self::Topic(name) => (ResourceType::Topic, name),
            Self::Group(name) => (ResourceType::Group, name),
            Self::TransactionalId(name) => (ResourceType::TransactionalId, name),
        }
    }

    /// The operations that Kafka lists for a resource of this type.
    fn operations(self) -> Rights {
        use Operation::*;
        let own: &[_] = match self {
            Self::Cluster => &[Create, Alter, ClusterAction, IdempotentWrite],
            Self::Topic(_) => &[Read, Write, Create, Delete, Alter],
            Self::Group(_) => &[Read, Delete],
            Self::TransactionalId(_) => return Rights::of(&[Describe, Write, TwoPhaseCommit]),
        };
        Rights(Rights::of(own).0 | Rights::of(&[Describe, DescribeConfigs, AlterConfigs]).0)
    }
}

/// A set of operations, each as the bit of its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rights(u16);

impl Rights {
    pub const ALL: Self = Self(u16::MAX);

    fn of(operations: &[Operation]) -> Self {
        Self((operations.iter()).fold(0, |bits, &operation| bits | 1 << operation as u16))
    }

    /// What the ACL allows or denies. Only an allowance implies more than it names.
    fn named_by(acl: &Acl) -> Self {
        use Operation::*;
        match (acl.operation, acl.permission) {
            (All, _) => Self::ALL,
            (own @ (Read | Write | Delete | Alter), Permission::Allow) => {
                Self::of(&[own, Describe])
            }
            (AlterConfigs, Permission::Allow) => Self::of(&[AlterConfigs, DescribeConfigs]),
            (own, _) => Self::of(&[own]),
        }
    }

    #[inline]
    pub fn has(self, operation: Operation) -> bool {
        self.0 & 1 << operation as u16 != 0
    }

    /// As a reply's field of authorized operations has them.
    pub fn field_for(self, resource: Resource) -> i32 {
        (self.0 & resource.operations().0).into()
    }
}

/// Whether the identity may do this. Without an authorizer, anybody may do anything.
pub fn allows(
    config: &Config,
    image: &Image,
    identity: &Identity,
    operation: Operation,
    resource: Resource,
) -> bool {
    Subject::new(config, image.acls(), identity).is_none_or(|s| s.rights(resource).has(operation))
}

/// Somebody whom the ACLs restrict.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    settings: &'a AclConfig,
    acls: &'a Acls,
    identity: &'a Identity,
}

impl<'a> Subject<'a> {
    /// `None` for a super user, and for anybody where there is no authorizer.
    #[inline]
    pub fn new(config: &'a Config, acls: &'a Acls, identity: &'a Identity) -> Option<Self> {
        let settings = config.acl.as_ref()?;
        let is_restricted = !settings.super_users.contains(identity.principal.as_str());
        is_restricted.then_some(Self {
            settings,
            acls,
            identity,
        })
    }

    pub fn rights(self, resource: Resource) -> Rights {
        let (kind, name) = resource.parts();
        let mut patterns = self.acls.covering(kind, name).peekable();
        match patterns.peek() {
            None if self.settings.allow_everyone_if_no_acl_found => Rights::ALL,
            _ => self.rights_under(patterns),
        }
    }

    /// Whether there is a name of a topic that it may write to. The topic need not exist.
    pub fn may_write_to_some_topic(self) -> bool {
        // Only the wildcard takes in the empty name, which so stands for all that no ACL names.
        if self.rights(Resource::Topic("")).has(Operation::Write) {
            return true;
        }
        let own = self.principals().flat_map(|p| self.acls.of_principal(p));
        let mut offers = own.filter(|acl| {
            (acl.resource_type, acl.permission) == (ResourceType::Topic, Permission::Allow)
                && Rights::named_by(acl).has(Operation::Write)
        });
        offers.any(|offer| {
            // That one name is denied leaves the others with that prefix.
            let matters = |&(_, pattern_type, name): &Pattern| {
                [offer.pattern_type, PatternType::Prefixed].contains(&pattern_type)
                    || name == WILDCARD
            };
            let patterns = self.acls.covering(ResourceType::Topic, &offer.name);
            (self.rights_under(patterns.filter(matters))).has(Operation::Write)
        })
    }

    fn rights_under<'p>(self, patterns: impl Iterator<Item = Pattern<'p>>) -> Rights {
        let (mut allowed, mut denied) = (0, 0);
        for pattern in patterns {
            let own = self
                .principals()
                .flat_map(|p| self.acls.of_both(pattern, p));
            for acl in own.filter(|acl| self.is_at_host_of(acl)) {
                match acl.permission {
                    Permission::Allow => allowed |= Rights::named_by(acl).0,
                    Permission::Deny => denied |= Rights::named_by(acl).0,
                }
            }
        }
        Rights(allowed & !denied)
    }

    fn principals(self) -> impl Iterator<Item = &'a str> {
        [self.identity.principal.as_str(), EVERY_USER].into_iter()
    }

    fn is_at_host_of(self, acl: &Arc<Acl>) -> bool {
        Hosts::parse(&acl.host).is_some_and(|hosts| hosts.contains(self.identity.host))
    }
}
