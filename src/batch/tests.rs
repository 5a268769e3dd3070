//! Batches from the builder, from other encoders and from liars, through every reader.

use std::io::Write;

use bytes::Bytes;
use kafka_protocol::{ResponseError, records::RecordBatchDecoder};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use proptest::{prelude::*, test_runner::RngSeed};

use super::{header::at, *};
use crate::model::{LeaderEpoch, Offset, ProducerId, Timestamp};

const NOW: Timestamp = Timestamp(1_000_000);

const RULES: Rules = Rules {
    max_bytes: 1 << 20,
    max_decompressed: MAX_DECOMPRESSED_BYTES,
    log_append_time: false,
    before_max_ms: i64::MAX,
    after_max_ms: i64::MAX,
    keys_required: false,
    produce_version: 13,
};

fn timed(codec: Codec, timestamps: &[i64]) -> Vec<u8> {
    let mut builder = Builder::new(codec);
    for &timestamp in timestamps {
        builder.record(Timestamp(timestamp), None, Some(b"value"));
    }
    builder.finish()
}

fn three(codec: Codec) -> Vec<u8> {
    timed(codec, &[10, 30, 20])
}

/// Spans several chunks of every decoder, with records that straddle them.
fn large(codec: Codec) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut builder = Builder::new(codec);
    for size in (0..3_000).map(|n| if n == 7 { 150_000 } else { n % 90 }) {
        let value = vec![rng.u8(..); size];
        builder.record(Timestamp(size as i64), Some(b"key"), Some(&value));
    }
    builder.finish()
}

/// Overwrites bytes of the batch and makes its length and checksum true again.
fn edited(mut batch: Vec<u8>, at: usize, bytes: &[u8]) -> Vec<u8> {
    batch[at..at + bytes.len()].copy_from_slice(bytes);
    let length = (batch.len() - at::LEADER_EPOCH) as i32;
    batch[at::LENGTH..][..4].copy_from_slice(&length.to_be_bytes());
    let crc = crc32c(&batch[at::ATTRIBUTES..]);
    batch[at::CRC..][..4].copy_from_slice(&crc.to_be_bytes());
    batch
}

fn with_body(batch: &[u8], codec: Codec, body: &[u8]) -> Vec<u8> {
    let batch = [&batch[..HEADER_BYTES], body].concat();
    edited(batch, at::ATTRIBUTES, &[0, codec as u8])
}

fn with_count(batch: Vec<u8>, count: i32) -> Vec<u8> {
    let batch = edited(batch, at::RECORD_COUNT, &count.to_be_bytes());
    edited(batch, at::LAST_OFFSET_DELTA, &(count - 1).to_be_bytes())
}

fn stored(batch: &[u8], rules: &Rules, base: i64) -> Vec<u8> {
    let mut valid = validate(batch, rules, NOW).unwrap();
    valid.header.stamp(Offset(base), LeaderEpoch(4));
    [valid.header.as_bytes(), valid.body].concat()
}

fn refusal(batch: &[u8]) -> Refusal {
    validate(batch, &RULES, NOW).unwrap_err()
}

type Owned = (i64, i64, Option<Vec<u8>>, Option<Vec<u8>>);

fn records_of(batch: &[u8]) -> Vec<Owned> {
    let mut all = Vec::new();
    for_each_record(batch, |r| {
        let (key, value) = (r.key.map(Vec::from), r.value.map(Vec::from));
        all.push((r.offset.0, r.timestamp.0, key, value));
    })
    .unwrap();
    all
}

#[test]
fn the_protocol_crate_reads_what_the_builder_writes() {
    let batch = large(Codec::None);
    let theirs = RecordBatchDecoder::decode(&mut Bytes::from(batch.clone())).unwrap();
    let owned = |bytes: Option<Bytes>| bytes.map(Vec::from);
    let theirs: Vec<Owned> = (theirs.records.into_iter())
        .map(|r| (r.offset, r.timestamp, owned(r.key), owned(r.value)))
        .collect();
    assert_eq!(theirs.len(), 3_000);
    assert_eq!(records_of(&batch), theirs);
}

#[test]
fn every_codec_is_stored_as_sent_and_reads_back() {
    let expected = records_of(&large(Codec::None));
    for codec in Codec::ALL {
        let sent = large(codec);
        let stored = stored(&sent, &RULES, 0);
        assert_eq!(stored[at::MAGIC..], sent[at::MAGIC..]);
        assert_eq!(verify(&stored).unwrap().codec(), codec);
        assert!(records_of(&stored) == expected, "{codec}");
    }
}

#[test]
fn stamping_moves_the_offsets_and_keeps_the_checksum() {
    let header = verify(&stored(&three(Codec::None), &RULES, 50)).unwrap();
    assert_eq!(header.base_offset(), Offset(50));
    assert_eq!(header.last_offset(), Offset(52));
    assert_eq!(header.leader_epoch(), LeaderEpoch(4));
}

#[test]
fn a_restamped_batch_has_the_new_times_and_its_sequences_wrap() {
    let mut batch = three(Codec::Zstd);
    let producer = Producer {
        id: ProducerId(9),
        epoch: 2,
        base_sequence: i32::MAX - 1,
    };
    assert_eq!(verify(&batch).unwrap().last_sequence(), -1);
    restamp(&mut batch, producer, Timestamp(110));
    let header = verify(&batch).unwrap();
    assert_eq!(header.producer_id(), ProducerId(9));
    assert_eq!(header.producer_epoch(), 2);
    assert_eq!(header.last_sequence(), 0);
    assert_eq!(header.max_timestamp(), Timestamp(130));
    assert_eq!(records_of(&batch)[2].1, 120);
}

#[test]
fn a_wrong_max_timestamp_is_corrected() {
    for codec in Codec::ALL {
        let batch = edited(three(codec), at::MAX_TIMESTAMP, &(-1i64).to_be_bytes());
        let header = verify(&stored(&batch, &RULES, 0)).unwrap();
        assert_eq!(header.max_timestamp(), Timestamp(30));
    }
}

#[test]
fn log_append_time_stands_for_every_record_and_lifts_the_range() {
    let rules = Rules {
        log_append_time: true,
        before_max_ms: 0,
        ..RULES
    };
    let sent = three(Codec::Gzip);
    let valid = validate(&sent, &rules, NOW).unwrap();
    assert_eq!(valid.log_append_time, Some(NOW));
    let batch = stored(&sent, &rules, 5);
    assert!(verify(&batch).unwrap().is_log_append_time());
    assert!(records_of(&batch).iter().all(|record| record.1 == NOW.0));
    let found = find_by_time(&batch, Offset(0), Timestamp(25));
    assert_eq!(found, Ok(Some((Offset(5), NOW))));
}

#[test]
fn a_search_by_time_finds_the_first_record_that_is_late_enough() {
    for codec in Codec::ALL {
        let batch = stored(&three(codec), &RULES, 100);
        let find = |time| find_by_time(&batch, Offset(0), Timestamp(time)).unwrap();
        assert_eq!(find(10), Some((Offset(100), Timestamp(10))));
        assert_eq!(find(20), Some((Offset(101), Timestamp(30))));
        assert_eq!(find(31), None);
    }
}

#[test]
fn splitting_drops_a_cut_batch_and_stops_at_damage() {
    let batch = three(Codec::None);
    let cut = [&batch[..], &batch, &batch[..70]].concat();
    assert_eq!(split(&cut).map(Result::unwrap).count(), 2);
    let damaged = [&batch[..], &[0; 80], &batch].concat();
    let errors: Vec<_> = split(&damaged).map(Result::err).collect();
    assert_eq!(errors, [None, Some(Damage::Magic(0))]);
}

#[test]
fn any_flipped_bit_outside_the_epoch_is_refused() {
    let batch = three(Codec::None);
    for place in (0..at::LEADER_EPOCH).chain(at::MAGIC..batch.len()) {
        for bit in 0..8 {
            let mut bad = batch.clone();
            bad[place] ^= 1 << bit;
            assert!(validate(&bad, &RULES, NOW).is_err(), "{place}.{bit}");
        }
    }
}

#[test]
fn each_lie_in_the_header_gets_kafkas_error() {
    use ResponseError::{CorruptMessage, InvalidRecord, InvalidTimestamp, UnknownServerError};
    let good = || three(Codec::None);
    let lie = |at, bytes: &[u8]| edited(good(), at, bytes);
    let cases = [
        (Vec::new(), InvalidRecord),
        (good()[..70].to_vec(), InvalidRecord),
        ([good(), good()].concat(), InvalidRecord),
        ([good(), vec![1]].concat(), InvalidRecord),
        ([good(), vec![0; 12]].concat(), CorruptMessage),
        (vec![0; 80], CorruptMessage),
        (lie(at::MAGIC, &[1]), InvalidRecord),
        (lie(at::MAGIC, &[3]), CorruptMessage),
        (lie(at::BASE_OFFSET, &[1]), InvalidRecord),
        (lie(at::RECORD_COUNT, &[1]), InvalidRecord),
        (with_count(good(), 0), InvalidRecord),
        (lie(at::ATTRIBUTES, &[0, 0x20]), InvalidRecord),
        (lie(at::ATTRIBUTES, &[0, 0x08]), InvalidTimestamp),
        (lie(at::ATTRIBUTES, &[0, 0x05]), UnknownServerError),
        (lie(at::PRODUCER_ID, &[0]), InvalidRecord),
    ];
    for (case, (batch, error)) in cases.into_iter().enumerate() {
        assert_eq!(refusal(&batch).error(), error, "case {case}");
    }
}

#[test]
fn the_count_must_match_the_records_in_every_codec() {
    for codec in Codec::ALL {
        let claiming = |count| refusal(&with_count(three(codec), count));
        assert_eq!(claiming(2), Damage::ExtraRecords.into());
        assert_eq!(claiming(4), Damage::MissingRecords.into());
        assert_eq!(claiming(i32::MAX), Damage::MissingRecords.into());
    }
}

#[test]
fn a_records_length_headers_and_offset_delta_are_checked() {
    let one = timed(Codec::None, &[1]);
    let check = |record: &[u8]| {
        let batch = with_body(&one, Codec::None, record);
        validate(&batch, &RULES, NOW).map(|_| ())
    };
    let framing = Err(Damage::RecordFraming.into());
    assert_eq!(check(&[20, 0, 0, 0, 1, 1, 2, 2, b'h', 2, b'v']), Ok(()));
    assert_eq!(check(&[18, 0, 0, 0, 1, 1, 2, 2, b'h', 2, b'v']), framing);
    assert_eq!(check(&[16, 0, 0, 0, 1, 1, 2, 1, 1]), framing);
    assert_eq!(check(&[12, 0, 0, 0, 1, 1, 1]), framing);
    assert_eq!(check(&[0xff; 6]), framing);
    let skipping = check(&[12, 0, 0, 2, 1, 1, 0]).unwrap_err();
    assert_eq!(skipping.bad_records()[0].fault, RecordFault::OffsetDelta(1));
}

#[test]
fn the_size_limit_and_the_first_zstd_version_are_exact() {
    let batch = three(Codec::Zstd);
    let error = |max_bytes, produce_version| {
        let rules = Rules {
            max_bytes,
            produce_version,
            ..RULES
        };
        validate(&batch, &rules, NOW).err().map(|r| r.error())
    };
    assert_eq!(error(batch.len(), 7), None);
    let too_large = ResponseError::MessageTooLarge;
    assert_eq!(error(batch.len() - 1, 7), Some(too_large));
    let unsupported = ResponseError::UnsupportedCompressionType;
    assert_eq!(error(batch.len(), 6), Some(unsupported));
}

#[test]
fn only_timestamps_beyond_the_range_are_blamed() {
    let rules = Rules {
        before_max_ms: 10,
        after_max_ms: 20,
        ..RULES
    };
    let times = [NOW.0 - 11, NOW.0 - 10, -1, NOW.0 + 20, NOW.0 + 21];
    let refusal = validate(&timed(Codec::Lz4, &times), &rules, NOW).unwrap_err();
    assert_eq!(refusal.error(), ResponseError::InvalidTimestamp);
    let blamed: Vec<_> = refusal.bad_records().iter().map(|bad| bad.index).collect();
    assert_eq!(blamed, [0, 4]);
}

#[test]
fn a_refusal_counts_all_keyless_records_and_names_a_bounded_number() {
    let rules = Rules {
        keys_required: true,
        ..RULES
    };
    assert!(validate(&large(Codec::Snappy), &rules, NOW).is_ok());
    let refusal = validate(&timed(Codec::None, &[1; 500]), &rules, NOW).unwrap_err();
    assert_eq!(refusal.error(), ResponseError::InvalidRecord);
    assert_eq!(refusal.bad_records().len(), MAX_RECORD_ERRORS);
    assert!(refusal.to_string().starts_with("500 of"));
}

fn lz4(frame: FrameInfo, records: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(records).unwrap();
    encoder.finish().unwrap()
}

fn xerial(records: &[u8]) -> Vec<u8> {
    let mut body = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
    for chunk in records.chunks(32 << 10) {
        let block = snap::raw::Encoder::new().compress_vec(chunk).unwrap();
        body.extend((block.len() as u32).to_be_bytes());
        body.extend(block);
    }
    body
}

#[test]
fn other_producers_framings_are_read() {
    let plain = large(Codec::None);
    let records = &plain[HEADER_BYTES..];
    let (front, back) = records.split_at(1_001);
    let joined = |codec: Codec| {
        let mut body = Vec::new();
        codec.compress(front, &mut body).unwrap();
        codec.compress(back, &mut body).unwrap();
        (codec, body)
    };
    let every_option = FrameInfo::new()
        .block_size(BlockSize::Max4MB)
        .block_checksums(true)
        .content_checksum(true)
        .content_size(Some(records.len() as u64));
    let bodies = [
        (Codec::Snappy, xerial(records)),
        (Codec::Snappy, [xerial(front), xerial(back)].concat()),
        (Codec::Lz4, lz4(every_option, records)),
        joined(Codec::Gzip),
        joined(Codec::Zstd),
    ];
    for (codec, body) in bodies {
        let batch = stored(&with_body(&plain, codec, &body), &RULES, 0);
        assert!(records_of(&batch) == records_of(&plain), "{codec}");
    }
}

#[test]
fn lz4_blocks_that_the_java_consumer_cannot_read_are_refused() {
    let plain = three(Codec::None);
    let linked = FrameInfo::new().block_mode(BlockMode::Linked);
    let batch = with_body(&plain, Codec::Lz4, &lz4(linked, &plain[HEADER_BYTES..]));
    assert_eq!(refusal(&batch), Damage::Compression(Codec::Lz4).into());
}

#[test]
fn a_cut_stream_is_refused_and_leaves_the_decoder_usable() {
    for codec in Codec::ALL {
        let batch = three(codec);
        for end in HEADER_BYTES..batch.len() {
            let cut = with_body(&batch, codec, &batch[HEADER_BYTES..end]);
            assert!(validate(&cut, &RULES, NOW).is_err(), "{codec} at {end}");
            assert!(validate(&batch, &RULES, NOW).is_ok());
        }
    }
}

#[test]
fn a_snappy_block_cannot_claim_more_than_it_could_hold() {
    let claims_4_gib = [0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0];
    let batch = with_body(&three(Codec::None), Codec::Snappy, &claims_4_gib);
    assert_eq!(refusal(&batch), Damage::Compression(Codec::Snappy).into());

    let mut builder = Builder::new(Codec::Snappy);
    let densest = builder.record(NOW, None, Some(&vec![0; 4 << 20])).finish();
    assert!(validate(&densest, &RULES, NOW).is_ok());
}

#[test]
fn decompression_stops_at_the_cap() {
    // One record whose value claims 1 GiB, and then zeros.
    let record = [
        0xfe, 0xff, 0xff, 0xff, 0x0f, 0, 0, 0, 1, 0x80, 0x80, 0x80, 0x80, 0x08,
    ];
    let mut body = zstd::bulk::compress(&record, 1).unwrap();
    let zeros = zstd::bulk::compress(&vec![0; 1 << 20], 1).unwrap();
    body.extend(zeros.repeat(MAX_DECOMPRESSED_BYTES >> 20));
    let batch = with_body(&timed(Codec::None, &[1]), Codec::Zstd, &body);
    assert_eq!(refusal(&batch), Damage::Expansion.into());
}

#[test]
fn a_lower_cap_holds_for_every_codec_but_none() {
    let rules = Rules {
        max_decompressed: 100_000,
        ..RULES
    };
    for codec in Codec::ALL {
        let batch = Builder::new(codec)
            .record(NOW, None, Some(&vec![0; 100_000]))
            .finish();
        let expected = (codec != Codec::None).then_some(Damage::Expansion.into());
        assert_eq!(validate(&batch, &rules, NOW).err(), expected);
    }
}

#[test]
fn compaction_takes_records_beyond_the_count_for_damage() {
    let batch = edited(three(Codec::None), at::RECORD_COUNT, &2i32.to_be_bytes());
    let mut sieve = Sieve::default();
    let sifted = sieve.sift(&batch, |_| true, None);
    assert_eq!(sifted.err(), Some(Damage::ExtraRecords));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_passes_validation_can_be_read_back(
        codec in prop::sample::select(&Codec::ALL[..]),
        edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut batch = three(codec);
        for (place, byte) in edits {
            let at = at::ATTRIBUTES + place.index(batch.len() - at::ATTRIBUTES);
            batch = edited(batch, at, &[byte]);
        }
        if validate(&batch, &RULES, NOW).is_ok() {
            let batch = stored(&batch, &RULES, 7);
            prop_assert!(verify(&batch).is_ok());
            let offsets: Vec<_> = records_of(&batch).iter().map(|record| record.0).collect();
            prop_assert_eq!(offsets, [7, 8, 9]);
        }
    }
}
