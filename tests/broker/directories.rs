//! A node with two data directories: moves between them, and the failure of one.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::describe_log_dirs_response::DescribeLogDirsPartition;
use kafka_protocol::messages::{
    AlterReplicaLogDirsRequest, DeleteRecordsRequest, DescribeLogDirsRequest,
};

use crate::client::{
    BY_NAME, Client, batch_of, fetch_request, idempotent_batch, name, produce_request,
};
use crate::node::{Node, PORT};
use crate::{eventually, until};

const RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";

/// The topic t has `partitions`. The metadata is in neither directory.
fn started(partitions: i32) -> Node {
    let mut node = Node::new(1);
    node.set("log.dirs=a,b").set("metadata.log.dir=m").start();
    node.client(0)
        .create("t", partitions, &[("segment.bytes", "1048576")]);
    node
}

fn other(directory: char) -> char {
    if directory == 'a' { 'b' } else { 'a' }
}

fn value(number: usize) -> Vec<u8> {
    // Some go through the journal, and some past it.
    vec![
        number as u8;
        if number.is_multiple_of(16) {
            150_000
        } else {
            2000
        }
    ]
}

impl Node {
    fn move_to(&self, directory: char) {
        let topic = AlterReplicaLogDirTopic::default()
            .with_name(name("t"))
            .with_partitions(vec![0]);
        let path = self.path(&directory.to_string());
        let directory = AlterReplicaLogDir::default()
            .with_path(path.display().to_string().into())
            .with_topics(vec![topic]);
        let request = AlterReplicaLogDirsRequest::default().with_dirs(vec![directory]);
        let reply = self.client(0).call(&request, 2);
        assert_eq!(reply.results[0].partitions[0].error_code, 0);
    }

    /// The directory and description of a partition's replica, or of its future one.
    fn log_of(&self, index: i32, is_future: bool) -> Option<(char, DescribeLogDirsPartition)> {
        let request = DescribeLogDirsRequest::default().with_topics(None);
        let directories = self.client(0).call(&request, 4).results;
        directories.iter().find_map(|directory| {
            let mut logs = directory.topics.iter().flat_map(|topic| &topic.partitions);
            let log =
                logs.find(|log| (log.partition_index, log.is_future_key) == (index, is_future));
            Some((directory.log_dir.chars().last()?, log?.clone()))
        })
    }

    fn home_of(&self, index: i32) -> char {
        self.log_of(index, false).unwrap().0
    }

    fn throttle(&self, rate: Option<&'static str>) {
        self.client(0).alter((4, ""), RATE, rate).unwrap();
    }

    #[track_caller]
    fn await_only_in(&self, directory: char) {
        let gone = self.path(&format!("{}/t-0", other(directory)));
        eventually("only one copy is left", || {
            self.home_of(0) == directory && self.log_of(0, true).is_none() && !gone.exists()
        });
    }

    /// Returns the future replica once it has records.
    fn await_copy(&self) -> DescribeLogDirsPartition {
        until("the copy has begun", || {
            Some(self.log_of(0, true)?.1).filter(|copy| copy.partition_size > 0)
        })
    }

    #[track_caller]
    fn append(&self, numbers: std::ops::Range<usize>) {
        let mut client = self.client(0);
        for number in numbers {
            let batch = idempotent_batch(number as i32, &value(number));
            assert_eq!(client.produce("t", 0, batch), Ok(number as i64));
        }
    }

    #[track_caller]
    fn assert_has(&self, count: usize) {
        let values = until("it is served", || self.client(0).read_all("t", 0).ok());
        assert_eq!(values.len(), count);
        assert!(values.into_iter().eq((0..count).map(value)));
    }
}

#[test]
fn a_throttled_move_is_described_outlasts_a_kill_and_keeps_the_start_and_the_producers() {
    let mut node = started(1);
    node.append(0..200);
    let to = other(node.home_of(0));
    node.throttle(Some("1"));
    node.move_to(to);
    assert_eq!(node.await_copy().offset_lag, 199);
    node.append(200..210);
    // Nobody asks for the partition after this start.
    node.kill().start();
    eventually("the copy starts over", || {
        node.log_of(0, true).unwrap().1.offset_lag == 209
    });

    let partition = DeleteRecordsPartition::default().with_offset(30);
    let topic = DeleteRecordsTopic::default().with_name(name("t"));
    let request =
        DeleteRecordsRequest::default().with_topics(vec![topic.with_partitions(vec![partition])]);
    let deleted = node.client(0).call(&request.with_timeout_ms(30_000), 2);
    assert_eq!(deleted.topics[0].partitions[0].low_watermark, 30);
    node.throttle(None);
    node.await_only_in(to);

    node.kill().start();
    node.append(207..211);
    let fetched = node.client(0).fetch(&fetch_request("t", 0, 30));
    assert_eq!(
        (fetched.log_start_offset, fetched.high_watermark),
        (30, 211)
    );
    let hidden = node.client(0).fetch(&fetch_request("t", 0, 29));
    assert_eq!(hidden.error_code, ResponseError::OffsetOutOfRange.code());
}

#[test]
fn a_cancelled_move_s_copy_is_removed_and_the_move_can_be_asked_for_again() {
    let node = started(1);
    node.append(0..40);
    let from = node.home_of(0);
    node.throttle(Some("1"));
    node.move_to(other(from));
    node.await_copy();
    eventually("the copy has files", || {
        node.path(&format!("{}/t-0", other(from))).exists()
    });
    node.move_to(from);
    node.await_only_in(from);

    for directory in [other(from), from, other(from)] {
        node.move_to(directory);
    }
    node.throttle(None);
    node.await_only_in(other(from));
    node.assert_has(40);
}

#[test]
fn a_partition_without_records_moves() {
    let node = started(1);
    let to = other(node.home_of(0));
    node.move_to(to);
    node.await_only_in(to);
    until("it is served", || node.client(0).read_all("t", 0).ok());
    node.append(0..1);
}

#[test]
fn no_record_is_lost_or_doubled_by_moves_under_load_and_kills() {
    let mut node = started(1);
    let address = format!("{}:{PORT}", node.host);
    let (acknowledged, stop) = (AtomicUsize::new(0), AtomicBool::new(false));
    let try_next = |connection: &mut Option<Client>| {
        let number = acknowledged.load(Ordering::Relaxed);
        let request = produce_request("t", 0, idempotent_batch(number as i32, &value(number)));
        let mut open = connection.take().or_else(|| Client::try_open(&address))?;
        let reply = open.try_call(&request, BY_NAME)?;
        *connection = Some(open);
        let result = &reply.responses[0].partition_responses[0];
        (result.error_code == 0).then(|| assert_eq!(result.base_offset, number as i64))
    };
    let produce = || {
        let mut connection = None;
        while !stop.load(Ordering::Relaxed) && acknowledged.load(Ordering::Relaxed) < 20_000 {
            until("a record is acknowledged", || try_next(&mut connection));
            acknowledged.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(Duration::from_micros(500));
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(produce);
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..12 {
            let (to, count) = (other(node.home_of(0)), acknowledged.load(Ordering::Relaxed));
            eventually("the producer goes on", || {
                acknowledged.load(Ordering::Relaxed) > count + 3
            });
            node.move_to(to);
            match round % 3 {
                0 => std::thread::sleep(Duration::from_millis(rng.u64(..40))),
                // Just before or after the swap.
                1 => eventually("the copy has a state", || {
                    node.path(&format!("{to}/t-0/partition.state")).exists()
                }),
                _ => node.await_only_in(to),
            }
            node.kill().start();
            node.await_only_in(to);
        }
        stop.store(true, Ordering::Relaxed);
    });
    node.assert_has(acknowledged.into_inner());
}

#[test]
fn a_failed_directory_takes_only_its_own_replicas_offline() {
    let mut node = started(2);
    let (failing, sound) = (node.home_of(0), node.home_of(1));
    assert_ne!(failing, sound);
    let mut client = node.client(0);
    for partition in 0..2 {
        assert_eq!(client.produce("t", partition, batch_of(b"before")), Ok(0));
    }
    let (directory, away) = (node.path(&failing.to_string()), node.path("away"));
    fs::rename(&directory, &away).unwrap();
    // A batch of this size needs a file at once.
    assert!(client.produce("t", 0, batch_of(&[0; 500_000])).is_err());
    eventually("only its partition is without a leader", || {
        client.leaders("t") == [-1, 1]
    });
    assert_eq!(client.produce("t", 1, batch_of(b"after")), Ok(1));
    client.create("new", 2, &[]);
    for partition in 0..2 {
        assert_eq!(
            client.produce("new", partition, batch_of(&[0; 500_000])),
            Ok(0)
        );
    }
    let request = DescribeLogDirsRequest::default().with_topics(None);
    for described in client.call(&request, 4).results {
        assert_eq!(
            described.error_code != 0,
            described.log_dir.ends_with(failing)
        );
    }

    node.kill();
    fs::rename(&away, &directory).unwrap();
    let mut client = node.start().client(0);
    assert_eq!(client.read_all("t", 0).unwrap(), [b"before"]);
    assert_eq!(client.read_all("t", 1).unwrap(), [&b"before"[..], b"after"]);
}

#[test]
fn a_sole_replica_whose_directory_was_removed_stays_offline() {
    let mut node = started(1);
    node.append(0..3);
    let directory = node.path(&format!("{}/t-0", node.home_of(0)));
    node.stop();
    fs::remove_dir_all(directory).unwrap();
    let refusal = node.start().client(0).produce("t", 0, batch_of(b"more"));
    assert_eq!(refusal, Err(ResponseError::KafkaStorageError.code()));
    eventually("the log says why", || {
        node.log().contains("was stored here")
    });
}
