//! What is acknowledged survives the loss of nodes and of their disks.

use std::fs;
use std::process::Stdio;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::{DeleteRecordsRequest, FindCoordinatorRequest, OffsetFetchRequest};

use super::{assert_holds, write_more};
use crate::client::{batch_of, fetch_request, name};
use crate::groups::{commit_request, id};
use crate::rig::{Cluster, node_of};
use crate::{eventually, until};

#[test]
fn each_leader_in_turn_dies_and_returns_and_no_record_is_lost() {
    let mut cluster = Cluster::started(&[1, 2, 1], &[]);
    cluster.create("t", 3, 3, &[]);
    let mut written = Vec::new();
    for victim in cluster.placements("t").remove(0).replicas {
        write_more(&cluster, "t", &mut written, 3);
        cluster[node_of(victim)].kill();
        write_more(&cluster, "t", &mut written, 3);
        assert_holds(&cluster, "t", &written);
        let is_gone = |id: &i32| node_of(*id) == node_of(victim);
        cluster.await_all("t", "the dead node's replicas are offline", |p| {
            !p.in_sync.iter().any(is_gone) && p.offline.iter().any(is_gone)
        });
        let listed = cluster.metadata_from(cluster.any(), &[]).unwrap().brokers;
        assert!(!listed.iter().any(|broker| is_gone(&broker.node_id.0)));
        cluster.start().await_in_sync("t");
    }
    cluster.await_all("t", "the first replicas lead", |p| {
        p.leader == p.replicas[0]
    });
    assert_holds(&cluster, "t", &written);
}

#[test]
fn below_the_minimum_producers_are_refused_and_consumers_keep_reading() {
    let mut cluster = Cluster::started(&[1; 3], &[]);
    cluster.create_on("t", &[&[1, 2]], &[("min.insync.replicas", "2")]);
    let mut written = Vec::new();
    write_more(&cluster, "t", &mut written, 2);
    cluster[2].kill();
    cluster.await_all("t", "the leader is alone", |p| p.in_sync == [1]);

    let refusal = Some(Err(ResponseError::NotEnoughReplicas.code()));
    assert_eq!(cluster.try_write("t", 0, batch_of(b"refused")), refusal);
    assert_holds(&cluster, "t", &written);
    let names = [
        "under_replicated_partitions",
        "under_min_in_sync",
        "in_sync_shrinks",
        "in_sync_expands",
    ];
    let metrics =
        |cluster: &Cluster| names.map(|name| cluster[1].metric(&format!("bobbin_{name}")));
    eventually("the metrics tell", || metrics(&cluster)[..2] == [1.0, 1.0]);
    write_more(cluster.start(), "t", &mut written, 1);
    assert_holds(&cluster, "t", &written);
    eventually("the metrics tell of the return", || {
        matches!(metrics(&cluster), [0.0, 0.0, (1.0..), (1.0..)])
    });
}

#[test]
fn a_groups_lag_counts_the_partitions_of_every_node() {
    let cluster = Cluster::started(&[1; 3], &[]);
    cluster.create_on("t", &[&[1], &[2], &[3]], &[]);
    for partition in 0..3 {
        (0..3).for_each(|_| _ = cluster.write("t", partition, b"x"));
        until("the offset is committed", || {
            let found = cluster.call(&FindCoordinatorRequest::default().with_key(id("g").0), 3);
            let broker = (found.error_code == 0).then_some(found.node_id.0)?;
            let reply = cluster.try_call(broker, &commit_request("g", partition as i32, 1), 8)?;
            (reply.topics[0].partitions[0].error_code == 0).then_some(())
        });
    }
    eventually("one node reports it all", || {
        (1..=3).any(|node| cluster[node].metric("bobbin_group_lag{") == 6.0)
    });
}

#[test]
fn committed_offsets_survive_their_coordinator() {
    let mut cluster = Cluster::started(&[1; 3], &[]);
    cluster.create("t", 1, 3, &[]);
    let coordinator = |cluster: &Cluster| {
        let found = cluster.call(&FindCoordinatorRequest::default().with_key(id("g").0), 3);
        (found.error_code == 0).then_some(found.node_id.0)
    };
    let first = until("the offset is committed", || {
        let broker = coordinator(&cluster)?;
        let reply = cluster.try_call(broker, &commit_request("g", 0, 42), 8)?;
        (reply.topics[0].partitions[0].error_code == 0).then_some(broker)
    });
    cluster[first].kill();

    let request = OffsetFetchRequest::default().with_group_id(id("g"));
    let reply = until("another coordinator answers", || {
        let reply = cluster.try_call(
            coordinator(&cluster)?,
            &request.clone().with_topics(None),
            7,
        )?;
        (reply.error_code == 0).then_some(reply)
    });
    assert_eq!(reply.topics[0].partitions[0].committed_offset, 42);
}

#[test]
fn a_wiped_node_and_a_removed_partition_are_rebuilt_from_their_peers() {
    for lost in ["bobbin-data", "bobbin-data/t-0"] {
        let mut cluster = Cluster::started(&[1; 3], &[]);
        cluster.create_on("t", &[&[1, 2]], &[]);
        let mut written = Vec::new();
        write_more(&cluster, "t", &mut written, 3);
        fs::remove_dir_all(cluster[1].stop().path(lost)).unwrap();
        write_more(&cluster, "t", &mut written, 1);

        cluster.start().await_in_sync("t");
        cluster[2].stop();
        cluster.await_all("t", "the rebuilt replica leads", |p| p.leader == 1);
        assert_holds(&cluster, "t", &written);
    }
}

#[test]
fn a_leader_with_a_damaged_batch_is_healed_when_a_follower_needs_it() {
    let mut cluster = Cluster::started(&[1; 3], &[]);
    cluster.create_on("t", &[&[1, 2, 3]], &[]);
    let mut written = Vec::new();
    write_more(&cluster, "t", &mut written, 3);
    let segment = cluster[1]
        .stop()
        .path("bobbin-data/t-0/00000000000000000000.log");
    let mut bytes = fs::read(&segment).unwrap();
    bytes[70] ^= 1;
    fs::write(&segment, bytes).unwrap();
    cluster
        .start()
        .await_all("t", "the damaged replica leads", |p| {
            p.leader == 1 && p.in_sync.len() == 3
        });

    fs::remove_dir_all(cluster[3].stop().path("bobbin-data/t-0")).unwrap();
    cluster.start();
    eventually("the batch is patched", || {
        cluster[1].metric("bobbin_damage_healed_total") == 1.0
    });
    cluster.await_all("t", "the follower has got past it", |p| {
        p.leader == 1 && p.in_sync.len() == 3
    });
    assert_holds(&cluster, "t", &written);
}

#[test]
fn a_follower_connects_although_clients_have_used_up_max_connections() {
    let mut cluster = Cluster::started(&[1; 3], &["max.connections=12"]);
    cluster.create_on("t", &[&[2, 3]], &[]);
    cluster[3].stop();
    write_more(&cluster, "t", &mut Vec::new(), 1);
    let _idle: Vec<_> = (0..30).map(|_| cluster.client(2)).collect();
    eventually("the leader is full", || {
        cluster[2].log().contains("max.connections")
    });
    cluster[3].start();
    eventually("the follower gets the record", || {
        cluster[3].metric("bobbin_replication_bytes_in_total") > 0.0
    });
}

#[test]
fn a_consumer_is_sent_to_the_follower_in_its_rack() {
    let selector =
        "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector";
    let mut cluster = Cluster::new(&[1, 1], &[selector]);
    cluster[1].set("broker.rack=east");
    cluster[2].set("broker.rack=west");
    cluster.start().create_on("t", &[&[1, 2]], &[]);
    let mut written = Vec::new();
    write_more(&cluster, "t", &mut written, 2);

    let from = |rack: &'static str| fetch_request("t", 0, 0).with_rack_id(rack.into());
    eventually("the leader names the follower", || {
        cluster
            .client(1)
            .fetch(&from("west"))
            .preferred_read_replica
            .0
            == 2
    });
    assert_eq!(
        cluster
            .client(1)
            .fetch(&from("east"))
            .preferred_read_replica
            .0,
        -1
    );
    eventually("the follower serves the records", || {
        cluster.client(2).read_all("t", 0).as_ref() == Ok(&written)
    });
}

#[test]
fn deleted_records_stay_deleted_under_the_next_leader() {
    let mut cluster = Cluster::started(&[1; 3], &[]);
    cluster.create_on("t", &[&[1, 2, 3]], &[]);
    write_more(&cluster, "t", &mut Vec::new(), 5);
    let topic = DeleteRecordsTopic::default()
        .with_name(name("t"))
        .with_partitions(vec![DeleteRecordsPartition::default().with_offset(3)]);
    let request = DeleteRecordsRequest::default()
        .with_topics(vec![topic])
        .with_timeout_ms(30_000);
    let deleted = cluster
        .client(1)
        .call(&request, 2)
        .topics
        .remove(0)
        .partitions
        .remove(0);
    assert_eq!((deleted.error_code, deleted.low_watermark), (0, 3));

    cluster[1].kill();
    assert_eq!(cluster.write("t", 0, b"later"), 5);
    let mut leader = cluster.client(cluster.placements("t")[0].leader);
    assert_eq!(
        leader.read_all("t", 0),
        Err(ResponseError::OffsetOutOfRange.code())
    );
    assert_eq!(leader.fetch(&fetch_request("t", 0, 3)).log_start_offset, 3);
}

#[test]
fn the_load_generator_outlasts_a_leader_and_finds_all_that_was_acknowledged() {
    let mut cluster = Cluster::started(&[1; 3], &[]);
    let load = "bench e2e --partitions 3 --replication-factor 3 --connections 1 --batch-size 0 \
                --record-size 100 --rate 100 --records 300 --timeout 60";
    let mut command = cluster.command(load);
    let bench = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let victim = until("records arrive", || {
        let leader = cluster.placements("bobbin-bench").first()?.leader;
        let values = cluster.client(leader).read_all("bobbin-bench", 0).ok()?;
        (!values.is_empty()).then_some(leader)
    });
    cluster[victim].kill();
    let output = bench.wait_with_output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success() && report.contains("verified"),
        "{report}"
    );

    let (status, text) = cluster.run("bench produce --replication-factor 2");
    assert!(
        status == 1 && text.contains("has a replication factor of 3"),
        "{text}"
    );
}

#[test]
fn the_offsets_topic_of_a_single_node_gains_replicas_as_others_join() {
    let mut cluster = Cluster::started(&[1], &[]);
    cluster.call(&FindCoordinatorRequest::default().with_key(id("g").0), 3);
    cluster.await_all("__consumer_offsets", "it exists", |p| p.replicas == [1]);
    for _ in 0..2 {
        cluster.add(1);
    }
    (cluster.start()).await_all("__consumer_offsets", "it has grown", |p| {
        p.in_sync == [1, 2, 3]
    });
}
