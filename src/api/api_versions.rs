//! ApiVersions, versions 0 to 5. No feature levels are announced.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};

use super::Context;
use super::table::APIS;

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=5;

const FIRST_VERSION_WITH_SOFTWARE: i16 = 3;

pub(super) async fn handle(
    context: &Context,
    request: ApiVersionsRequest,
    version: i16,
) -> ApiVersionsResponse {
    match check(context, &request, version) {
        Ok(()) => ApiVersionsResponse::default().with_api_keys(
            APIS.iter()
                .map(|api| range(api.key, &api.versions))
                .collect(),
        ),
        Err(error) => ApiVersionsResponse::default().with_error_code(error.code()),
    }
}

/// Sent in the layout of version 0, so that the client can try again with a version that is known.
pub(super) fn unknown_version() -> ApiVersionsResponse {
    ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(vec![range(ApiKey::ApiVersions, &VERSIONS)])
}

fn range(key: ApiKey, versions: &RangeInclusive<i16>) -> ApiVersion {
    ApiVersion::default()
        .with_api_key(key as i16)
        .with_min_version(*versions.start())
        .with_max_version(*versions.end())
}

fn check(
    context: &Context,
    request: &ApiVersionsRequest,
    version: i16,
) -> Result<(), ResponseError> {
    let software = [
        &request.client_software_name,
        &request.client_software_version,
    ];
    if version >= FIRST_VERSION_WITH_SOFTWARE && !software.iter().all(|word| is_plain(word)) {
        return Err(ResponseError::InvalidRequest);
    }
    // A client may say whom it means to reach.
    let shard = &context.shard;
    match (&request.cluster_id, request.node_id) {
        (None, -1) => Ok(()),
        (None, _) | (_, -1) => Err(ResponseError::InvalidRequest),
        (Some(cluster), broker) => {
            let reached = **cluster == shard.image().cluster_id().to_string()
                && broker == shard.broker_id().0;
            reached
                .then_some(())
                .ok_or(ResponseError::RebootstrapRequired)
        }
    }
}

/// Letters and digits, with dots and dashes only between them.
fn is_plain(word: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    word.starts_with(alphanumeric)
        && word.ends_with(alphanumeric)
        && word
            .chars()
            .all(|c| alphanumeric(c) || c == '.' || c == '-')
}
