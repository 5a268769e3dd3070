//! The stored bytes.

use super::rig::{Rig, beat, commit, join, name};
use crate::batch::{Builder, Codec, for_each_record};
use crate::group::record::Change;
use crate::group::{Unreadable, place_of};
use crate::model::Timestamp;

fn batch(key: &[u8], value: &[u8]) -> Vec<u8> {
    (Builder::new(Codec::None).record(Timestamp(0), Some(key), Some(value))).finish()
}

const OFFSET_KEY: &[u8] = b"\0\x01\0\x01g\0\x01t\0\0\0\x02";

#[test]
fn keys_hash_as_in_java() {
    let hash = |key| place_of(key, usize::MAX).unwrap();
    assert_eq!(hash("hello"), 99_162_322);
    // Two UTF-16 units.
    assert_eq!(hash("😀"), 0xD83D * 31 + 0xDE00);
    // Its hash is the one integer that has no absolute value.
    assert_eq!(hash("polygenelubricants"), 0);
}

#[test]
fn an_offset_has_the_layout_of_kafkas_version_4() {
    let mut rig = Rig::new(3, &[]);
    rig.commit(commit("t", 2, 7, "m"));
    rig.flush();
    let value = [
        &b"\0\x04"[..],
        &7_i64.to_be_bytes(),
        b"\xff\xff\xff\xff\x02m",
        &1_700_000_000_000_i64.to_be_bytes(),
        b"\x01\0\x10",
        super::rig::T.0.as_bytes(),
    ];
    let mut records = Vec::new();
    let visit =
        |r: crate::batch::Record| records.push([r.key, r.value].map(|b| b.unwrap().to_vec()));
    for_each_record(&rig.log[0], visit).unwrap();
    assert_eq!(records, [[OFFSET_KEY.to_vec(), value.concat()]]);
}

#[test]
fn older_versions_load_and_unknown_types_are_skipped() {
    let mut rig = Rig::new(3, &[]);
    let version_0 = [&b"\0\0"[..], &7_i64.to_be_bytes(), b"\0\x01m", &[0; 8]].concat();
    rig.log = vec![batch(OFFSET_KEY, &version_0), batch(b"\0\x63\0\x01g", b"?")];
    rig.crash();
    assert_eq!(rig.offsets(), [("t".into(), 2, 7, "m".into())]);
}

#[test]
fn a_later_version_or_a_damaged_batch_stops_the_load() {
    let mut rig = Rig::new(1, &[]);
    let mut later = batch(OFFSET_KEY, b"\0\x05");
    assert!(matches!(
        rig.coordinator.load(&later),
        Err(Unreadable::Record(..))
    ));
    *later.last_mut().unwrap() ^= 1;
    assert!(matches!(
        rig.coordinator.load(&later),
        Err(Unreadable::Batch(_))
    ));
}

#[test]
fn every_record_reads_back_as_written_and_none_that_is_cut_short_panics() {
    let mut rig = Rig::new(3, &[]);
    rig.commit(commit("t", 0, 1, "m").with_retention_time_ms(5));
    rig.sole_member(join("", &[0, 1]).with_group_instance_id(Some(name("i"))));
    rig.beat(beat("a", 0, &[]).with_rack_id(Some(name("rack"))))
        .unwrap();
    rig.beat(beat("a", -1, &[])).unwrap();
    rig.flush();
    let mut types = std::collections::BTreeSet::new();
    let check = |record: crate::batch::Record| {
        let (key, value) = (record.key.unwrap(), record.value.unwrap_or_default());
        let (group, change) = Change::decode(key, record.value).unwrap().unwrap();
        let (mut key_again, mut value_again) = (Vec::new(), Vec::new());
        change.encode(&group, &mut key_again, &mut value_again);
        assert_eq!((key, value), (&key_again[..], &value_again[..]));
        assert!((0..key.len()).all(|end| Change::decode(&key[..end], None).is_err()));
        (0..value.len()).for_each(|end| drop(Change::decode(key, Some(&value[..end]))));
        types.insert(key[1]);
    };
    for_each_record(&rig.log[0], check).unwrap();
    assert_eq!(types, [1, 2, 3, 5, 6, 7, 8].into());
}
