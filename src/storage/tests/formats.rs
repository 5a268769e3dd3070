//! Each version of each format, byte for byte. If one of these fails, existing directories would be
//! misread: raise the format's version, and keep reading the old one.

use uuid::Uuid;

use super::node::{Node, path};
use crate::batch::{Builder, Codec, Header, Producer};
use crate::model::{
    ClusterId, DirectoryId, LeaderEpoch, NodeId, Offset, PartitionId, ProducerId, Timestamp,
    TopicId,
};
use crate::runtime::Pool;
use crate::storage::format::Format;
use crate::storage::journal::{Entry, Journal, Superblock};
use crate::storage::layout::Cursor;
use crate::storage::rest::{Generation, StateFile};
use crate::storage::sim::FakeFs;
use crate::storage::state::LogState;
use crate::storage::{Identity, StorageError};

const PARTITION: PartitionId = PartitionId {
    topic: TopicId(Uuid::from_u128(0x0102_0304_0506_0708_090a_0b0c_0d0e_0f10)),
    index: 3,
};

#[track_caller]
fn assert_bytes(bytes: &[u8], expected: &str) {
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(hex, expected);
}

#[track_caller]
fn assert_format<F: Format>(value: &F, expected: &str) {
    assert_bytes(&value.encode(), expected);
    let decoded = F::decode(&value.encode(), &path("")).unwrap();
    assert_bytes(&decoded.encode(), expected);
}

/// Checks that a file of an older version is read as `value`.
#[track_caller]
fn assert_upgrade<F: Format>(value: &F, old: &str) {
    let byte = |at| u8::from_str_radix(&old[at..at + 2], 16).unwrap();
    let bytes: Vec<u8> = (0..old.len()).step_by(2).map(byte).collect();
    assert_eq!(
        F::decode(&bytes, &path("")).unwrap().encode(),
        value.encode()
    );
}

fn with_high_watermark_at_the_end(state: LogState) -> LogState {
    LogState {
        high_watermark: Offset::MAX,
        ..state
    }
}

/// A sealed segment of two batches, and an active one.
fn state() -> LogState {
    let mut state = LogState::new(Timestamp(500));
    state.index_interval = 10;
    for number in 0..3 {
        let batch = Builder::new(Codec::None)
            .producer(Producer {
                id: ProducerId(9),
                epoch: 2,
                base_sequence: 20 + number,
            })
            .record(Timestamp(1000 + i64::from(number)), None, Some(b"value"))
            .finish();
        let mut header = Header::parse(&batch).unwrap();
        header.stamp(state.next_offset, LeaderEpoch(4 + number / 2));
        if number == 2 {
            state.roll(Timestamp(600));
        }
        state.apply(&header, &[], Timestamp(700));
    }
    state
}

#[test]
fn the_identity_keeps_its_bytes() {
    let identity = Identity {
        cluster: ClusterId(Uuid::from_u128(1)),
        node: NodeId(2),
        directory: DirectoryId(Uuid::from_u128(3)),
    };
    assert_format(
        &identity,
        "1fdea1ae31000000424f42440100\
         1000000000000000000000000000000001041000000000000000000000000000000003",
    );
}

#[test]
fn the_count_of_journals_keeps_its_bytes() {
    let mut node = Node::new(0);
    node.cores = 3;
    node.start();
    assert_bytes(
        &node.fs.bytes(&path("journals")),
        "716c92960f000000424f4243010003",
    );
}

#[test]
fn a_frame_and_the_superblock_keep_their_bytes() {
    let mut journal = Journal::new(1 << 20, 0x5a17, Pool::new(2 << 20));
    let entry = Entry {
        partition: PARTITION,
        generation: Generation(5),
        at: Cursor::new(Offset(6), 4096),
        flushed: true,
        gaps: false,
        state: b"state",
    };
    let mut frame = Vec::new();
    for seq in 0..3 {
        journal.append(&entry, 4, [&b"data"[..]]);
        frame = journal.begin_commit().parts[0].1.to_vec();
        journal.finish_commit(seq, seq == 0);
    }
    let (used, padding) = frame.split_at(90);
    assert_bytes(
        used,
        "24a264d35a000000175a0000000000000200000000000000010000000000000014cf6355\
         0102030405060708090a0b0c0d0e0f100300000005000000060000000000000000100000010500000004000000\
         737461746564617461",
    );
    assert_eq!(padding, [0; 4006]);
    let superblock = Superblock {
        capacity: 1 << 20,
        prepared: 1 << 16,
        salt: Some(0x5a17),
        head: journal.place_after_head(2).unwrap(),
    };
    assert_format(
        &superblock,
        "6b0cfe0620000000424f424a01008080408080040197b401028040949e8fab05",
    );
}

#[test]
fn a_log_s_state_keeps_its_bytes() {
    let cut = LogState {
        high_watermark: Offset(2),
        sent: Offset(3),
        overlong: vec![Offset(0)],
        cutting: Some(vec![7]),
        ..state()
    };
    assert_format(
        &cut,
        "31e73e3d7d000000424f424c030002009201d20f02d00fe807f80a00080000000100000049000c000000\
         00000003e9000000014901d20f0000000449d40f04d40fb009f80a000000000000000000000006020800\
         0a04011204f80a03282800d00f2a2a02d20f2c2c04d40f0a0406010001010700000000000000000000",
    );
    assert_upgrade(
        &cut,
        "cc7191ed73000000424f424c020002009201d20f02d00fe807f80a00080000000100000049000c000000\
         00000003e9000000014901d20f0000000449d40f04d40fb009f80a000000000000000000000006020800\
         0a04011204f80a03282800d00f2a2a02d20f2c2c04d40f0a04060100010107",
    );
    assert_upgrade(
        &with_high_watermark_at_the_end(state()),
        "9921f7b86c000000424f424c010002009201d20f02d00fe807f80a00080000000100000049000c000000\
         00000003e9000000014901d20f0000000449d40f04d40fb009f80a000000000000000000000006020800\
         0a04011204f80a03282800d00f2a2a02d20f2c2c04d40f0a",
    );
}

#[test]
fn transactions_and_their_aborts_keep_their_bytes() {
    use crate::batch::{HEADER_BYTES, Identity, Marker, Outcome};
    let (mut state, now) = (state(), Timestamp(700));
    let write = |id, epoch| {
        let mut builder = Builder::new(Codec::None);
        builder.transactional(Identity::new(id, epoch), 0);
        builder.record(now, None, None).finish()
    };
    let abort = Marker {
        producer: Identity::new(9, 3),
        outcome: Outcome::Abort,
        coordinator_epoch: 5,
    };
    for batch in [write(9, 2), write(8, 1), abort.to_batch(now)] {
        let mut header = Header::parse(&batch).unwrap();
        header.stamp(state.next_offset, LeaderEpoch(5));
        state.apply(&header, &batch[HEADER_BYTES..], now);
    }
    assert_bytes(
        &postcard::to_stdvec(&state.transactions).unwrap(),
        "011008020108011206040a06000112060a0af80a000000000112060a08",
    );
    let (fs, abort) = (FakeFs::new(0), state.transactions.aborts.pending()[0]);
    // In tests, two fill a block.
    state.transactions.aborts.push(abort);
    (state
        .transactions
        .aborts
        .write(&fs, &path(""), |_, _| Ok(())))
    .unwrap();
    let block = fs.bytes(&path("00000000000000000000.aborts"));
    let entry = &block[..40];
    assert_eq!(block, [entry, entry, &[0; 4016]].concat());
    assert_eq!(entry[..4], crate::batch::crc32c(&entry[4..]).to_le_bytes());
    assert_bytes(
        &entry[4..],
        "010000000900000000000000030000000000000005000000000000000400000000000000",
    );
}

#[test]
fn a_state_file_keeps_its_bytes() {
    let file = |state| StateFile {
        id: PARTITION,
        generation: Generation(5),
        state,
    };
    assert_format(
        &file(Ok(LogState::new(Timestamp(500)))),
        "9f9a4eb949000000424f42500300100102030405060708090a0b0c0d0e0f10060500010000010001e807\
         e8070000000000000000000000000000000000000000000000000000000000",
    );
    assert_upgrade(
        &file(Ok(LogState::new(Timestamp(500)))),
        "db722c473f000000424f42500200100102030405060708090a0b0c0d0e0f10060500010000010001e807\
         e80700000000000000000000000000000000000000",
    );
    assert_upgrade(
        &file(Ok(with_high_watermark_at_the_end(LogState::new(
            Timestamp(500),
        )))),
        "722a294b3b000000424f42500100\
         100102030405060708090a0b0c0d0e0f10060500010000010001e807e807000000000000000000000000000000",
    );
    assert_upgrade(
        &file(Err("why".into())),
        "17add16b26000000424f42500100100102030405060708090a0b0c0d0e0f1006050103776879",
    );
}

#[test]
fn indexes_keep_kafka_s_bytes() {
    let (fs, index) = (Node::new(0).fs.clone(), &state().segments[0].index);
    index
        .write(&fs, &path(""), Offset(0), |_, _| Ok(()))
        .unwrap();
    let bytes = |extension| fs.bytes(&path(&format!("{:020}.{extension}", 0)));
    assert_bytes(&bytes("index"), "0000000100000049");
    assert_bytes(&bytes("timeindex"), "00000000000003e900000001");
}

#[test]
fn a_newer_version_is_named_and_not_taken_for_damage() {
    let mut bytes = state().encode();
    bytes[12] = 4;
    let checksum = crate::batch::crc32c(&bytes[4..]);
    bytes[..4].copy_from_slice(&checksum.to_le_bytes());
    let error = LogState::decode(&bytes, &path("")).unwrap_err();
    assert!(matches!(error, StorageError::Version { version: 4, .. }));
}
