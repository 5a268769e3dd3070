//! CreateAcls. The reply waits for the commit, and until this node enforces the new ACLs.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};

use super::{check_request, decode};
use crate::api::access::Refuse;
use crate::api::cluster::{Cluster, Refusal};
use crate::api::outcomes::Outcomes;
use crate::api::resource::invalid;
use crate::config::Shown;
use crate::controller::TooManyAcls;
use crate::model::acl::{Acl, CLUSTER_NAME, Operation, PatternType, Permission, ResourceType};
use crate::security::acl::Hosts;

/// An ACL whose name, principal and host are longer together is refused.
const MAX_ACL_BYTES: usize = 2048;

pub async fn handle(
    cluster: &Cluster,
    request: CreateAclsRequest,
    version: i16,
) -> CreateAclsResponse {
    if let Err(refusal) = check_request(cluster, request.creations.len()) {
        return request.refuse(refusal, version);
    }
    let (acls, outcomes) = Outcomes::split(request.creations.iter().map(read));
    match cluster.controller.create_acls(acls).await {
        Ok(created) => respond(outcomes.join(created)),
        Err(_) => request.refuse(Refusal::timed_out(), version),
    }
}

fn read(asked: &AclCreation) -> Result<Arc<Acl>, Refusal> {
    if asked.resource_name.len() + asked.principal.len() + asked.host.len() > MAX_ACL_BYTES {
        let message =
            format!("An ACL's name, principal and host have at most {MAX_ACL_BYTES} bytes.");
        return Err(invalid(message));
    }
    let pattern_type = asked.resource_pattern_type;
    let acl = Acl {
        resource_type: decode(
            "resource type",
            asked.resource_type,
            ResourceType::from_code,
        )?,
        pattern_type: decode("pattern type", pattern_type, PatternType::from_code)?,
        name: asked.resource_name.as_str().into(),
        principal: asked.principal.as_str().into(),
        host: asked.host.as_str().into(),
        operation: decode("operation", asked.operation, Operation::from_code)?,
        permission: decode("permission", asked.permission_type, Permission::from_code)?,
    };
    let fault = if acl.resource_type == ResourceType::Cluster && *acl.name != *CLUSTER_NAME {
        format!("The cluster's only name is {CLUSTER_NAME}.")
    } else if acl.name.is_empty() {
        "The resource's name is empty.".into()
    } else if !acl.principal.contains(':') {
        let principal = Shown(&acl.principal);
        format!("The principal '{principal}' lacks its type. Write it like User:alice.")
    } else if acl.host.is_empty() {
        "The host is empty. Give * for every host.".into()
    } else if acl.host.contains('/') && Hosts::parse(&acl.host).is_none() {
        let host = Shown(&acl.host);
        format!("The host '{host}' is not a range like 10.0.0.0/8.")
    } else {
        return Ok(Arc::new(acl));
    };
    Err(invalid(fault))
}

fn respond(outcomes: impl Iterator<Item = Result<(), Refusal>>) -> CreateAclsResponse {
    let results = outcomes.map(Refusal::fields).map(|(code, message)| {
        AclCreationResult::default()
            .with_error_code(code)
            .with_error_message(message)
    });
    CreateAclsResponse::default().with_results(results.collect())
}

impl Refuse for CreateAclsRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> CreateAclsResponse {
        respond(std::iter::repeat_n(Err(refusal), self.creations.len()))
    }
}

impl From<TooManyAcls> for Refusal {
    fn from(error: TooManyAcls) -> Self {
        Self::new(ResponseError::PolicyViolation, error)
    }
}
