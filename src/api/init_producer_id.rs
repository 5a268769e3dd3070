//! InitProducerId, v0 to v5, for idempotent producers. There are no transactions.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::cluster::Cluster;
use crate::model::ProducerId;

const NO_EPOCH: i16 = -1;

pub async fn handle(
    cluster: &Cluster,
    request: InitProducerIdRequest,
    _version: i16,
) -> InitProducerIdResponse {
    let response = InitProducerIdResponse::default();
    match producer_id(cluster, request).await {
        Ok(id) => response
            .with_producer_id(id.0.into())
            .with_producer_epoch(0),
        Err(error) => (response.with_error_code(error.code())).with_producer_epoch(NO_EPOCH),
    }
}

/// Always a new one: only a transactional producer keeps its id and gets a higher epoch.
async fn producer_id(
    cluster: &Cluster,
    request: InitProducerIdRequest,
) -> Result<ProducerId, ResponseError> {
    if (request.producer_id.0 == ProducerId::NONE.0) != (request.producer_epoch == NO_EPOCH) {
        return Err(ResponseError::InvalidRequest);
    }
    match request.transactional_id {
        Some(id) if id.is_empty() => Err(ResponseError::InvalidRequest),
        Some(_) => {
            cluster.warn("refused a producer with a transactional.id: there are no transactions");
            // librdkafka retries most other codes until it times out.
            Err(ResponseError::TransactionalIdAuthorizationFailed)
        }
        // The code on which clients retry, as while Kafka waits for a block of ids.
        None => {
            (cluster.next_producer_id().await).map_err(|_| ResponseError::CoordinatorLoadInProgress)
        }
    }
}
