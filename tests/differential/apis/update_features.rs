//! UpdateFeatures. The two brokers have no feature in common, so these name an unknown one.

use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::{UpdateFeaturesRequest, UpdateFeaturesResponse};

use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for UpdateFeaturesResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.error_message = None;
        (self.results.iter_mut()).for_each(|result| result.error_message = None);
    }
}

#[test]
fn an_unknown_feature_cannot_be_upgraded() {
    compare("update-features", |s| {
        let key = FeatureUpdateKey::default().with_feature(text("no.such.feature"));
        let request = |key| UpdateFeaturesRequest::default().with_feature_updates(vec![key]);
        for v in versions::<UpdateFeaturesRequest>() {
            for level in [-1, 0, 1] {
                let update = request(key.clone().with_max_version_level(level));
                s.step(&format!("level {level}"), v, &update);
            }
            s.step("nothing", v, &UpdateFeaturesRequest::default());
        }
        s.step("an unknown type", 2, &request(key.with_upgrade_type(9)));
    });
}
