//! DeleteAcls. The reply waits for the commit, and until this node has stopped using those ACLs.
//!
//! The filters are applied here, so that a long search cannot hold up the controller.

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::delete_acls_response::{
    DeleteAclsFilterResult, DeleteAclsMatchingAcl,
};
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};

use super::filter::Filter;
use super::{check_request, text};
use crate::api::access::Refuse;
use crate::api::cluster::{Cluster, Refusal};
use crate::controller::MAX_ACLS;
use crate::metadata::Acls;
use crate::model::acl::Acl;

/// Once a request's filters have looked at this many ACLs, or have found [`MAX_ACLS`], its further
/// filters are refused.
const MAX_EXAMINED: usize = 100 * MAX_ACLS;

type Found = Result<Vec<Arc<Acl>>, Refusal>;

pub async fn handle(
    cluster: &Cluster,
    request: DeleteAclsRequest,
    version: i16,
) -> DeleteAclsResponse {
    match delete(cluster, &request.filters).await {
        Ok(found) => respond(found.into_iter()),
        Err(refusal) => request.refuse(refusal, version),
    }
}

async fn delete(cluster: &Cluster, filters: &[DeleteAclsFilter]) -> Result<Vec<Found>, Refusal> {
    check_request(cluster, filters.len())?;
    let image = (cluster.fresh_image().await).map_err(|_| Refusal::timed_out())?;
    let found = search(image.acls(), filters);
    let distinct = BTreeSet::from_iter(found.iter().flatten().flatten().cloned());
    let deleted = cluster.controller.delete_acls(Vec::from_iter(distinct));
    deleted.await.map_err(|_| Refusal::timed_out())?;
    Ok(found)
}

fn search(acls: &Acls, filters: &[DeleteAclsFilter]) -> Vec<Found> {
    let (mut examined, mut total) = (0, 0);
    let apply = |asked| {
        if examined >= MAX_EXAMINED || total >= MAX_ACLS {
            let message = "The filters before this one took in too many ACLs; send it again.";
            return Err(Refusal::new(ResponseError::PolicyViolation, message));
        }
        let filter = Filter::read(asked)?;
        let candidates = filter.candidates(acls).inspect(|_| examined += 1);
        let found = Vec::from_iter(candidates.filter(|acl| filter.admits(acl)).cloned());
        total += found.len();
        Ok(found)
    };
    filters.iter().map(apply).collect()
}

fn respond(outcomes: impl Iterator<Item = Found>) -> DeleteAclsResponse {
    let deleted = |acl: Arc<Acl>| {
        DeleteAclsMatchingAcl::default()
            .with_error_message(None)
            .with_resource_type(acl.resource_type as i8)
            .with_pattern_type(acl.pattern_type as i8)
            .with_resource_name(text(&acl.name))
            .with_principal(text(&acl.principal))
            .with_host(text(&acl.host))
            .with_operation(acl.operation as i8)
            .with_permission_type(acl.permission as i8)
    };
    let results = outcomes.map(|outcome| match outcome {
        Ok(acls) => DeleteAclsFilterResult::default()
            .with_error_message(None)
            .with_matching_acls(acls.into_iter().map(deleted).collect()),
        Err(refusal) => DeleteAclsFilterResult::default()
            .with_error_code(refusal.code)
            .with_error_message(Some(refusal.message)),
    });
    DeleteAclsResponse::default().with_filter_results(results.collect())
}

impl Refuse for DeleteAclsRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> DeleteAclsResponse {
        respond(std::iter::repeat_n(Err(refusal), self.filters.len()))
    }
}
