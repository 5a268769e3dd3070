//! What survives the process, and what happens to a directory that fails.

use std::fs;

use kafka_protocol::messages::OffsetForLeaderEpochRequest;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};

use crate::client::{batch_of, fetch_request, idempotent_batch, name};
use crate::eventually;
use crate::node::Node;

#[test]
fn records_survive_kills_and_changes_of_cores_in_several_directories() {
    const PARTITIONS: usize = 5;
    let mut rng = fastrand::Rng::with_seed(2);
    let mut node = Node::new(2);
    node.set("log.dirs=a,b").start();
    let topics = ["flushed", "behind"];
    let segments = ("segment.bytes", "1048576");
    node.client(0)
        .create(topics[0], PARTITIONS as i32, &[segments]);
    node.client(0).create(
        topics[1],
        PARTITIONS as i32,
        &[segments, ("write.behind", "true")],
    );
    let mut written = vec![Vec::new(); 2 * PARTITIONS];
    for cores in [3, 1, 4, 2] {
        for (place, values) in written.iter_mut().enumerate() {
            let (topic, index) = (topics[place / PARTITIONS], place % PARTITIONS);
            let mut leader = node.leader(topic, index);
            for _ in 0..12 {
                let mut value = vec![0; rng.usize(1..1 << rng.clone().u32(4..20))];
                rng.fill(&mut value);
                let offset = leader.produce(topic, index as i32, batch_of(&value));
                assert_eq!(offset, Ok(values.len() as i64));
                values.push(value);
            }
        }
        if cores == 4 { node.stop() } else { node.kill() }
            .cores(cores)
            .start();
        assert_eq!(node.client(0).metadata(topics[0]).brokers.len(), cores);
        for (place, values) in written.iter().enumerate() {
            let (topic, index) = (topics[place / PARTITIONS], place % PARTITIONS);
            assert!(
                node.leader(topic, index)
                    .read_all(topic, index as i32)
                    .as_ref()
                    == Ok(values)
            );
        }
    }
    let partitions_in = |dir| {
        let entries = fs::read_dir(node.path(dir)).unwrap();
        entries
            .filter(|entry| {
                entry
                    .as_ref()
                    .unwrap()
                    .path()
                    .join("partition.state")
                    .exists()
            })
            .count()
    };
    assert_eq!([partitions_in("a"), partitions_in("b")], [PARTITIONS; 2]);
}

#[test]
fn a_retry_after_a_restart_gets_its_first_offset() {
    let mut node = Node::started(1);
    node.client(0).create("t", 1, &[]);
    let send = |node: &Node, sequence| {
        node.client(0)
            .produce("t", 0, idempotent_batch(sequence, b"a"))
    };
    for sequence in 0..6 {
        assert_eq!(send(&node, sequence), Ok(sequence.into()));
    }
    for stop in [Node::kill, Node::stop] {
        stop(&mut node).start();
        assert_eq!(
            [1, 5, 0, 7].map(|sequence| send(&node, sequence)),
            [Ok(1), Ok(5), Err(45), Err(45)]
        );
    }
    assert_eq!(send(&node, 6), Ok(6));
}

#[test]
fn each_start_has_a_new_leader_epoch_and_old_ones_keep_their_ends() {
    let mut node = Node::started(1);
    node.client(0).create("t", 1, &[]);
    // As in Kafka, a restart takes two: one without a leader. Epochs 0 and 4 get a record each.
    for _ in 0..2 {
        node.client(0).produce("t", 0, batch_of(b"a")).unwrap();
        node.kill().start().stop().start();
    }
    let mut client = node.client(0);
    assert_eq!(client.metadata("t").topics[0].partitions[0].leader_epoch, 8);
    let mut end_of = |epoch| {
        let partition = OffsetForLeaderPartition::default().with_leader_epoch(epoch);
        let topic = OffsetForLeaderTopic::default()
            .with_topic(name("t"))
            .with_partitions(vec![partition]);
        let reply = client.call(
            &OffsetForLeaderEpochRequest::default().with_topics(vec![topic]),
            4,
        );
        let end = &reply.topics[0].partitions[0];
        (end.leader_epoch, end.end_offset)
    };
    assert_eq!(
        [0, 3, 4, 7, 8, 9].map(&mut end_of),
        [(0, 1), (0, 1), (4, 2), (4, 2), (8, 2), (-1, -1)]
    );
    let mut stale = fetch_request("t", 0, 0);
    stale.topics[0].partitions[0].current_leader_epoch = 3;
    assert_eq!(client.fetch(&stale).error_code, 74);
}

#[test]
fn a_failed_directory_goes_offline_alone_and_returns_with_a_restart() {
    let mut node = Node::new(1);
    node.set("log.dirs=a,b").start();
    let mut client = node.client(0);
    client.create("t", 2, &[]);
    for index in 0..2 {
        client.produce("t", index, batch_of(b"safe")).unwrap();
    }
    // A file where the partition's directory is about to be made.
    let obstacles = ["a/t-0", "b/t-0"].map(|name| node.path(name));
    obstacles
        .iter()
        .for_each(|path| fs::write(path, "").unwrap());
    assert_eq!(client.produce("t", 0, batch_of(&[0; 500_000])), Err(56));
    eventually("the partition has no leader", || {
        client.leaders("t") == [-1, 1]
    });
    assert_eq!(client.produce("t", 1, batch_of(b"more")), Ok(1));
    assert!(node.stop().log().contains("goes offline"));

    obstacles
        .iter()
        .for_each(|path| fs::remove_file(path).unwrap());
    assert_eq!(
        node.start().client(0).read_all("t", 0),
        Ok(vec![b"safe".to_vec()])
    );
}

#[test]
fn the_node_ends_with_its_last_directory() {
    let mut node = Node::started(1);
    let mut client = node.client(0);
    client.create("t", 1, &[]);
    client.produce("t", 0, batch_of(b"safe")).unwrap();
    fs::write(node.path("bobbin-data/t-0"), "").unwrap();
    let request = crate::client::produce_request("t", 0, batch_of(&[0; 500_000]));
    client.0.write(&crate::connection::frame(&request, 9, 1));
    assert_eq!(node.wait().code(), Some(1));
    assert!(node.log().contains("every data directory has failed"));
}

#[test]
fn a_shortened_segment_takes_only_its_partition_offline() {
    let mut node = Node::started(1);
    node.client(0).create("t", 2, &[]);
    for index in 0..2 {
        node.client(0)
            .produce("t", index, batch_of(b"safe"))
            .unwrap();
    }
    let segment = node.stop().path("bobbin-data/t-0/00000000000000000000.log");
    fs::File::options()
        .write(true)
        .open(segment)
        .unwrap()
        .set_len(10)
        .unwrap();
    let mut client = node.start().client(0);
    assert_eq!(client.read_all("t", 0), Err(56));
    assert_eq!(client.produce("t", 0, batch_of(b"new")), Err(56));
    assert_eq!(client.read_all("t", 1), Ok(vec![b"safe".to_vec()]));
    assert!(
        node.stop()
            .log()
            .contains("00000000000000000000.log is damaged")
    );
}
