//! Adding and removing ACLs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Decider, Decision};
use crate::metadata::Record;
use crate::model::acl::Acl;

/// With this many in the cluster, a further one is refused.
pub const MAX_ACLS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("The cluster has {MAX_ACLS} ACLs, which is the most. One prefixed ACL can replace many.")]
pub struct TooManyAcls;

impl Decider<'_> {
    /// One that exists already is no error.
    pub fn create_acls(&self, acls: Vec<Arc<Acl>>) -> Decision<Vec<Result<(), TooManyAcls>>> {
        let mut draft = self.draft();
        let create = |acl| {
            if !draft.image.acls().contains(&acl) {
                if draft.image.acls().count() >= MAX_ACLS {
                    return Err(TooManyAcls);
                }
                draft.add(Record::AclCreated(acl));
            }
            Ok(())
        };
        let reply = acls.into_iter().map(create).collect();
        draft.finish(reply)
    }

    pub fn delete_acls(&self, mut acls: Vec<Arc<Acl>>) -> Decision {
        acls.retain(|acl| self.image.acls().contains(acl));
        Decision {
            records: acls.into_iter().map(Record::AclDeleted).collect(),
            reply: (),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::metadata::Image;
    use crate::model::acl::{Operation, PatternType, Permission, ResourceType};

    fn acl(number: usize) -> Arc<Acl> {
        Arc::new(Acl {
            resource_type: ResourceType::Topic,
            pattern_type: PatternType::Literal,
            name: number.to_string().into(),
            principal: "User:ann".into(),
            host: "*".into(),
            operation: Operation::Read,
            permission: Permission::Allow,
        })
    }

    #[test]
    fn at_the_limit_only_a_new_acl_is_refused() {
        let (mut image, config) = (
            Image::default(),
            Config::from_pairs([("cores", "0")]).unwrap(),
        );
        (2..=MAX_ACLS).for_each(|number| image.apply(Record::AclCreated(acl(number))).unwrap());
        let (image, config) = (&image, &config);
        let decision = Decider { image, config }.create_acls([0, 1, 0, 2].map(acl).into());
        assert_eq!(decision.reply, [Ok(()), Err(TooManyAcls), Ok(()), Ok(())]);
        assert_eq!(decision.records, [Record::AclCreated(acl(0))]);
    }
}
