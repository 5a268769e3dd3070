//! FindCoordinator, v0 to v6.
//!
//! There are no coordinators and no topics for them. The answer is the broker that Kafka's hash
//! of the key picks, the same on every core. Share groups are refused.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use super::cluster::{Broker, Cluster, Refusal};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

const FIRST_BATCHED_VERSION: i16 = 4;

pub async fn handle(
    cluster: &Cluster,
    request: FindCoordinatorRequest,
    version: i16,
) -> FindCoordinatorResponse {
    let image = cluster.controller.image();
    let brokers: Vec<_> = cluster.brokers(&image).collect();
    let find = |key: StrBytes| match choose(&brokers, request.key_type, &key) {
        Ok(broker) => Coordinator::default()
            .with_key(key)
            .with_node_id(broker.id.0.into())
            .with_host(broker.host())
            .with_port(broker.port()),
        Err(refusal) => Coordinator::default()
            .with_key(key)
            .with_node_id((-1).into())
            .with_port(-1)
            .with_error_code(refusal.code)
            .with_error_message(Some(refusal.message)),
    };
    if version >= FIRST_BATCHED_VERSION {
        let found = request.coordinator_keys.into_iter().map(find);
        return FindCoordinatorResponse::default().with_coordinators(found.collect());
    }
    let found = find(request.key);
    FindCoordinatorResponse::default()
        .with_error_code(found.error_code)
        .with_error_message(found.error_message)
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port)
}

fn choose<'a>(brokers: &'a [Broker], key_type: i8, key: &str) -> Result<&'a Broker<'a>, Refusal> {
    if !matches!(key_type, GROUP | TRANSACTION) {
        let message = "Only groups (key type 0) and transactions (1) have a coordinator.";
        return Err(Refusal::new(ResponseError::InvalidRequest, message));
    }
    let error = ResponseError::CoordinatorNotAvailable;
    let place = hash(key).checked_rem(brokers.len());
    Ok(&brokers[place.ok_or_else(|| Refusal::new(error, "No broker is registered."))?])
}

/// Java's string hash, made positive as Kafka does it.
fn hash(key: &str) -> usize {
    let step = |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(i32::from(unit));
    key.encode_utf16().fold(0, step).checked_abs().unwrap_or(0) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_hash_as_in_java() {
        assert_eq!(hash("hello"), 99_162_322);
        // Two UTF-16 units.
        assert_eq!(hash("😀"), 0xD83D * 31 + 0xDE00);
        // Its hash is the one integer that has no absolute value.
        assert_eq!(hash("polygenelubricants"), 0);
    }
}
