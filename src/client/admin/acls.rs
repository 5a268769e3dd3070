//! Who may do what.

use kafka_protocol::messages::{
    CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest, create_acls_request::AclCreation,
    delete_acls_request::DeleteAclsFilter,
};
use serde::Serialize;

use super::{
    Admin,
    calls::{Fault, Whom, check, coded, since, wire},
};
use crate::client::Pending;

/// In a filter, for each of the coded fields.
const ANY: i8 = 1;

/// Allows or denies one operation on some resources to one principal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Acl {
    pub resource_type: ResourceType,
    /// `*` is every resource of the type. The cluster's name is `kafka-cluster`.
    pub name: String,
    pub pattern: Pattern,
    /// Such as `User:alice`, or `User:*` for everybody.
    pub principal: String,
    /// The client's IP address, or `*`.
    pub host: String,
    pub operation: Operation,
    pub permission: Permission,
}

coded! {
    /// What an ACL guards.
    ResourceType {
        Topic = 2 "topic",
        Group = 3 "group",
        Cluster = 4 "cluster",
        TransactionalId = 5 "transactional-id",
        DelegationToken = 6 "delegation-token",
        User = 7 "user",
    }
}

coded! {
    /// How an ACL's name is compared with a resource's.
    Pattern {
        Literal = 3 "literal",
        Prefixed = 4 "prefixed",
    }
}

coded! {
    /// What a principal does to a resource.
    Operation {
        All = 2 "all",
        Read = 3 "read",
        Write = 4 "write",
        Create = 5 "create",
        Delete = 6 "delete",
        Alter = 7 "alter",
        Describe = 8 "describe",
        ClusterAction = 9 "cluster-action",
        DescribeConfigs = 10 "describe-configs",
        AlterConfigs = 11 "alter-configs",
        IdempotentWrite = 12 "idempotent-write",
        CreateTokens = 13 "create-tokens",
        DescribeTokens = 14 "describe-tokens",
        TwoPhaseCommit = 15 "two-phase-commit",
    }
}

coded! {
    /// An ACL that denies wins over any that allow.
    Permission {
        Deny = 2 "deny",
        Allow = 3 "allow",
    }
}

impl Acl {
    /// Whether it concerns the resource of its type that has this name.
    pub fn applies_to(&self, name: &str) -> bool {
        match self.pattern {
            Pattern::Literal => self.name == name || self.name == "*",
            Pattern::Prefixed => name.starts_with(&self.name),
        }
    }
}

impl Admin {
    /// Every ACL, sorted.
    pub fn list_acls(&self) -> Pending<Vec<Acl>> {
        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(ANY)
            .with_resource_name_filter(None)
            .with_pattern_type_filter(ANY)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(ANY)
            .with_permission_type(ANY);
        self.run(async move |calls| {
            let listed = calls.ask("list the ACLs", Whom::Any, since(1, &request), |reply| {
                check(reply.error_code, &reply.error_message)?;
                let mut acls = Vec::new();
                for resource in &reply.resources {
                    for acl in &resource.acls {
                        acls.push(Acl {
                            resource_type: ResourceType::from_code(resource.resource_type)?,
                            name: resource.resource_name.to_string(),
                            pattern: Pattern::from_code(resource.pattern_type)?,
                            principal: acl.principal.to_string(),
                            host: acl.host.to_string(),
                            operation: Operation::from_code(acl.operation)?,
                            permission: Permission::from_code(acl.permission_type)?,
                        });
                    }
                }
                acls.sort();
                Ok(acls)
            });
            listed.await
        })
    }

    /// One that exists already counts as created. If one is refused, the others may be created.
    pub fn create_acls(&self, acls: impl IntoIterator<Item = Acl>) -> Pending<()> {
        let creations = acls.into_iter().map(|acl| {
            AclCreation::default()
                .with_resource_type(acl.resource_type as i8)
                .with_resource_name(wire(&acl.name))
                .with_resource_pattern_type(acl.pattern as i8)
                .with_principal(wire(&acl.principal))
                .with_host(wire(&acl.host))
                .with_operation(acl.operation as i8)
                .with_permission_type(acl.permission as i8)
        });
        let request = CreateAclsRequest::default().with_creations(creations.collect());
        self.run(async move |calls| {
            let created = calls.ask("create the ACLs", Whom::Any, since(1, &request), |reply| {
                if reply.results.len() != request.creations.len() {
                    return Err(Fault::Mismatched);
                }
                (reply.results.iter()).try_for_each(|it| check(it.error_code, &it.error_message))
            });
            created.await
        })
    }

    /// Deletes exactly these, and counts those of them that existed.
    pub fn delete_acls(&self, acls: impl IntoIterator<Item = Acl>) -> Pending<usize> {
        let filters = acls.into_iter().map(|acl| {
            DeleteAclsFilter::default()
                .with_resource_type_filter(acl.resource_type as i8)
                .with_resource_name_filter(Some(wire(&acl.name)))
                .with_pattern_type_filter(acl.pattern as i8)
                .with_principal_filter(Some(wire(&acl.principal)))
                .with_host_filter(Some(wire(&acl.host)))
                .with_operation(acl.operation as i8)
                .with_permission_type(acl.permission as i8)
        });
        let request = DeleteAclsRequest::default().with_filters(filters.collect());
        self.run(async move |calls| {
            let deleted = calls.ask("delete the ACLs", Whom::Any, since(1, &request), |reply| {
                let mut count = 0;
                for result in &reply.filter_results {
                    check(result.error_code, &result.error_message)?;
                    for acl in &result.matching_acls {
                        check(acl.error_code, &acl.error_message)?;
                        count += 1;
                    }
                }
                Ok(count)
            });
            deleted.await
        })
    }
}
