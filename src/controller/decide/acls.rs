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
