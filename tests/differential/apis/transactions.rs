//! What the stories about transactions share, and how producers and consumers see a transaction.

use kafka_protocol::ResponseError::{
    ConcurrentTransactions, InvalidTxnState, TransactionAbortable,
};
use kafka_protocol::messages::{
    DescribeTransactionsRequest, FetchRequest, FindCoordinatorRequest, ListOffsetsRequest,
    ListTransactionsRequest, ProduceRequest,
};

use super::{describe_producers, fetch, list_offsets, produce};
use crate::rig::{Session, Topic, Writer, compare, eventually, text, time, versions};

/// Kafka chooses between these two by the version of any request that shares the call to the
/// coordinator, which may be another story's.
pub fn normalise_unverified(code: &mut i16) {
    if *code == TransactionAbortable.code() {
        *code = InvalidTxnState.code();
    }
}

pub fn write(writer: &Writer, topic: &Topic, index: i32, sequence: i32) -> ProduceRequest {
    let batch = writer.batch(sequence, time(sequence.into()), "value");
    produce::request(topic, index, batch).with_transactional_id(Some(writer.id.clone()))
}

/// Producers that the id's coordinator does not know, each with a label.
pub fn impostors(writer: &Writer) -> [(&'static str, Writer); 5] {
    let named = |id: &str| Writer {
        id: text(id).into(),
        ..writer.clone()
    };
    [
        ("an earlier epoch", writer.plus(-2)),
        ("a later epoch", writer.plus(1)),
        ("another producer id", writer.at(1 << 40, 2)),
        ("an unknown id", named(&format!("{}-unknown", writer.id.0))),
        ("an empty id", named("")),
    ]
}

impl Session {
    /// A producer at epoch 2, with an id of this story's own.
    pub fn writer(&mut self, name: &str) -> Writer {
        let writer = Writer::named(&self.name(name));
        let find = FindCoordinatorRequest::default().with_key_type(1);
        self.call(3, &find.with_key(writer.id.0.clone()));
        // Some stories name an id of another of the coordinator's partitions.
        eventually("all coordinators are loaded", || {
            (self.call(0, &ListTransactionsRequest::default()).error_code == 0).then_some(())
        });
        let reply = eventually("the producer has its third epoch", || {
            Some(self.call(4, &writer.init())).filter(|reply| reply.producer_epoch == 2)
        });
        self.aliases.producer_id(&mut reply.producer_id.0.clone());
        writer.at(reply.producer_id.0, reply.producer_epoch)
    }

    /// One that has written to partition 0, under the older protocol.
    pub fn open_writer(&mut self, name: &str, topic: &Topic) -> Writer {
        let writer = self.writer(name);
        self.call(3, &writer.add(3, &topic.name, &[0]));
        let reply = self.call(11, &write(&writer, topic, 0, 0));
        assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
        writer
    }

    pub fn until_marked(&mut self, writer: &Writer) {
        let request = DescribeTransactionsRequest::default();
        let request = request.with_transactional_ids(vec![writer.id.clone()]);
        eventually("the markers are written", || {
            let state = self.call(0, &request).transaction_states.remove(0);
            (!state.transaction_state.starts_with("Prepare")).then_some(())
        });
    }

    pub fn finish(&mut self, version: i16, writer: &Writer, committed: bool) {
        let code = eventually("the coordinator is free", || {
            let code = self.call(version, &writer.end(committed)).error_code;
            (code != ConcurrentTransactions.code()).then_some(code)
        });
        assert_eq!(code, 0);
        self.until_marked(writer);
    }
}

#[test]
fn a_write_is_verified_or_adds_its_partition() {
    compare("transactional-produce", |s| {
        for v in versions::<ProduceRequest>() {
            let topic = s.create_topic(&format!("t{v}"), 3, &[]);
            let writer = s.writer(&format!("w{v}"));
            s.step("a write before any add", v, &write(&writer, &topic, 2, 0));
            s.call(3, &writer.add(3, &topic.name, &[0]));
            for (label, impostor) in &impostors(&writer)[..4] {
                s.step(
                    &format!("a write with {label}"),
                    v,
                    &write(impostor, &topic, 0, 0),
                );
            }
            s.step("a first write", v, &write(&writer, &topic, 0, 0));
            s.step("its retry", v, &write(&writer, &topic, 0, 0));
            s.step("a gap in a transaction", v, &write(&writer, &topic, 0, 5));
            s.step(
                "a partition that was not added",
                v,
                &write(&writer, &topic, 1, 3),
            );
            s.step("an unknown partition", v, &write(&writer, &topic, 3, 0));
            let anonymous = write(&writer, &topic, 0, 1).with_transactional_id(None);
            s.step("no transactional id", v, &anonymous);
            let mut plain = produce::builder(bobbin::batch::Codec::None, &[1]);
            plain.producer(bobbin::batch::Producer {
                id: writer.producer.id,
                epoch: writer.producer.epoch,
                base_sequence: 1,
            });
            let outside = produce::request(&topic, 0, plain.finish());
            s.step("a write outside the open transaction", v, &outside);
            s.finish(if v >= 12 { 5 } else { 4 }, &writer, true);
            s.step("a late write", v, &write(&writer, &topic, 0, 1));
        }
    });
}

#[test]
fn consumers_of_committed_records_stop_at_an_open_transaction_and_are_told_of_aborts() {
    compare("read-committed", |s| {
        let topic = s.create_topic("t", 1, &[]);
        let [aborted, committed, open] = ["a", "b", "c"].map(|name| s.open_writer(name, &topic));
        s.finish(5, &aborted, false);
        s.finish(4, &committed, true);
        s.append(&topic, 0, produce::batch(&[50]));
        let look = |s: &mut Session, when: &str| {
            for isolation in [0, 1] {
                for v in versions::<FetchRequest>() {
                    for offset in [0, 2, 4, 5] {
                        let request = fetch::request(&topic, &[(0, offset)]);
                        let label = format!("{when}, from {offset} at level {isolation}");
                        s.step(&label, v, &request.with_isolation_level(isolation));
                    }
                }
                for v in 2..=*versions::<ListOffsetsRequest>().end() {
                    for (name, at) in [
                        ("the latest", -1),
                        ("a time", time(50).0),
                        ("the newest", -3),
                    ] {
                        let request = list_offsets::request(&topic, 0, at);
                        let label = format!("{when}, {name} at level {isolation}");
                        s.step(&label, v, &request.with_isolation_level(isolation));
                    }
                }
            }
            s.step(when, 0, &describe_producers::request(&topic.name, &[0]));
        };
        look(s, "while one is open");
        s.finish(4, &open, false);
        look(s, "after its abort");
    });
}
