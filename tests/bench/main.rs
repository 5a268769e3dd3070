//! `bobbin bench` as a process, against mock brokers that are honest or faulty.

mod mock;
mod sweep;

use std::{
    collections::{HashMap, HashSet},
    fs,
    io::{Read, Write},
    net::TcpListener,
    process::Command,
    thread,
    time::Duration,
};

use bobbin::batch::{self, Codec, Header};
use mock::{Fault, Mock};
use serde_json::Value;

/// 20 batches of 4 records for partition 0.
const SMALL: &str =
    "produce --partitions 1 --connections 1 --record-size 100 --batch-size 500 --records 80";

/// The JSON report, or what was written to standard error.
fn bench(address: &str, arguments: &str) -> Result<Value, String> {
    let json = tempfile::NamedTempFile::new().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_bobbin"))
        .arg("bench")
        .args(arguments.split(' '))
        .args(["--bootstrap-server", address, "--json"])
        .arg(json.path())
        .output()
        .unwrap();
    if output.status.success() {
        Ok(serde_json::from_slice(&fs::read(json.path()).unwrap()).unwrap())
    } else {
        Err(String::from_utf8(output.stderr).unwrap())
    }
}

#[track_caller]
fn assert_fails(address: &str, arguments: &str, cause: &str) {
    let message = bench(address, arguments).unwrap_err();
    assert!(message.contains(cause), "{message}");
}

#[track_caller]
fn assert_fault_is_named(fault: Fault, options: &str, cause: &str) {
    assert_fails(
        &Mock::start(fault).address,
        &format!("{SMALL}{options}"),
        cause,
    );
}

fn stored(mock: &Mock) -> Vec<Vec<Vec<u8>>> {
    let state = mock.state.lock().unwrap();
    state.logs.iter().map(|log| log.batches.clone()).collect()
}

#[test]
fn the_log_has_exactly_as_many_keys_as_were_asked_for() {
    let mock = Mock::start(Fault::None);
    let keyed = format!("{SMALL} --keys 50 --no-verify --codec lz4");
    assert_fails(
        &mock.address,
        &keyed,
        "--keys 50 needs --key-size 2 or more",
    );
    let report = bench(&mock.address, &format!("{keyed} --key-size 3")).unwrap();

    let batches = stored(&mock).concat();
    let mut keys = HashSet::new();
    for bytes in &batches {
        batch::verify(bytes).unwrap();
        batch::for_each_record(bytes, |record| {
            _ = keys.insert(record.key.unwrap().to_vec())
        })
        .unwrap();
    }
    assert_eq!(
        keys,
        (0..50)
            .map(|key| format!("{key:03}").into_bytes())
            .collect()
    );
    assert_eq!(
        report["produce"]["whole_run"]["bytes"],
        batches.concat().len()
    );
}

#[test]
fn what_is_reported_as_produced_is_stored_and_then_consumed() {
    let mock = Mock::start(Fault::None);
    let produce = "produce --partitions 8 --connections 2 --batches-per-request 2 --records 3200";
    let report = bench(&mock.address, produce).unwrap();
    let logs = stored(&mock);
    let bytes: usize = logs.iter().flatten().map(Vec::len).sum();

    assert!(logs.iter().all(|log| !log.is_empty()));
    assert_eq!(report["leaders"], 2);
    assert_eq!(report["verified_records"], 3200);
    assert_eq!(report["produce"]["window"]["requests"], 100);
    assert_eq!(report["produce"]["window"]["bytes"], bytes);

    let report = bench(&mock.address, "consume").unwrap();
    assert_eq!(report["consume"]["window"]["records"], 3200);
    assert_eq!(report["consume"]["window"]["bytes"], bytes);
}

#[test]
fn batches_larger_than_the_socket_buffers_arrive_whole() {
    let mock = Mock::start(Fault::None);
    let produce = "produce --partitions 1 --connections 1 --record-size 3000000 --records 6";
    assert_eq!(
        bench(&mock.address, produce).unwrap()["verified_records"],
        6
    );
    let report = bench(&mock.address, "consume").unwrap();
    assert_eq!(report["consume"]["window"]["records"], 6);
}

#[test]
fn records_have_the_asked_shape_and_compress_in_part() {
    for codec in Codec::ALL {
        let mock = Mock::start(Fault::None);
        let produce = format!("produce --partitions 1 --records 16 --key-size 7 --codec {codec}");
        bench(&mock.address, &produce).unwrap();

        let batch = &stored(&mock)[0][0];
        let mut values = HashSet::new();
        batch::for_each_record(batch, |record| {
            assert_eq!(
                (record.key.unwrap().len(), record.value.unwrap().len()),
                (7, 1000)
            );
            values.insert(record.value.unwrap().to_vec());
        })
        .unwrap();
        assert_eq!(values.len(), 16);
        assert_eq!(Header::parse(batch).unwrap().codec(), codec);
        let sizes = if codec == Codec::None {
            16_000..16_385
        } else {
            8_000..14_000
        };
        assert!(sizes.contains(&batch.len()), "{codec}: {}", batch.len());
    }
}

#[test]
fn idempotent_connections_that_share_a_partition_each_number_their_own_batches() {
    let mock = Mock::start(Fault::None);
    let produce = "produce --partitions 1 --connections 3 --idempotent --records 960";
    bench(&mock.address, produce).unwrap();

    let mut next = HashMap::new();
    for batch in &stored(&mock)[0] {
        let header = Header::parse(batch).unwrap();
        let expected = next.insert(header.producer_id(), header.last_sequence() + 1);
        assert_eq!(header.base_sequence(), expected.unwrap_or(0));
    }
    assert_eq!(next.len(), 3);
}

#[test]
fn end_to_end_times_every_new_batch_and_no_old_one() {
    let mock = Mock::start(Fault::None);
    for acks in ["all", "0"] {
        let e2e = format!("e2e --partitions 4 --records 320 --acks {acks}");
        let report = bench(&mock.address, &e2e).unwrap();
        assert_eq!(report["end_to_end_ms"]["samples"], 20);
        assert_eq!(report["verified_records"], 320);
    }
}

#[test]
fn every_group_reads_every_batch_of_producers_that_share_partitions() {
    let mock = Mock::start(Fault::None);
    let e2e = "e2e --partitions 2 --connections 3 --groups 3 --records 320";
    let report = bench(&mock.address, e2e).unwrap();
    assert_eq!(report["produce"]["connections"], 6);
    assert_eq!(report["consume"]["connections"], 6);
    assert_eq!(report["end_to_end_ms"]["samples"], 3 * 20);
    let bytes = stored(&mock).concat().concat().len();
    assert_eq!(report["consume"]["whole_run"]["bytes"], 3 * bytes);
}

#[test]
fn skew_holds_across_leaders_and_keeps_each_producer_s_sequences() {
    let mock = Mock::start(Fault::None);
    let produce = "produce --partitions 4 --connections 2 --skew 2 --idempotent --batch-size 0 \
                   --record-size 10 --records 1000";
    assert_eq!(
        bench(&mock.address, produce).unwrap()["verified_records"],
        1000
    );

    // The weights give 702, 176, 78 and 44. The odd partitions have the other leader.
    let logs = stored(&mock);
    assert!(logs[0].len() > 600 && logs[1].len() < 260 && logs[3].len() < logs[1].len());
    for log in logs {
        let mut next = HashMap::new();
        for header in log.iter().map(|batch| Header::parse(batch).unwrap()) {
            let expected = next.insert(header.producer_id(), header.last_sequence() + 1);
            assert_eq!(header.base_sequence(), expected.unwrap_or(0));
        }
    }
}

#[test]
fn with_a_rate_a_pause_delays_every_record_that_falls_due_in_it() {
    let mock = Mock::start(Fault::Pause(Duration::from_millis(400)));
    let report = bench(&mock.address, &format!("{SMALL} --in-flight 1 --rate 400")).unwrap();
    // Only one request is under way in the pause, but the 17 after it are due by 190 ms.
    assert!(report["produce"]["latency_ms"]["p50"].as_f64().unwrap() > 200.0);
}

#[test]
fn verification_finds_a_lost_batch() {
    let cause = "in bobbin-bench-0: records are missing: 80 were written from offset 0, but the log ends at 76";
    assert_fault_is_named(Fault::Lose, " --timeout 2", cause);
}

#[test]
fn verification_finds_a_hole() {
    assert_fault_is_named(
        Fault::Skip,
        "",
        "a batch of 4 records is missing at offset 8",
    );
}

#[test]
fn verification_finds_a_flipped_bit() {
    assert_fault_is_named(Fault::FlipBit, "", "the batch at offset 8 is damaged");
}

#[test]
fn verification_finds_an_altered_record_under_a_good_checksum() {
    for options in ["", " --acks 0", " --codec zstd"] {
        assert_fault_is_named(Fault::Rewrite, options, "the batch at offset 8 differs");
    }
}

#[test]
fn verification_finds_batches_in_the_wrong_places() {
    assert_fault_is_named(
        Fault::Reorder,
        "",
        "not each at the offset where it was acknowledged",
    );
}

#[test]
fn a_refusal_ends_the_run_with_its_code() {
    let cause =
        "cannot produce to bobbin-bench-0: the broker answered KafkaStorageError (error 56)";
    assert_fault_is_named(Fault::Refuse, "", cause);
}

#[test]
fn a_change_of_leader_is_followed_and_only_acknowledged_records_count() {
    for load in ["produce", "e2e"] {
        let mock = Mock::start(Fault::Abdicate);
        let arguments = format!("{} --in-flight 1", SMALL.replace("produce", load));
        let report = bench(&mock.address, &arguments).unwrap();
        assert_eq!(report["leader_changes"], 1);
        assert_eq!(report["doubtful_records"], 4);
        assert_eq!(report["verified_records"], 76);
        assert_eq!(stored(&mock)[0].len(), 20);
    }
}

#[test]
fn a_closed_connection_ends_the_run() {
    assert_fault_is_named(Fault::HangUp, " --in-flight 1", "closed the connection");
}

#[test]
fn a_stall_ends_the_run() {
    let forever = Fault::Pause(Duration::from_secs(3600));
    assert_fault_is_named(forever, " --timeout 1", "did not answer within 1s");
}

#[test]
fn a_server_of_another_protocol_is_named_as_such() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream
            .write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            .unwrap();
        stream.read_to_end(&mut Vec::new())
    });
    assert_fails(
        &address,
        "produce",
        "did not answer as a Kafka listener with this security.protocol does",
    );
}

#[test]
fn options_that_cannot_work_are_refused_with_the_cause() {
    let mock = Mock::start(Fault::None);
    for (arguments, cause) in [
        ("consume", "topic \"bobbin-bench\" does not exist"),
        ("produce --acks 2", "expected 0, 1 or all"),
        ("e2e --skew nan", "expected a number from 0 to 10"),
        ("sweep --rate 5", "name them with --rates"),
        ("produce --duration 0", "expected more than 0 seconds"),
        ("produce --warm-up nan", "expected seconds"),
        (
            "produce --idempotent --acks 1",
            "--idempotent needs --acks all",
        ),
        (
            "produce --idempotent --in-flight 6",
            "--in-flight 5 or less",
        ),
        (
            "produce --batch-size 60000000 --batches-per-request 2",
            "the limit is",
        ),
        ("produce --batches-per-request 3", "and one has 2"),
        ("consume", "is empty"),
        ("produce --partitions 3", "exists and has 16 partitions"),
        (
            "produce --records 1 --warm-up 60",
            "ran out during the warm-up",
        ),
    ] {
        assert_fails(&mock.address, arguments, cause);
    }
}
