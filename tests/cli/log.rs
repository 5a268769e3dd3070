//! `bobbin log`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use bobbin::batch::{Builder, Codec};
use bobbin::model::Timestamp;
use serde_json::{Value, json};

use crate::client::batch_of;
use crate::node::Node;
use crate::shell::{Run, bobbin, node};

const DATA: &str = "bobbin-data";
const SEGMENT: &str = "bobbin-data/t-0/00000000000000000000.log";

/// Partition t-0 has a compressed batch of two records, and then a plain one of one.
fn filled() -> Node {
    let node = node(&[
        "log.dirs=bobbin-data",
        "log.retention.ms=-1",
        "log.roll.hours=1000000",
    ]);
    node.run("topics create t --partitions 1").ok();
    let first = Builder::new(Codec::Zstd)
        .record(Timestamp(1000), Some(b"k"), Some("é\n".as_bytes()))
        .record(Timestamp(1001), None, Some(&[0xff, 0]))
        .finish();
    for batch in [first, batch_of(b"last")] {
        node.leader("t", 0).produce("t", 0, batch).unwrap();
    }
    node
}

fn log(node: &Node, verb: &str, path: &str) -> Run {
    bobbin("log").arg(verb).arg(node.path(path))
}

fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let each = paths.flat_map(|path| match path.is_dir() {
        true => contents(&path),
        false => [(path.clone(), fs::read(path).unwrap())].into(),
    });
    each.collect()
}

#[track_caller]
fn assert_damaged(node: &Node, cause: &str) {
    for verb in ["verify", "dump"] {
        let (_, message) = log(node, verb, DATA).ends(3);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_stopped_nodes_records_are_dumped_and_verified() {
    let mut node = filled();
    log(&node, "dump", DATA).fails("a broker is running");
    node.stop();

    let (text, notes) = log(&node, "dump", DATA).ends(0);
    let lines = Vec::from_iter(text.lines());
    assert!(
        lines[0].starts_with("t-0 offsets=0..1 records=2 position=0"),
        "{text}"
    );
    assert_eq!(lines[1], r#"  offset=0 time=1000 key="k" value="é\n""#);
    assert_eq!(
        lines[2],
        r#"  offset=1 time=1001 key=null value="\xff\x00""#
    );
    assert_eq!((lines.len(), notes.as_str()), (5, ""));
    for part in ["bobbin-data/t-0", SEGMENT] {
        assert_eq!(log(&node, "dump", part).ok(), text);
    }
    let later = log(&node, "dump", DATA)
        .arg("--batches")
        .arg("--from-offset=2");
    assert_eq!(later.rows(), [lines[3]]);
    let lines = log(&node, "dump", DATA).arg("--json").ok();
    let first: Value = serde_json::from_str(lines.lines().next().unwrap()).unwrap();
    assert_eq!(first["records"][1]["value"], json!({"base64": "/wA="}));
    log(&node, "dump", DATA).ends_quietly_on_a_closed_pipe();

    let size = fs::metadata(node.path(SEGMENT)).unwrap().len();
    let rows = log(&node, "verify", DATA).rows();
    assert_eq!(
        rows[1..],
        [
            &format!("t-0 1 2 3 {size} 0 3 0"),
            "",
            "Nothing is damaged."
        ]
    );
    log(&node, "verify", "nowhere").fails("No such file");
    fs::create_dir(node.path("other")).unwrap();
    log(&node, "verify", "other").fails("neither a data directory");
}

#[test]
fn each_kind_of_damage_is_named() {
    let mut node = filled();
    node.stop();
    let (path, state) = (
        node.path(SEGMENT),
        node.path("bobbin-data/t-0/partition.state"),
    );
    let whole = fs::read(&path).unwrap();
    let second = whole.len() - batch_of(b"last").len();
    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 4], &whole[at + 1..]].concat();
    for (bytes, cause) in [
        (
            flipped(whole.len() - 2),
            format!("the batch at byte {second}"),
        ),
        // No checksum covers the base offset.
        (flipped(second + 6), "its offsets are too high".into()),
        (whole[..second].into(), format!("it has {second} bytes")),
        (
            [&whole[..], b"more"].concat(),
            format!("and had {}", whole.len()),
        ),
    ] {
        fs::write(&path, bytes).unwrap();
        assert_damaged(&node, &cause);
    }
    fs::remove_file(&path).unwrap();
    assert_damaged(&node, "00000000000000000000.log is damaged: it is missing");
    fs::write(&path, whole).unwrap();
    log(&node, "verify", DATA).ok();

    fs::write(&state, "garbage").unwrap();
    assert_damaged(&node, "partition.state is damaged: its checksum");
    fs::remove_dir_all(node.path("bobbin-data/t-0")).unwrap();
    assert_damaged(&node, "partition.state is damaged: it is missing");
    fs::remove_file(node.path("bobbin-data/core1.journal")).unwrap();
    assert_damaged(&node, "core1.journal is damaged: it is missing");
}

#[test]
fn what_a_killed_node_has_only_in_a_journal_is_counted_and_left_there() {
    let mut node = filled();
    node.stop().start();
    node.run("topics create new --partitions 1").ok();
    let (small, large) = (batch_of(b"x"), batch_of(&[7; 300_000]));
    // The large one goes straight to the segment, but for its last block.
    for (topic, batch) in [("t", &large), ("t", &small), ("new", &small)] {
        crate::eventually("it is stored", || {
            node.leader(topic, 0)
                .produce(topic, 0, batch.clone())
                .is_ok()
        });
    }
    node.kill();

    let before = contents(&node.path(DATA));
    let found = log(&node, "verify", DATA).json("log");
    let (_, note) = log(&node, "dump", DATA).ends(0);
    assert!(contents(&node.path(DATA)) == before);
    let total = |found: &Value, field: &str| -> u64 {
        let logs = ["partitions", "unnamed_partitions"].map(|kind| found[kind].as_array().unwrap());
        let logs = logs.into_iter().flatten();
        logs.filter_map(|log| log[field].as_u64()).sum()
    };
    // A node that has been idle for long enough has settled its logs by itself.
    let pending = total(&found, "journal_bytes");
    assert_eq!(note.contains("only in a journal"), pending > 0, "{note}");

    let intact = fs::read(node.path(SEGMENT)).unwrap();
    fs::write(
        node.path(SEGMENT),
        [&intact[..70], &[!intact[70]], &intact[71..]].concat(),
    )
    .unwrap();
    assert_damaged(&node, "the batch at byte 0");
    fs::write(node.path(SEGMENT), intact).unwrap();

    node.start().stop();
    let recovered = log(&node, "verify", DATA).json("log");
    assert_eq!(total(&recovered, "records"), 6);
    assert_eq!(total(&recovered, "bytes"), total(&found, "bytes") + pending);
    assert_eq!(total(&recovered, "journal_bytes"), 0);
}
