//! Produce by idempotent producers.

use bobbin::{
    batch::{Codec, Producer},
    model::ProducerId,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use super::{fetch, produce};
use crate::rig::{Topic, compare, frame, versions};

/// A label, the producer's epoch, the first sequence and the number of records.
type Write = (&'static str, i16, i32, usize);

fn request(topic: &Topic, index: i32, id: ProducerId, write: Write) -> ProduceRequest {
    let (_, epoch, base_sequence, count) = write;
    let producer = Producer {
        id,
        epoch,
        base_sequence,
    };
    let mut builder = produce::builder(Codec::None, &vec![1; count]);
    produce::request(topic, index, builder.producer(producer).finish())
}

/// At every version a new producer makes `writes`, all to one partition that starts out empty.
fn compare_writes(name: &str, writes: &[Write]) {
    compare(name, |s| {
        let topic = s.create_topic("t", versions::<ProduceRequest>().len() as i32, &[]);
        for (v, index) in versions::<ProduceRequest>().zip(0..) {
            let id = s.new_producer();
            for &write in writes {
                s.step(write.0, v, &request(&topic, index, id, write));
            }
            s.step("the log", 12, &fetch::request(&topic, &[(index, 0)]));
        }
    });
}

#[test]
fn a_retry_of_one_of_the_last_five_batches_gets_its_first_offset() {
    let writes = [
        ("first", 0, 0, 2),
        ("first again", 0, 0, 2),
        ("second", 0, 2, 1),
        ("third", 0, 3, 3),
        ("fourth", 0, 6, 1),
        ("fifth", 0, 7, 1),
        ("first, still remembered", 0, 0, 2),
        ("sixth", 0, 8, 1),
        ("first, forgotten", 0, 0, 2),
        ("second again", 0, 2, 1),
        ("part of the third", 0, 3, 2),
        ("the sixth and more", 0, 8, 2),
    ];
    compare_writes("duplicates", &writes);
}

#[test]
fn a_gap_in_the_sequence_is_refused() {
    let writes = [
        ("first", 0, 0, 1),
        ("a gap", 0, 2, 1),
        ("what was missing", 0, 1, 1),
        ("the refused batch again", 0, 2, 1),
    ];
    compare_writes("gaps", &writes);
}

#[test]
fn a_new_epoch_starts_at_0_and_fences_the_old() {
    let writes = [
        ("first", 1, 0, 2),
        ("a new epoch that goes on counting", 2, 2, 1),
        ("a new epoch from 0", 3, 0, 1),
        ("the old epoch", 1, 2, 1),
        ("a retry from the old epoch", 1, 0, 2),
        ("a negative epoch", -1, 1, 1),
        ("the new epoch goes on", 3, 1, 1),
    ];
    compare_writes("producer-epochs", &writes);
}

#[test]
fn an_unknown_producer_may_start_anywhere() {
    let writes = [
        ("a late start", 0, 5, 1),
        ("its successor", 0, 6, 1),
        ("from 0", 0, 0, 1),
    ];
    compare_writes("unknown-producer", &writes);
}

#[test]
fn sequences_wrap_to_0() {
    compare("wrap", |s| {
        let topic = s.create_topic("t", 1, &[]);
        s.append(&topic, 0, produce::batch(&[1]));
        let stories: [&[Write]; 3] = [
            &[("up to the end", 0, i32::MAX - 1, 2), ("from 0", 0, 0, 1)],
            &[
                ("across the end", 4, i32::MAX, 3),
                ("again", 4, i32::MAX, 3),
                ("on", 4, 2, 1),
            ],
            &[("a first batch with a negative epoch", -1, 0, 1)],
        ];
        for writes in stories {
            let id = s.new_producer();
            for &write in writes {
                s.step(write.0, 9, &request(&topic, 0, id, write));
            }
        }
        s.step("the log", 12, &fetch::request(&topic, &[(0, 0)]));
    });
}

#[test]
fn pipelined_retries_are_stored_once() {
    compare("pipelined-retries", |s| {
        let topic = s.create_topic("t", 1, &[]);
        let id = s.new_producer();
        let sequences = [0, 1, 0, 1, 2, 4, 3];
        let send = |sequence| frame(&request(&topic, 0, id, ("", 0, sequence, 1)), 9, sequence);
        let mut connection = s.connect();
        connection.write(&sequences.map(send).concat());
        for sequence in sequences {
            let reply = connection.read::<ProduceResponse>(9, sequence);
            s.record(&format!("sequence {sequence}"), 9, reply);
        }
        s.step("the log", 12, &fetch::request(&topic, &[(0, 0)]));
    });
}

#[test]
fn a_retry_gets_the_first_log_append_time() {
    compare("duplicate-time", |s| {
        let topic = s.create_topic("t", 1, &[("message.timestamp.type", "LogAppendTime")]);
        let request = request(&topic, 0, s.new_producer(), ("", 0, 0, 1));
        let first = s.step("first", 9, &request);
        std::thread::sleep(std::time::Duration::from_millis(5));
        let retry = s.step("retry", 9, &request);
        s.note("the replies are equal", first == retry);
    });
}
