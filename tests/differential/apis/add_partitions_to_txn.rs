//! AddPartitionsToTxn.

use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use super::transactions::impostors;
use crate::rig::{Aliases, Normalise, compare, versions};

impl Normalise for AddPartitionsToTxnResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        let batched = &mut self.results_by_transaction;
        batched.sort_by_key(|result| result.transactional_id.clone());
        let topics = batched
            .iter_mut()
            .flat_map(|result| &mut result.topic_results);
        for topic in topics.chain(&mut self.results_by_topic_v3_and_below) {
            (topic.results_by_partition).sort_by_key(|result| result.partition_index);
        }
    }
}

#[test]
fn partitions_are_added_all_or_none_and_only_by_the_producer() {
    compare("add-partitions", |s| {
        let (topic, unknown) = (s.create_topic("t", 3, &[]).name, s.unknown_topic().name);
        for v in versions::<AddPartitionsToTxnRequest>() {
            let writer = s.writer(&format!("w{v}"));
            s.step("one is unknown", v, &writer.add(v, &topic, &[0, 3, -1]));
            s.step("an unknown topic", v, &writer.add(v, &unknown, &[0]));
            s.step("one of them twice", v, &writer.add(v, &topic, &[1, 0, 1]));
            s.step("again", v, &writer.add(v, &topic, &[0]));
            s.step("none", v, &writer.add(v, &topic, &[]));
            for (label, impostor) in impostors(&writer) {
                let mut request = impostor.add(v, &topic, &[2]);
                s.step(label, v, &request);
                if let Some(transaction) = request.transactions.first_mut() {
                    transaction.verify_only = true;
                    s.step(&format!("verifying {label}"), v, &request);
                }
            }
            if v >= 4 {
                let mut request = writer.add(v, &topic, &[1, 2]);
                request.transactions[0].verify_only = true;
                let other = s.writer(&format!("x{v}")).add(v, &topic, &[2]);
                request.transactions.extend(other.transactions);
                s.step("one verifies and one adds", v, &request);
            }
        }
    });
}
