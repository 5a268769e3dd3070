//! Which ACLs a request to describe or delete is about.

use std::sync::Arc;

use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;

use super::decode;
use crate::api::cluster::Refusal;
use crate::metadata::Acls;
use crate::model::acl::{Acl, Operation, PatternType, Permission, ResourceType, WILDCARD};

/// In each field with a code.
const ANY: i8 = 1;
/// As a pattern type: the ACLs that take in a resource of the filter's name.
const MATCH: i8 = 2;

/// A field that is `None` lets everything pass.
pub(super) struct Filter<'a> {
    resource_type: Option<ResourceType>,
    pattern_type: Option<PatternType>,
    name: Option<&'a str>,
    names_a_resource: bool,
    principal: Option<&'a str>,
    host: Option<&'a str>,
    operation: Option<Operation>,
    permission: Option<Permission>,
}

fn unless_any<T>(
    field: &str,
    code: i8,
    from_code: fn(i8) -> Option<T>,
) -> Result<Option<T>, Refusal> {
    (code != ANY)
        .then(|| decode(field, code, from_code))
        .transpose()
}

impl<'a> Filter<'a> {
    pub fn read(asked: &'a DeleteAclsFilter) -> Result<Self, Refusal> {
        let (kind, pattern_type) = (asked.resource_type_filter, asked.pattern_type_filter);
        Ok(Self {
            resource_type: unless_any("resource type", kind, ResourceType::from_code)?,
            pattern_type: match pattern_type {
                MATCH => None,
                code => unless_any("pattern type", code, PatternType::from_code)?,
            },
            name: asked.resource_name_filter.as_deref(),
            names_a_resource: pattern_type == MATCH,
            principal: asked.principal_filter.as_deref(),
            host: asked.host_filter.as_deref(),
            operation: unless_any("operation", asked.operation, Operation::from_code)?,
            permission: unless_any("permission", asked.permission_type, Permission::from_code)?,
        })
    }

    /// All that it may admit. Tools delete by naming each ACL, which must not cost a pass each.
    pub fn candidates(&self, acls: &'a Acls) -> Box<dyn Iterator<Item = &'a Arc<Acl>> + 'a> {
        let pattern = (self.resource_type.zip(self.pattern_type).zip(self.name))
            .map(|((kind, pattern_type), name)| (kind, pattern_type, name));
        match (pattern, self.principal) {
            (Some(pattern), Some(principal)) => Box::new(acls.of_both(pattern, principal)),
            (Some(pattern), None) => Box::new(acls.of_pattern(pattern)),
            (None, Some(principal)) => Box::new(acls.of_principal(principal)),
            (None, None) => Box::new(acls.all()),
        }
    }

    pub fn admits(&self, acl: &Acl) -> bool {
        let admits_name = |name: &str| match acl.pattern_type {
            _ if !self.names_a_resource => *acl.name == *name,
            PatternType::Literal => [name, WILDCARD].contains(&&*acl.name),
            PatternType::Prefixed => name.starts_with(&*acl.name),
        };
        self.resource_type.is_none_or(|t| t == acl.resource_type)
            && self.pattern_type.is_none_or(|t| t == acl.pattern_type)
            && self.operation.is_none_or(|o| o == acl.operation)
            && self.permission.is_none_or(|p| p == acl.permission)
            && self.name.is_none_or(admits_name)
            && self.principal.is_none_or(|p| *p == *acl.principal)
            && self.host.is_none_or(|host| *host == *acl.host)
    }
}
