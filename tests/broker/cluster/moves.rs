//! An operator moves replicas and leaders with Kafka's admin APIs.

use std::thread::sleep;
use std::time::Duration;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::*;

use super::{assert_holds, write_bulk, write_more};
use crate::client::name;
use crate::eventually;
use crate::rig::{Cluster, ids};

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

/// Far longer than the records of these tests take to copy without a throttle.
const A_WHILE: Duration = Duration::from_secs(1);

type Outcome = Result<(), (ResponseError, String)>;

fn outcome(code: i16, message: Option<impl ToString>) -> Outcome {
    let message = message.map(|text| text.to_string()).unwrap_or_default();
    ResponseError::try_from_code(code).map_or(Ok(()), |error| Err((error, message)))
}

#[track_caller]
fn assert_refused(outcome: Outcome, error: ResponseError, words: &str) {
    let refusal = outcome.unwrap_err();
    assert!(
        refusal.0 == error && refusal.1.contains(words),
        "{refusal:?}"
    );
}

/// Each concerns partition 0 of topic t.
impl Cluster {
    fn reassign(&self, brokers: Option<&[i32]>) -> Outcome {
        let brokers = brokers.map(|ids| ids.iter().map(|&id| BrokerId(id)).collect());
        let topic = ReassignableTopic::default()
            .with_name(name("t"))
            .with_partitions(vec![
                ReassignablePartition::default().with_replicas(brokers),
            ]);
        let request = AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]);
        let result = self
            .call(&request, 1)
            .responses
            .remove(0)
            .partitions
            .remove(0);
        outcome(result.error_code, result.error_message)
    }

    /// The replicas, and those that are being added and removed.
    fn reassignment(&self) -> Option<[Vec<i32>; 3]> {
        let request = ListPartitionReassignmentsRequest::default().with_topics(None);
        let moving = self.call(&request, 0).topics.pop()?.partitions.remove(0);
        Some(
            [
                moving.replicas,
                moving.adding_replicas,
                moving.removing_replicas,
            ]
            .map(|b| ids(&b)),
        )
    }

    fn elect(&self, kind: i8) -> Outcome {
        let topic = TopicPartitions::default()
            .with_topic(name("t"))
            .with_partitions(vec![0]);
        let request = ElectLeadersRequest::default()
            .with_election_type(kind)
            .with_topic_partitions(Some(vec![topic]));
        let mut topic = self.call(&request, 2).replica_election_results.remove(0);
        let result = topic.partition_result.remove(0);
        outcome(result.error_code, result.error_message)
    }

    fn move_to_directory(&self, node: i32, directory: &str) -> Outcome {
        let topic = AlterReplicaLogDirTopic::default()
            .with_name(name("t"))
            .with_partitions(vec![0]);
        let directory = AlterReplicaLogDir::default()
            .with_path(self[node].path(directory).display().to_string().into())
            .with_topics(vec![topic]);
        let request = AlterReplicaLogDirsRequest::default().with_dirs(vec![directory]);
        let code = self.client(node).call(&request, 2).results[0].partitions[0].error_code;
        outcome(code, Some(""))
    }

    /// The last letter of each directory with a copy, and whether that is still being made.
    fn copies(&self, broker: i32) -> Vec<(char, bool)> {
        let request = DescribeLogDirsRequest::default().with_topics(None);
        let directories = self.client(broker).call(&request, 4).results;
        let copies = directories.iter().filter_map(|directory| {
            let is_future = directory.topics.first()?.partitions[0].is_future_key;
            Some((directory.log_dir.chars().last()?, is_future))
        });
        copies.collect()
    }
}

#[test]
fn a_throttled_reassignment_is_listed_can_be_cancelled_and_ends_without_the_throttle() {
    let cluster = Cluster::started(&[1, 1, 2], &[]);
    cluster.create_on(
        "t",
        &[&[1, 2]],
        &[("follower.replication.throttled.replicas", "0:10003")],
    );
    let written = write_bulk(&cluster, "t");
    let (mut admin, rate) = (cluster.client(1), "follower.replication.throttled.rate");
    admin.set((4, "10003"), rate, "1000");
    assert_eq!(admin.setting((4, "3"), rate), "1000 from 2");

    cluster.reassign(Some(&[10_003, 2])).unwrap();
    sleep(A_WHILE);
    assert_eq!(
        cluster.reassignment(),
        Some([vec![10_003, 2, 1], vec![10_003], vec![1]])
    );
    cluster.reassign(None).unwrap();
    assert_eq!(cluster.placements("t")[0].replicas, [1, 2]);
    assert_refused(
        cluster.reassign(None),
        NoReassignmentInProgress,
        "not being",
    );

    cluster.reassign(Some(&[10_003, 2])).unwrap();
    admin.alter((4, "10003"), rate, None).unwrap();
    cluster.await_all("t", "it has moved", |p| {
        p.leader == 10_003 && p.replicas == [10_003, 2]
    });
    assert_eq!(cluster.reassignment(), None);
    assert_holds(&cluster, "t", &written);
    eventually("the old copy is gone", || {
        !cluster[1].path("bobbin-data/t-0").exists()
    });
}

#[test]
fn replicas_change_their_cores_at_once() {
    let cluster = Cluster::started(&[2, 2], &[]);
    cluster.create_on("t", &[&[1, 2]], &[("min.insync.replicas", "2")]);
    let mut written = Vec::new();
    for brokers in [[10_001, 2], [10_001, 10_002], [1, 2]] {
        write_more(&cluster, "t", &mut written, 2);
        cluster.reassign(Some(&brokers)).unwrap();
        assert_eq!(cluster.placements("t")[0].replicas, brokers);
        assert_holds(&cluster, "t", &written);
    }
}

#[test]
fn a_leader_and_its_follower_change_directories_while_they_replicate() {
    let mut cluster = Cluster::started(&[1, 1], &["log.dirs=a,b"]);
    cluster.create_on("t", &[&[1, 2]], &[("min.insync.replicas", "2")]);
    let mut written = write_bulk(&cluster, "t");
    for node in [2, 1, 2, 1] {
        let to = if cluster.copies(node)[0].0 == 'a' {
            'b'
        } else {
            'a'
        };
        cluster.move_to_directory(node, &to.to_string()).unwrap();
        eventually("the copy is the replica", || {
            write_more(&cluster, "t", &mut written, 1);
            cluster.copies(node) == [(to, false)]
        });
    }
    write_more(&cluster, "t", &mut written, 1);
    for node in [1, 2] {
        cluster[node].kill();
    }
    cluster.start().await_in_sync("t");
    assert_holds(&cluster, "t", &written);
}

#[test]
fn a_replica_moves_to_another_directory_once_its_node_has_it() {
    let mut cluster = Cluster::started(&[1, 1], &["log.dirs=a,b"]);
    cluster.create_on("t", &[&[1]], &[]);
    let mut written = write_bulk(&cluster, "t");
    assert_refused(cluster.move_to_directory(2, "a"), ReplicaNotAvailable, "");
    cluster.reassign(Some(&[2])).unwrap();
    cluster.await_all("t", "it has moved", |p| p.replicas == [2]);
    assert_refused(cluster.move_to_directory(2, "c"), LogDirNotFound, "");

    let from = cluster.copies(2)[0].0;
    let to = if from == 'a' { 'b' } else { 'a' };
    let (mut admin, rate) = (
        cluster.client(2),
        "replica.alter.log.dirs.io.max.bytes.per.second",
    );
    admin.set((4, "2"), rate, "1000");
    cluster.move_to_directory(2, &to.to_string()).unwrap();
    sleep(A_WHILE);
    write_more(&cluster, "t", &mut written, 1);
    let copies = cluster.copies(2);
    assert!(
        copies.contains(&(from, false)) && copies.contains(&(to, true)),
        "{copies:?}"
    );

    admin.alter((4, "2"), rate, None).unwrap();
    eventually("the copy is the replica", || {
        cluster.copies(2) == [(to, false)]
    });
    write_more(&cluster, "t", &mut written, 1);
    eventually("the old copy is gone", || {
        !cluster[2].path(&format!("{from}/t-0")).exists()
    });
    cluster[2].kill();
    assert_holds(cluster.start(), "t", &written);
}

#[test]
fn the_preferred_replica_is_elected_only_while_it_is_in_sync() {
    let mut cluster = Cluster::started(&[1; 3], &["auto.leader.rebalance.enable=false"]);
    cluster.create_on("t", &[&[2, 1]], &[]);
    assert_refused(cluster.elect(PREFERRED), ElectionNotNeeded, "already");
    cluster[2].stop();
    cluster.await_all("t", "the follower leads", |p| p.leader == 1);
    assert_refused(
        cluster.elect(PREFERRED),
        PreferredLeaderNotAvailable,
        "in sync",
    );
    assert_eq!(cluster.start().await_in_sync("t")[0].leader, 1);
    cluster.elect(PREFERRED).unwrap();
    assert_eq!(cluster.placements("t")[0].leader, 2);
}

#[test]
fn a_replica_that_lacks_records_leads_only_after_an_unclean_election() {
    let mut cluster = Cluster::new(&[1], &[]);
    for _ in 0..2 {
        cluster.add(1);
    }
    cluster.start().create_on("t", &[&[2, 3]], &[]);
    let mut written = Vec::new();
    write_more(&cluster, "t", &mut written, 1);
    cluster[3].stop();
    cluster.write("t", 0, b"only on node 2");
    cluster[2].stop();
    cluster.await_all("t", "it is offline", |p| {
        p.leader == -1 && p.offline == [2, 3]
    });
    assert_refused(
        cluster.elect(UNCLEAN),
        EligibleLeadersNotAvailable,
        "online",
    );

    cluster[3].start();
    cluster.await_all("t", "node 3 is back", |p| p.offline == [2]);
    let described = cluster.call(&DescribeTopicPartitionsRequest::default(), 0);
    let partition = &described.topics[0].partitions[0];
    assert_eq!(partition.leader_id.0, -1);
    assert_eq!(partition.eligible_leader_replicas, Some(vec![BrokerId(2)]));
    cluster.elect(UNCLEAN).unwrap();
    write_more(&cluster, "t", &mut written, 2);
    cluster
        .start()
        .await_all("t", "node 2 leads again", |p| p.leader == 2);
    assert_holds(&cluster, "t", &written);
}

#[test]
fn what_a_cluster_cannot_do_is_refused_with_the_reason() {
    let cluster = Cluster::started(&[2, 1], &[]);
    cluster.create_on("t", &[&[1]], &[]);
    let topic = CreatableTopic::default()
        .with_name(name("wide"))
        .with_num_partitions(1)
        .with_replication_factor(3);
    let request = CreateTopicsRequest::default().with_topics(vec![topic]);
    let created = cluster.client(2).call(&request, 7).topics.remove(0);
    let created = outcome(created.error_code, created.error_message);
    assert_refused(created, InvalidReplicationFactor, "the cluster has 2");

    for (brokers, words) in [
        (&[1, 10_001][..], "two replicas of partition 0 on node 1"),
        (&[10_002], "broker 10002, which is not registered"),
        (&[], "no replica"),
    ] {
        assert_refused(
            cluster.reassign(Some(brokers)),
            InvalidReplicaAssignment,
            words,
        );
    }
    let reply = cluster.call(
        &UnregisterBrokerRequest::default().with_broker_id(BrokerId(2)),
        0,
    );
    assert_refused(
        outcome(reply.error_code, reply.error_message),
        InvalidRequest,
        "is running",
    );
    for (resource, key, value, words) in [
        ((4, ""), "node.drain", "true", "one running node at a time"),
        ((4, "3"), "node.drain", "true", "not a core of any"),
        ((8, "2"), "root", "INFO", "Only node 2 has its loggers"),
    ] {
        let refusal = cluster
            .client(1)
            .alter(resource, key, Some(value))
            .unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}
