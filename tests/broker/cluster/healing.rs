//! Damage in closed segments is reported, and healed where a replica has the records.

use std::fs;
use std::path::PathBuf;

use bobbin::batch::{Builder, Codec};
use bobbin::model::Timestamp;

use super::assert_holds;
use crate::eventually;
use crate::node::Node;
use crate::rig::Cluster;

const SMALL_SEGMENTS: (&str, &str) = ("internal.segment.bytes", "5000");
const SCRUB: &str = "log.scrub.interval.ms=50";

fn first_segment(node: &Node, topic: &str) -> PathBuf {
    node.path(&format!("bobbin-data/{topic}-0/{:020}.log", 0))
}

fn bytes(node: &Node, topic: &str) -> Vec<u8> {
    fs::read(first_segment(node, topic)).unwrap()
}

fn flip(node: &Node, topic: &str, byte: usize) {
    let mut bytes = bytes(node, topic);
    bytes[byte] ^= 0x10;
    fs::write(first_segment(node, topic), bytes).unwrap();
}

fn is_set_aside(node: &Node, topic: &str) -> bool {
    (node.path(&format!("bobbin-data/{topic}-0.damaged"))).exists()
}

#[test]
fn the_scrub_reports_a_flipped_byte_and_heals_it_if_any_replica_has_that_batch() {
    let mut cluster = Cluster::started(&[1; 3], &[SCRUB]);
    let values = Vec::from_iter((0..6).map(|byte| vec![byte; 1000]));
    for (topic, nodes) in [("apart", &[1, 2][..]), ("alike", &[1, 2]), ("sole", &[1])] {
        cluster.create_on(topic, &[nodes], &[SMALL_SEGMENTS]);
        for value in &values {
            cluster.write(topic, 0, value);
        }
        cluster.await_in_sync(topic);
    }
    assert_eq!(cluster[1].metric("bobbin_damage_found_total"), 0.0);
    let whole = bytes(cluster[1].stop(), "apart");
    cluster[2].stop();
    for topic in ["apart", "alike", "sole"] {
        flip(&cluster[1], topic, 1500);
    }
    flip(&cluster[2], "apart", 2500);
    flip(&cluster[2], "alike", 1600);
    let hopeless = [(1, "alike"), (2, "alike"), (1, "sole")];
    let damaged = hopeless.map(|(node, topic)| bytes(&cluster[node], topic));

    cluster.start();
    for node in [1, 2] {
        eventually("the replicas heal each other", || {
            cluster[node].metric("bobbin_damage_healed_total") == 1.0
        });
        assert!(bytes(&cluster[node], "apart") == whole);
    }
    assert_holds(&cluster, "apart", &values);
    for ((node, topic), damaged) in hopeless.into_iter().zip(damaged) {
        let report = format!("{topic}-0/{:020}.log is damaged: the batch at byte 1070", 0);
        eventually("the damage is reported", || {
            let log = cluster[node].log();
            (log.lines()).any(|line| line.contains(&report) && line.contains("at offset 1:"))
        });
        cluster.await_in_sync(topic);
        assert_eq!(cluster.write(topic, 0, b"more"), 5 + i64::from(node));
        assert!(bytes(&cluster[node], topic) == damaged && !is_set_aside(&cluster[node], topic));
    }
    assert!(cluster[1].metric("bobbin_damage_found_total") >= 3.0);
}

#[test]
fn the_cleaner_has_damage_healed_and_a_replica_that_no_patch_fits_is_copied_anew() {
    let settings = ["log.cleaner.enable=false", "log.cleaner.backoff.ms=0"];
    let mut cluster = Cluster::started(&[1; 3], &settings);
    let compacted = [SMALL_SEGMENTS, ("cleanup.policy", "compact")];
    cluster.create_on("t", &[&[1, 2]], &compacted);
    for byte in 0..6 {
        let batch = Builder::new(Codec::None)
            .record(Timestamp::now(), Some(b"key"), Some(&[byte; 1000]))
            .finish();
        eventually("the record is acknowledged", || {
            matches!(cluster.try_write("t", 0, batch.clone()), Some(Ok(_)))
        });
    }
    cluster.await_in_sync("t");

    flip(cluster[1].stop(), "t", 500);
    cluster[1].set("log.cleaner.enable=true");
    cluster.start();
    eventually("the cleaner gets past the damage", || {
        cluster[1].metric("bobbin_compaction_passes_total") > 0.0
    });
    assert_eq!(cluster[1].metric("bobbin_damage_healed_total"), 1.0);
    assert!(!is_set_aside(&cluster[1], "t"));

    cluster.await_in_sync("t");
    flip(cluster[2].stop(), "t", 500);
    cluster[2].set(SCRUB);
    cluster.start();
    eventually("the damaged log is set aside", || {
        is_set_aside(&cluster[2], "t")
    });
    eventually("it has the leader's batches", || {
        let copied = cluster[2].metric("bobbin_replication_bytes_in_total");
        copied >= bytes(&cluster[1], "t").len() as f64
    });
    cluster.await_in_sync("t");
}
