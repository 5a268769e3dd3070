//! DescribeAcls, from this node's image.

use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use super::filter::Filter;
use super::{check_request, text};
use crate::api::access::Refuse;
use crate::api::cluster::{Cluster, Refusal};

pub async fn handle(
    cluster: &Cluster,
    request: DescribeAclsRequest,
    version: i16,
) -> DescribeAclsResponse {
    match describe(cluster, request.clone()) {
        Ok(resources) => DescribeAclsResponse::default().with_resources(resources),
        Err(refusal) => request.refuse(refusal, version),
    }
}

fn describe(
    cluster: &Cluster,
    request: DescribeAclsRequest,
) -> Result<Vec<DescribeAclsResource>, Refusal> {
    check_request(cluster, 1)?;
    let asked = DeleteAclsFilter::default()
        .with_resource_type_filter(request.resource_type_filter)
        .with_resource_name_filter(request.resource_name_filter)
        .with_pattern_type_filter(request.pattern_type_filter)
        .with_principal_filter(request.principal_filter)
        .with_host_filter(request.host_filter)
        .with_operation(request.operation)
        .with_permission_type(request.permission_type);
    let image = cluster.controller.image();
    let filter = Filter::read(&asked)?;
    let found = Vec::from_iter((filter.candidates(image.acls())).filter(|acl| filter.admits(acl)));
    let resources = found.chunk_by(|a, b| a.pattern() == b.pattern());
    let resources = resources.map(|acls| {
        let (kind, pattern_type, name) = acls[0].pattern();
        let entries = acls.iter().map(|acl| {
            AclDescription::default()
                .with_principal(text(&acl.principal))
                .with_host(text(&acl.host))
                .with_operation(acl.operation as i8)
                .with_permission_type(acl.permission as i8)
        });
        DescribeAclsResource::default()
            .with_resource_type(kind as i8)
            .with_pattern_type(pattern_type as i8)
            .with_resource_name(text(name))
            .with_acls(entries.collect())
    });
    Ok(resources.collect())
}

impl Refuse for DescribeAclsRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> DescribeAclsResponse {
        DescribeAclsResponse::default()
            .with_error_code(refusal.code)
            .with_error_message(Some(refusal.message))
    }
}
