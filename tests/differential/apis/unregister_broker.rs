//! UnregisterBroker. Kafka would unregister the running broker, which the other stories need.

use kafka_protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use crate::rig::{Aliases, Normalise, compare, versions};

impl Normalise for UnregisterBrokerResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.error_message = None;
    }
}

#[test]
fn a_broker_that_is_not_registered_is_refused() {
    compare("unregister-broker", |s| {
        let absent_core = s.node_id() + 10_000;
        for v in versions::<UnregisterBrokerRequest>() {
            for id in [77, -1, absent_core] {
                let request = UnregisterBrokerRequest::default().with_broker_id(id.into());
                s.step(&format!("broker {id}"), v, &request);
            }
        }
    });
}
