//! CreateAcls, DescribeAcls and DeleteAcls.

use bobbin::model::acl::Operation::{All, Read, Write};
use bobbin::model::acl::ResourceType::{Cluster, Group, Topic};
use bobbin::model::acl::{Operation, ResourceType};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse,
    DescribeAclsRequest, DescribeAclsResponse,
};

use super::{ANY, allow, compare_secured, denied, exactly, prefixed};
use crate::rig::{Aliases, Normalise, compare, text, versions};

const MATCH: i8 = 2;

impl Normalise for CreateAclsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        (self.results.iter_mut()).for_each(|result| result.error_message = None);
    }
}

impl Normalise for DescribeAclsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.error_message = None;
        for resource in &mut self.resources {
            resource.acls.sort_by_key(|acl| format!("{acl:?}"));
        }
        (self.resources).sort_by_key(|resource| format!("{resource:?}"));
    }
}

impl Normalise for DeleteAclsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        for result in &mut self.filter_results {
            result.error_message = None;
            result.matching_acls.sort_by_key(|acl| format!("{acl:?}"));
        }
    }
}

pub fn creation(acls: impl Into<Vec<AclCreation>>) -> CreateAclsRequest {
    CreateAclsRequest::default().with_creations(acls.into())
}

pub fn deletion(filters: impl IntoIterator<Item = DescribeAclsRequest>) -> DeleteAclsRequest {
    let filters = filters.into_iter().map(|filter| {
        DeleteAclsFilter::default()
            .with_resource_type_filter(filter.resource_type_filter)
            .with_pattern_type_filter(filter.pattern_type_filter)
            .with_resource_name_filter(filter.resource_name_filter)
            .with_principal_filter(filter.principal_filter)
            .with_host_filter(filter.host_filter)
            .with_operation(filter.operation)
            .with_permission_type(filter.permission_type)
    });
    DeleteAclsRequest::default().with_filters(filters.collect())
}

fn all_of(user: &str) -> DescribeAclsRequest {
    DescribeAclsRequest::default()
        .with_resource_type_filter(ANY)
        .with_pattern_type_filter(ANY)
        .with_resource_name_filter(None)
        .with_principal_filter(Some(text(&format!("User:{user}"))))
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY)
}

#[test]
fn without_an_authorizer_security_is_disabled() {
    compare("no-acls", |s| {
        let acl = allow("ann", Read, Topic, "t");
        for v in versions::<CreateAclsRequest>() {
            s.step("creating", v, &creation([acl.clone(), acl.clone()]));
            s.step("describing", v, &exactly(&acl));
            s.step("deleting", v, &deletion([exactly(&acl), all_of("bob")]));
        }
    });
}

#[test]
#[ignore = "needs an authorizer"]
fn filters_find_and_delete_the_same_acls() {
    compare_secured("acl-filters", |s| {
        let (user, name) = (&*s.name("user").0, &*s.name("orders").0);
        let acls = [
            allow(user, Read, Topic, name),
            allow(user, Write, Topic, name).with_host(text("10.0.0.0/8")),
            denied(allow(user, All, Topic, "*")),
            prefixed(allow(user, Read, Topic, name)),
            prefixed(allow(user, Read, Topic, &name[..name.len() - 2])),
            prefixed(allow(user, Read, Topic, &format!("{name}x"))),
            allow(user, Read, Group, name),
        ];
        let named = || all_of(user).with_resource_name_filter(Some(text(name)));
        let filters = [
            ("a host", all_of(user).with_host_filter(Some(text("*")))),
            ("an operation", all_of(user).with_operation(Write as i8)),
            ("denials", all_of(user).with_permission_type(2)),
            (
                "groups",
                all_of(user).with_resource_type_filter(Group as i8),
            ),
            ("prefixes", all_of(user).with_pattern_type_filter(4)),
            ("a name", named()),
            ("a literal", named().with_pattern_type_filter(3)),
            ("a match", named().with_pattern_type_filter(MATCH)),
            ("any match", all_of(user).with_pattern_type_filter(MATCH)),
            ("anybody's name", named().with_principal_filter(None)),
            (
                "anybody's pattern",
                exactly(&acls[3]).with_principal_filter(None),
            ),
            ("one", exactly(&acls[1])),
            ("nobody's", all_of("nobody")),
        ];
        for v in versions::<CreateAclsRequest>() {
            s.step("new ones, twice", v, &creation([&acls[..], &acls].concat()));
            for (label, filter) in &filters {
                s.grant(&acls);
                s.step(label, v, filter);
                s.step(label, v, &deletion([filter.clone(), filter.clone()]));
                s.step("what is left", v, &deletion([all_of(user)]));
                acls.iter().for_each(|acl| s.until_listed(acl, false));
            }
        }
    });
}

#[test]
#[ignore = "needs an authorizer"]
fn a_faulty_acl_is_refused_and_its_neighbour_created() {
    compare_secured("acl-faults", |s| {
        let user = &*s.name("user").0;
        let good = || allow(user, Read, Topic, "t");
        let odd = [
            ("another cluster", allow(user, All, Cluster, "mine")),
            ("no name", good().with_resource_name(text(""))),
            ("no type of principal", good().with_principal(text(user))),
            ("no host", good().with_host(text(""))),
            ("a host's name", good().with_host(text("example.com"))),
            ("too long a mask", good().with_host(text("10.0.0.0/33"))),
            ("a mask on a name", good().with_host(text("host/8"))),
            ("a range of IPv6", good().with_host(text("2001:db8::/32"))),
            ("a code for filters in an ACL", good().with_operation(ANY)),
        ];
        for (label, acl) in odd {
            s.step(label, 3, &creation([acl, good()]));
        }
        let kinds = ResourceType::VARIANTS.iter();
        let each = kinds.flat_map(|&kind| {
            (Operation::VARIANTS.iter()).map(move |&o| allow(user, o, kind, "kafka-cluster"))
        });
        s.step("each code", 3, &creation(Vec::from_iter(each)));
        s.step("all of them", 3, &deletion([all_of(user)]));
    });
}
