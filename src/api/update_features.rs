//! UpdateFeatures, v0 to v2. All the updates are made, or none.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::update_features_response::UpdatableFeatureResult;
use kafka_protocol::messages::{UpdateFeaturesRequest, UpdateFeaturesResponse};

use super::access::Refuse;
use super::cluster::{Cluster, Refusal};
use crate::controller::FeatureUpdate;

const UPGRADE: i8 = 1;
const SAFE_DOWNGRADE: i8 = 2;
const UNSAFE_DOWNGRADE: i8 = 3;

pub async fn handle(
    cluster: &Cluster,
    request: UpdateFeaturesRequest,
    version: i16,
) -> UpdateFeaturesResponse {
    let outcome = update(cluster, &request).await;
    let is_listed = version < 2 && outcome.is_ok();
    let results = (request.feature_updates.into_iter().filter(|_| is_listed))
        .map(|key| UpdatableFeatureResult::default().with_feature(key.feature));
    let (code, message) = Refusal::fields(outcome);
    UpdateFeaturesResponse::default()
        .with_error_code(code)
        .with_error_message(message)
        .with_results(results.collect())
}

async fn update(cluster: &Cluster, request: &UpdateFeaturesRequest) -> Result<(), Refusal> {
    let updates = request
        .feature_updates
        .iter()
        .map(read)
        .collect::<Result<_, _>>()?;
    let answer = cluster
        .controller
        .update_features(updates, request.validate_only);
    (answer.await?).map_err(|error| Refusal::new(ResponseError::InvalidUpdateVersion, error))
}

fn read(key: &FeatureUpdateKey) -> Result<FeatureUpdate, Refusal> {
    let allow_downgrade = match key.upgrade_type {
        // Version 0 has only the flag.
        UPGRADE => key.allow_downgrade,
        SAFE_DOWNGRADE | UNSAFE_DOWNGRADE => true,
        other => {
            let message = format!("There is no upgrade type {other}.");
            return Err(Refusal::new(ResponseError::InvalidUpdateVersion, message));
        }
    };
    if key.max_version_level < 1 && !allow_downgrade {
        let message = "A level below 1 turns a feature off, which takes a downgrade.";
        return Err(Refusal::new(ResponseError::InvalidUpdateVersion, message));
    }
    Ok(FeatureUpdate {
        name: key.feature.to_string(),
        level: key.max_version_level,
        allow_downgrade,
    })
}

impl Refuse for UpdateFeaturesRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> UpdateFeaturesResponse {
        UpdateFeaturesResponse::default()
            .with_error_code(refusal.code)
            .with_error_message(Some(refusal.message))
    }
}
