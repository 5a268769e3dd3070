//! Clusters of real processes.

mod healing;
mod moves;
mod operation;
mod replication;

use crate::rig::Cluster;

/// Appends `count` further records to partition 0, each of which names its offset.
#[track_caller]
fn write_more(cluster: &Cluster, topic: &str, written: &mut Vec<Vec<u8>>, count: usize) {
    for _ in 0..count {
        let value = format!("record {}", written.len()).into_bytes();
        assert_eq!(cluster.write(topic, 0, &value), written.len() as i64);
        written.push(value);
    }
}

/// Fills partition 0 with more than a throttle lets through in a burst.
fn write_bulk(cluster: &Cluster, topic: &str) -> Vec<Vec<u8>> {
    let values = Vec::from_iter((0..8).map(|byte| vec![byte; 500_000]));
    for value in &values {
        cluster.write(topic, 0, value);
    }
    values
}

#[track_caller]
fn assert_holds(cluster: &Cluster, topic: &str, written: &[Vec<u8>]) {
    assert!(cluster.read(topic, 0, written.len()) == written);
}
