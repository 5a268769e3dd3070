//! From fetched bytes to the records of a poll.

use fastrand::Rng;

use super::*;
use crate::{
    batch::{Damage, Identity, Marker, Outcome},
    client::consumer::{ConsumeError, Utf8},
};

#[test]
fn the_position_follows_what_polls_return_and_not_what_is_fetched() {
    for codec in Codec::ALL {
        let mut rig = Rig::new(1, &[("max.poll.records", "3")]);
        rig.seek(0, 1);
        let log = [0..5, 5..6, 9..11].map(|it| batch_with(&mut Builder::new(codec), it));
        let cut_short = &batch(11..20)[..80];
        assert_eq!(rig.feed(&[&log.concat(), cut_short].concat()), 1);
        assert_eq!((rig.feed(&[]), rig.position()), (11, 1));

        assert_eq!((rig.poll(), rig.position()), (vec![1, 2, 3], 4));
        assert_eq!((rig.poll(), rig.position()), (vec![4, 5, 9], 10));
        assert_eq!((rig.poll(), rig.position()), (vec![10], 11));
        assert_eq!(rig.assignment.get(&t(0)).unwrap().lag(), Some(89));
        assert_eq!(rig.assignment.prefetched.bytes(), 0);
    }
}

#[test]
fn aborted_records_and_markers_are_passed_without_being_returned() {
    let mut rig = Rig::new(1, &[]);
    let producer = Identity::new(7, 0);
    let written = |offsets| {
        batch_with(
            Builder::new(Codec::None).transactional(producer, 0),
            offsets,
        )
    };
    let marker = |outcome, offset| {
        let marker = Marker {
            producer,
            outcome,
            coordinator_epoch: 0,
        };
        stamped(marker.to_batch(Timestamp(0)), offset, 0)
    };
    let (abort, commit) = (marker(Outcome::Abort, 3), marker(Outcome::Commit, 5));
    let log = [written(0..2), batch(2..3), abort, written(4..5), commit].concat();
    rig.serve(FETCH, |rig| {
        Ok(Answer::Fetched(Fetched {
            aborted: Aborted::new(vec![(Offset(0), producer.id)]),
            ..rig.fetched(&log)
        }))
    });
    assert_eq!((rig.poll(), rig.position()), (vec![2, 4], 6));
}

#[test]
fn a_wrong_checksum_is_reported_after_the_records_before_it_and_fetched_again() {
    let mut bad = batch(2..4);
    bad[HEADER_BYTES + 6] ^= 1;
    let log = [batch(0..2), bad, batch(4..5)].concat();
    let mut rig = Rig::new(1, &[]);
    rig.feed(&log);
    assert_eq!(rig.poll(), [0, 1]);
    assert!(rig.plan().is_empty());
    assert!(matches!(
        rig.take(),
        Err(Error::Consume(ConsumeError::Damaged {
            offset: Offset(2),
            damage: Damage::Checksum { .. },
            ..
        }))
    ));
    assert_eq!((rig.feed(&batch(2..4)), rig.poll()), (2, vec![2, 3]));

    let mut trusting = Rig::new(1, &[("check.crcs", "false")]);
    trusting.feed(&log);
    assert_eq!(trusting.take().unwrap().len(), 5);
}

#[test]
fn a_poll_stops_decompressing_at_fetch_max_bytes() {
    let mut rig = Rig::new(1, &[("fetch.max.bytes", "250000")]);
    let mut builder = Builder::new(Codec::Zstd);
    let mut large = |offset| {
        builder.record(Timestamp(0), None, Some(&[0; 100_000]));
        stamped(builder.finish(), offset, 0)
    };
    rig.feed(&Vec::from_iter((0..8).flat_map(&mut large)));
    assert_eq!([(); 4].map(|()| rig.take().unwrap().len()), [3, 3, 2, 0]);
}

#[test]
fn no_bytes_make_a_poll_panic_or_return_an_offset_twice() {
    for seed in 0..3000 {
        let mut random = Rng::with_seed(seed);
        let mut builder = Builder::new(Codec::ALL[random.usize(..5)]);
        let mut log = [0..3, 3..5].map(|it| batch_with(&mut builder, it)).concat();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..log.len());
            log[at] = [0, 0x7f, 0x80, 0xff, random.u8(..)][random.usize(..5)];
        }
        let mut rig = Rig::new(1, &[("check.crcs", "false"), ("max.poll.records", "1")]);
        rig.feed(&log);
        let mut offsets = Vec::new();
        for _ in 0..8 {
            for record in &rig.take().unwrap_or_default() {
                assert!(record.headers.iter().count() < log.len());
                offsets.push(record.offset);
            }
        }
        assert!(offsets.is_sorted_by(|a, b| a < b), "seed {seed}");
    }
}

#[test]
fn records_can_be_filtered_and_deserialized_and_a_failure_names_its_place() {
    let mut rig = Rig::new(2, &[]);
    rig.feed(&batch(0..4));
    let mut records = rig.take().unwrap();
    records.retain(|it| it.partition.partition == 1 && it.offset.0 % 2 == 1);
    let small = |bytes: &[u8]| match bytes {
        b"1" => Ok(1),
        _ => Err("too large"),
    };
    let [first, second] = Vec::from_iter(&records).try_into().unwrap();
    assert_eq!(first.deserialize(&Utf8, &small).unwrap().value, Some(1));
    assert_eq!(second.deserialize(&small, &Utf8).unwrap().value, Some("3"));
    assert_eq!(
        second.deserialize(&Utf8, &small).unwrap_err().to_string(),
        "the value at offset 3 of t-1 cannot be deserialized"
    );
}
