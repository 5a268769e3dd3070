//! ApiVersions, versions 0 to 5. From version 3 it also tells the feature levels.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};

use super::Context;
use super::table::APIS;
use crate::peer::version::FEATURES;
use crate::protocol::{RequestHeader, decode_request, encode_response};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=5;

const FIRST_VERSION_WITH_SOFTWARE: i16 = 3;

/// Older Java clients fail on a supported range that begins at 0 (KAFKA-17011).
const FIRST_VERSION_WITH_LEVEL_ZERO: i16 = 4;

pub(super) async fn handle(
    context: &Context,
    request: ApiVersionsRequest,
    version: i16,
) -> ApiVersionsResponse {
    match check(context, &request, version) {
        Ok(()) => features(context, version).with_api_keys(
            APIS.iter()
                .map(|api| range(api.key, &api.versions))
                .collect(),
        ),
        Err(error) => ApiVersionsResponse::default().with_error_code(error.code()),
    }
}

/// The reply to a frame that comes before a login, if it is this request.
pub async fn before_login(context: &Context, frame: &[u8]) -> Option<anyhow::Result<Vec<u8>>> {
    let (header, body) = RequestHeader::parse(frame).ok()?;
    let answer = async {
        let (mut reply, version) = (Vec::new(), header.version);
        let (version, response) = match VERSIONS.contains(&version) {
            true => (
                version,
                handle(context, decode_request(body, version)?, version).await,
            ),
            false => (0, unknown_version()),
        };
        encode_response(&mut reply, header.correlation_id, version, &response)?;
        Ok(reply)
    };
    match header.api_key {
        ApiKey::ApiVersions => Some(answer.await),
        _ => None,
    }
}

fn features(context: &Context, version: i16) -> ApiVersionsResponse {
    let supported = FEATURES.map(|(name, (lowest, highest))| {
        SupportedFeatureKey::default()
            .with_name(name.into())
            .with_min_version(lowest)
            .with_max_version(highest)
    });
    let mut supported = Vec::from(supported);
    supported.retain(|feature| feature.min_version > 0 || version >= FIRST_VERSION_WITH_LEVEL_ZERO);
    // Clients keep the levels with the highest epoch, so it must not be newer than the image.
    let controller = &context.cluster.controller;
    let (epoch, image) = (controller.applied(), controller.image());
    let finalized = image.features().map(|(name, level)| {
        FinalizedFeatureKey::default()
            .with_name(name.to_owned().into())
            .with_min_version_level(level)
            .with_max_version_level(level)
    });
    ApiVersionsResponse::default()
        .with_supported_features(supported)
        .with_finalized_features_epoch(epoch as i64)
        .with_finalized_features(finalized.collect())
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
