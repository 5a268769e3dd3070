//! UnregisterBroker, v0. The id of any of a node's cores names the node, which must not be running.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use super::access::Refuse;
use super::cluster::{Cluster, Refusal};
use crate::controller::UnregisterError;
use crate::model::BrokerId;

pub async fn handle(
    cluster: &Cluster,
    request: UnregisterBrokerRequest,
    version: i16,
) -> UnregisterBrokerResponse {
    match unregister(cluster, BrokerId(request.broker_id.0)).await {
        Ok(()) => UnregisterBrokerResponse::default(),
        Err(refusal) => request.refuse(refusal, version),
    }
}

async fn unregister(cluster: &Cluster, broker: BrokerId) -> Result<(), Refusal> {
    let Some(node) = cluster
        .controller
        .image()
        .broker(broker)
        .map(|(node, _)| node.id)
    else {
        let message = format!("Broker {broker} is not registered.");
        return Err(Refusal::new(ResponseError::BrokerIdNotRegistered, message));
    };
    let answer = cluster.controller.unregister_node(node).await;
    answer.map_err(|_| Refusal::timed_out())?.map_err(|error| {
        let code = match error {
            UnregisterError::Unknown(_) => ResponseError::BrokerIdNotRegistered,
            UnregisterError::Running(_) => ResponseError::InvalidRequest,
        };
        Refusal::new(code, error)
    })
}

impl Refuse for UnregisterBrokerRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> UnregisterBrokerResponse {
        UnregisterBrokerResponse::default()
            .with_error_code(refusal.code)
            .with_error_message(Some(refusal.message))
    }
}
