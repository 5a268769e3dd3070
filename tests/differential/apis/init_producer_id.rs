//! InitProducerId, for producers without transactions.

use bobbin::model::ProducerId;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use crate::rig::{Aliases, Normalise, Session, compare, eventually, text};

/// The crate knows a later version, which Kafka does not serve yet.
const LAST_VERSION: i16 = 5;

impl Normalise for InitProducerIdResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        // Kafka leaves a 0 in some errors, which is no one's id.
        if self.error_code == 0 {
            aliases.producer_id(&mut self.producer_id.0);
        }
    }
}

fn request() -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(None)
        .with_transaction_timeout_ms(60_000)
}

impl Session {
    /// Kafka turns the first requests away while it fetches a block of ids.
    pub fn new_producer(&mut self) -> ProducerId {
        eventually("there is a producer id", || {
            let reply = self.call(4, &request());
            (reply.error_code == 0).then_some(ProducerId(reply.producer_id.0))
        })
    }
}

#[test]
fn every_request_gets_a_new_id() {
    compare("init-producer-id", |s| {
        let known = s.new_producer();
        s.aliases.producer_id(&mut known.0.clone());
        for v in 0..=LAST_VERSION {
            s.step("a new producer", v, &request());
            s.step("no timeout", v, &request().with_transaction_timeout_ms(-1));
            let empty = request().with_transactional_id(Some(text("").into()));
            s.step("an empty transactional id", v, &empty);
            if v >= 3 {
                let with_id = request().with_producer_id(known.0.into());
                s.step("an id without an epoch", v, &with_id);
                s.step(
                    "an epoch without an id",
                    v,
                    &request().with_producer_epoch(0),
                );
                s.step("a known producer", v, &with_id.with_producer_epoch(0));
            }
        }
    });
}
