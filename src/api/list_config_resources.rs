//! ListConfigResources, v0 and v1. Version 0 lists client metrics, of which there are none.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_config_resources_response::ConfigResource;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::access::Refuse;
use super::cluster::{Cluster, Refusal};
use super::resource::{BROKER, BROKER_LOGGER, GROUP, TOPIC, TYPES};

pub async fn handle(
    cluster: &Cluster,
    request: ListConfigResourcesRequest,
    version: i16,
) -> ListConfigResourcesResponse {
    let (asked, mut response) = (
        request.resource_types,
        ListConfigResourcesResponse::default(),
    );
    if asked.iter().any(|kind| !TYPES.contains(kind)) {
        return response.with_error_code(ResponseError::UnsupportedVersion.code());
    }
    let image = cluster.controller.image();
    let is_asked = |kind: &i8| asked.contains(kind) || (asked.is_empty() && version > 0);
    for kind in TYPES.into_iter().filter(is_asked) {
        let names: Vec<String> = match kind {
            TOPIC => image.topics_by_name("").map(|t| t.name.clone()).collect(),
            BROKER | BROKER_LOGGER => cluster.brokers(&image).map(|b| b.id.to_string()).collect(),
            GROUP => image.configured_groups().cloned().collect(),
            _ => Vec::new(),
        };
        let resource = |name: String| {
            ConfigResource::default()
                .with_resource_type(kind)
                .with_resource_name(name.into())
        };
        (response.config_resources).extend(names.into_iter().map(resource));
    }
    response
}

impl Refuse for ListConfigResourcesRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> ListConfigResourcesResponse {
        ListConfigResourcesResponse::default().with_error_code(refusal.code)
    }
}
