//! DescribeCluster, v0 to v2.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use super::access::Access;
use super::cluster::Cluster;
use crate::security::acl::Resource;

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub async fn handle(
    cluster: &Cluster,
    access: &Access,
    request: DescribeClusterRequest,
    _version: i16,
) -> DescribeClusterResponse {
    if request.endpoint_type != BROKERS {
        let error = match request.endpoint_type {
            CONTROLLERS => ResponseError::MismatchedEndpointType,
            _ => ResponseError::UnsupportedEndpointType,
        };
        let message = format!(
            "This listener is a broker's (endpoint type {BROKERS}), and the request is for type {}.",
            request.endpoint_type
        );
        return DescribeClusterResponse::default()
            .with_error_code(error.code())
            .with_error_message(Some(message.into()));
    }

    let image = cluster.controller.image();
    let brokers = cluster.registered_brokers(&image);
    let brokers = brokers.filter(|broker| request.include_fenced_brokers || !broker.is_fenced());
    let brokers = brokers.map(|broker| {
        DescribeClusterBroker::default()
            .with_broker_id(broker.id.0.into())
            .with_host(broker.host())
            .with_port(broker.port())
            .with_rack(Some(broker.rack()))
            .with_is_fenced(broker.is_fenced())
    });
    let mut response = DescribeClusterResponse::default()
        .with_cluster_id(image.cluster_id().to_string().into())
        .with_controller_id(cluster.controller_id(&image).0.into())
        .with_brokers(brokers.collect());
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = access.operations(Resource::Cluster);
    }
    response
}
