//! EndTxn, and InitProducerId with a transactional id.

use kafka_protocol::ResponseError::ConcurrentTransactions;
use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::transactions::impostors;
use crate::rig::{Aliases, Normalise, Writer, compare, eventually, versions};

impl Normalise for EndTxnResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        aliases.producer_id(&mut self.producer_id.0);
    }
}

#[test]
fn each_end_is_new_a_retry_or_late_in_every_state() {
    compare("end-txn", |s| {
        let topic = s.create_topic("t", 1, &[]);
        for v in versions::<EndTxnRequest>() {
            for state in ["Empty", "Ongoing", "CompleteAbort", "CompleteCommit"] {
                for (committed, epochs) in [(false, 0), (true, 0), (false, 1), (true, 1)] {
                    let name = format!("{v}-{state}-{committed}-{epochs}");
                    let writer = s.writer(&name);
                    if state != "Empty" {
                        s.call(3, &writer.add(3, &topic.name, &[0]));
                    }
                    if state.starts_with("Complete") {
                        s.finish(v, &writer, state == "CompleteCommit");
                    }
                    let label = format!("{state}, committed {committed}, {epochs} epochs on");
                    s.step(&label, v, &writer.plus(epochs).end(committed));
                }
            }
            let writer = s.open_writer(&format!("w{v}"), &topic);
            for (label, impostor) in impostors(&writer) {
                s.step(label, v, &impostor.end(true));
            }
        }
    });
}

#[test]
fn a_new_producer_fences_the_old_and_the_old_may_only_ask_for_its_next_epoch() {
    compare("init-transactions", |s| {
        let topic = s.create_topic("t", 1, &[]);
        for v in 0..=5 {
            let writer = s.writer(&format!("w{v}"));
            let new = Writer::named(&writer.id).init();
            for timeout_ms in [-1, 0, 900_001] {
                let request = new.clone().with_transaction_timeout_ms(timeout_ms);
                s.step(&format!("a timeout of {timeout_ms}"), v, &request);
            }
            if v >= 3 {
                for (label, impostor) in impostors(&writer) {
                    s.step(label, v, &impostor.init());
                }
                s.step("the next epoch", v, &writer.init());
                s.step("its retry", v, &writer.init());
            }
            let old = s.open_writer(&format!("o{v}"), &topic);
            let reply = eventually("the old transaction is aborted", || {
                let reply = s.call(v, &Writer::named(&old.id).init());
                (reply.error_code != ConcurrentTransactions.code()).then_some(reply)
            });
            s.record("in the place of an open transaction", v, Some(reply));
            s.step("the old producer's commit", 5, &old.end(true));
            s.step("the old producer's next epoch", v.max(3), &old.init());
        }
    });
}
