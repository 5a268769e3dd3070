//! Transactions across cores and nodes, through kills.

use std::collections::BTreeSet;

use bobbin::batch;
use bobbin::model::Timestamp;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{
    FindCoordinatorRequest, InitProducerIdRequest, OffsetFetchRequest, ProduceRequest,
};
use kafka_protocol::protocol::Request;

use crate::client::{BY_NAME, Client, fetch_request, name, produce_request};
use crate::connection::frame;
use crate::groups::id;
use crate::node::Node;
use crate::rig::{Cluster, is_retriable, node_of};
use crate::writer::Writer;
use crate::{eventually, until};

/// The last version of Produce that does not add its partition.
const VERIFIED: i16 = 11;

const SETTINGS: [&str; 2] = [
    "transaction.state.log.num.partitions=3",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms=50",
];

/// A cluster with the topic `t`, whose partitions have a replica on every node.
fn started(cores: &[usize], partitions: i32) -> Cluster {
    let cluster = Cluster::started(cores, &SETTINGS);
    cluster.create("t", partitions, cores.len() as i16, &[]);
    cluster
}

fn write_request(writer: &Writer, index: i32, sequence: i32, value: &str) -> ProduceRequest {
    let request = produce_request("t", index, writer.batch(sequence, Timestamp::now(), value));
    (request.with_transactional_id(Some(writer.id.clone()))).with_timeout_ms(30_000)
}

fn outcome(code: i16) -> Result<(), ResponseError> {
    ResponseError::try_from_code(code).map_or(Ok(()), Err)
}

impl Cluster {
    fn coordinator(&self, key_type: i8, key: &str) -> Option<i32> {
        let request = FindCoordinatorRequest::default().with_key(id(key).0);
        let found = self.try_call(self.any(), &request.with_key_type(key_type), 3)?;
        (found.error_code == 0).then_some(found.node_id.0)
    }

    /// Retries as a client does, with the broker that `to` finds.
    #[track_caller]
    fn insist<R: Request>(
        &self,
        to: impl Fn() -> Option<i32>,
        (request, version): (R, i16),
        code: impl Fn(&R::Response) -> i16,
    ) -> Result<R::Response, ResponseError> {
        until("the request has an outcome", || {
            let reply = self.try_call(to()?, &request, version)?;
            let code = code(&reply);
            let is_final = !is_retriable(code) && code != ConcurrentTransactions.code();
            is_final.then(|| outcome(code).map(|()| reply))
        })
    }

    fn begin(&self, id: &str, timeout_ms: i32) -> Writer {
        let writer = Writer::named(id);
        let request = writer.init().with_transaction_timeout_ms(timeout_ms);
        let reply = self.insist(|| self.coordinator(1, id), (request, 5), |r| r.error_code);
        let reply = reply.unwrap();
        writer.at(reply.producer_id.0, reply.producer_epoch)
    }

    fn leader(&self, index: i32) -> Option<i32> {
        Some(self.placements("t").get(index as usize)?.leader).filter(|&leader| leader >= 0)
    }

    fn send(&self, request: ProduceRequest, version: i16) -> Result<(), ResponseError> {
        let index = request.topic_data[0].partition_data[0].index;
        let sent = self.insist(
            || self.leader(index),
            (request, version),
            |reply| reply.responses[0].partition_responses[0].error_code,
        );
        sent.map(drop)
    }

    /// As the first record of the transaction in each partition.
    fn write_each(&self, writer: &Writer, value: &str) {
        for index in 0..self.placements("t").len() as i32 {
            (self.send(write_request(writer, index, 0, value), BY_NAME)).unwrap();
        }
    }

    fn commit_offset(&self, writer: &Writer, offset: i64) {
        let request = (writer.commit_offset(&id("g"), &name("t"), offset), 5);
        let to = || self.coordinator(0, "g");
        (self.insist(to, request, |reply| {
            reply.topics[0].partitions[0].error_code
        }))
        .unwrap();
    }

    fn end(&self, writer: &Writer, committed: bool, version: i16) -> Result<(), ResponseError> {
        let (to, request) = (|| self.coordinator(1, &writer.id), writer.end(committed));
        (self.insist(to, (request, version), |reply| reply.error_code)).map(drop)
    }

    /// Once no transaction has it pending.
    fn stable_offset(&self) -> i64 {
        let topic = OffsetFetchRequestTopic::default().with_name(name("t"));
        let request = OffsetFetchRequest::default()
            .with_group_id(id("g"))
            .with_topics(Some(vec![topic.with_partition_indexes(vec![0])]))
            .with_require_stable(true);
        let reply = self.insist(
            || self.coordinator(0, "g"),
            (request, 7),
            |reply| (reply.topics.first()).map_or(reply.error_code, |t| t.partitions[0].error_code),
        );
        reply.unwrap().topics[0].partitions[0].committed_offset
    }

    /// Waits until every partition's committed records are these, and nothing is held back.
    #[track_caller]
    fn await_committed(&self, expected: &[&str]) {
        for index in 0..self.placements("t").len() as i32 {
            let values = until("no transaction is open", || {
                let leader = self
                    .leader(index)
                    .filter(|&id| self[node_of(id)].is_running())?;
                let (values, held_back) = self.client(leader).read_committed(index)?;
                (!held_back && values.len() >= expected.len()).then_some(values)
            });
            assert_eq!(values, expected);
        }
    }
}

impl Client {
    /// What a consumer keeps of the log, and whether the last stable offset is behind.
    fn read_committed(&mut self, index: i32) -> Option<(Vec<String>, bool)> {
        let (mut values, mut next) = (Vec::new(), 0);
        loop {
            let fetched = self.fetch(&fetch_request("t", index, next).with_isolation_level(1));
            outcome(fetched.error_code).ok()?;
            let records = fetched.records.unwrap();
            if records.is_empty() {
                return Some((values, fetched.last_stable_offset < fetched.high_watermark));
            }
            let (mut aborts, mut aborting) =
                (fetched.aborted_transactions.unwrap(), BTreeSet::new());
            for stored in batch::split(&records) {
                let (header, bytes) = stored.unwrap();
                let begun =
                    aborts.extract_if(.., |abort| abort.first_offset <= header.base_offset().0);
                aborting.extend(begun.map(|abort| abort.producer_id.0));
                if header.is_control() {
                    aborting.remove(&header.producer_id().0);
                } else if !aborting.contains(&header.producer_id().0) {
                    let text = |value: &[u8]| String::from_utf8(value.into()).unwrap();
                    batch::for_each_record(bytes, |record| values.extend(record.value.map(text)))
                        .unwrap();
                }
                next = header.last_offset().next().0;
            }
        }
    }
}

#[test]
fn transactions_over_several_cores_end_as_decided_although_the_node_is_killed() {
    let mut cluster = started(&[3], 3);
    let writer = cluster.begin("w", 600_000);
    for (epoch, committed) in [(0, true), (1, false), (2, true)] {
        let writer = writer.plus(epoch);
        cluster.write_each(&writer, &epoch.to_string());
        cluster.commit_offset(&writer, epoch.into());
        if epoch == 2 {
            cluster[1].kill().start();
            let seen = until("it serves", || {
                cluster.client(cluster.leader(0)?).read_committed(0)
            });
            assert_eq!(seen, (vec!["0".into()], true));
            eventually("the metrics show it", || {
                cluster[1].metric("bobbin_open_transactions") == 1.0
                    && cluster[1].metric("bobbin_oldest_transaction_seconds") > 0.0
            });
        }
        assert_eq!(cluster.end(&writer, committed, 5), Ok(()));
        cluster[1].kill().start();
        assert_eq!(cluster.stable_offset(), [0, 0, 2][epoch as usize]);
    }
    cluster.await_committed(&["0", "2"]);
}

#[test]
fn a_transaction_outlasts_its_coordinators_node_and_then_each_other() {
    let mut cluster = started(&[2, 1, 1], 3);
    let writer = cluster.begin("w", 600_000);
    cluster.commit_offset(&writer, 0);
    cluster.end(&writer, false, 5).unwrap();
    let first = node_of(until("it has a coordinator", || {
        cluster.coordinator(1, "w")
    }));
    for round in 0..3 {
        for topic in ["t", "__transaction_state", "__consumer_offsets"] {
            cluster.await_in_sync(topic);
        }
        let (writer, victim) = (
            writer.plus(1 + round),
            (first + i32::from(round) - 1) % 3 + 1,
        );
        cluster.write_each(&writer, &round.to_string());
        cluster.commit_offset(&writer, round.into());
        cluster[victim].kill();
        assert_eq!(cluster.end(&writer, round != 1, 5), Ok(()));
        assert_eq!(cluster.stable_offset(), [0, 0, 2][round as usize]);
        cluster.start();
    }
    cluster.await_committed(&["0", "2"]);
    for broker in cluster.await_in_sync("t").remove(0).replicas {
        eventually("each replica serves the same", || {
            let expected = (vec!["0".to_owned(), "2".into()], false);
            cluster.client(broker).read_committed(0) == Some(expected)
        });
    }
}

#[test]
fn a_timeout_aborts_records_and_offsets_and_fences_the_producer() {
    let cluster = started(&[2], 2);
    let writer = cluster.begin("w", 600_000);
    cluster.commit_offset(&writer, 1);
    cluster.end(&writer, true, 5).unwrap();
    let (short, shorter) = (cluster.begin("records", 1), cluster.begin("offsets", 1));
    // Either may time out between its partition's check and the write.
    let _ = cluster.send(write_request(&short, 0, 0, "lost"), BY_NAME);
    let request = shorter.commit_offset(&id("g"), &name("t"), 2);
    cluster.try_call(cluster.coordinator(0, "g").unwrap(), &request, 5);
    eventually("both are aborted", || {
        cluster[1].metric("bobbin_transaction_aborts") == 2.0
    });
    assert_eq!(cluster.stable_offset(), 1);
    cluster.await_committed(&[]);
    let late = cluster.send(write_request(&short, 1, 0, "late"), BY_NAME);
    assert_eq!(late, Err(InvalidProducerEpoch));
    assert_eq!(cluster.end(&short, true, 5), Err(InvalidTxnState));
}

#[test]
fn a_late_write_of_the_older_protocol_hangs_nothing() {
    let cluster = started(&[2], 1);
    let writer = cluster.begin("w", 600_000);
    let to = || cluster.coordinator(1, "w");
    let added = cluster.insist(to, (writer.add(3, &name("t"), &[0]), 3), |reply| {
        reply.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
    });
    added.unwrap();
    (cluster.send(write_request(&writer, 0, 0, "kept"), VERIFIED)).unwrap();
    cluster.end(&writer, true, 4).unwrap();
    cluster.await_committed(&["kept"]);
    let late = write_request(&writer, 0, 1, "late");
    assert_eq!(
        cluster.send(late.clone(), VERIFIED),
        Err(TransactionAbortable)
    );
    assert_eq!(cluster.send(late, VERIFIED - 1), Err(InvalidTxnState));
    cluster.await_committed(&["kept"]);
}

#[test]
fn pipelined_writes_keep_their_order_and_a_marker_wakes_the_consumer() {
    let cluster = started(&[2], 1);
    let writer = cluster.begin("w", 600_000);
    let leader = cluster.leader(0).unwrap();
    let (mut producer, mut consumer) = (cluster.client(leader), cluster.client(leader));
    let poll = fetch_request("t", 0, 0).with_isolation_level(1);
    let poll = poll.with_min_bytes(1).with_max_wait_ms(600_000);
    consumer.0.write(&frame(&poll, BY_NAME, 1));
    let request = |n| frame(&write_request(&writer, 0, n, &n.to_string()), BY_NAME, n);
    producer.0.write(&Vec::from_iter((0..5).flat_map(request)));
    for n in 0..5 {
        let reply: <ProduceRequest as Request>::Response = producer.0.read(BY_NAME, n).unwrap();
        let result = &reply.responses[0].partition_responses[0];
        assert_eq!((result.error_code, result.base_offset), (0, n.into()));
    }
    eventually("the lag shows", || {
        cluster[1].metric("bobbin_last_stable_offset_lag") == 5.0
    });
    cluster.end(&writer, true, 5).unwrap();
    let reply: kafka_protocol::messages::FetchResponse = consumer.0.read(BY_NAME, 1).unwrap();
    let records = reply.responses[0].partitions[0].records.clone().unwrap();
    assert_eq!(batch::split(&records).count(), 6);
}

#[test]
fn producers_past_their_share_of_the_memory_expire_unless_in_a_transaction() {
    const SHARE: f64 = (2 << 20) as f64;
    let cluster = Cluster::started(&[1], &[SETTINGS[0], "memory.bytes=67108864"]);
    cluster.create("t", 2, 1, &[]);
    let writer = cluster.begin("w", 600_000);
    cluster.write_each(&writer, "first");
    let mut client = cluster.client(1);
    for round in 0..20 {
        let mut request = produce_request("t", 1, Vec::new());
        let partition = request.topic_data[0].partition_data.remove(0);
        for serial in 0..500 {
            let (mut batch, id) = (
                crate::client::batch_of(b""),
                1_000_000 + 500 * round + serial,
            );
            let producer = batch::Producer {
                id: bobbin::model::ProducerId(id),
                epoch: 0,
                base_sequence: 0,
            };
            batch::restamp(&mut batch, producer, Timestamp::now());
            let partition = partition.clone().with_index((id % 2) as i32);
            (request.topic_data[0].partition_data).push(partition.with_records(Some(batch.into())));
        }
        client.call(&request, BY_NAME);
    }
    eventually("they are within the share", || {
        (SHARE / 2.0..=SHARE).contains(&cluster[1].metric("bobbin_producer_memory_bytes"))
    });
    let retry = client.call(&write_request(&writer, 0, 0, "first"), BY_NAME);
    let result = &retry.responses[0].partition_responses[0];
    assert_eq!((result.error_code, result.base_offset), (0, 0));
}

#[test]
fn idempotent_producers_get_distinct_ids_and_waste_no_block() {
    let node = Node::started(1);
    let request = InitProducerIdRequest::default().with_transactional_id(None);
    let mut clients = [node.client(0), node.client(0)];
    let mut ids = BTreeSet::new();
    for _ in 0..750 {
        (clients.iter_mut()).for_each(|client| client.0.write(&frame(&request, 5, 1)));
        for client in &mut clients {
            let reply: <InitProducerIdRequest as Request>::Response = client.0.read(5, 1).unwrap();
            ids.insert(reply.producer_id.0);
        }
    }
    assert_eq!(ids, (0..1500).collect());
}
