//! The metadata quorum across real processes: forming, growing, failing over and refusing.

use std::fs;
use std::io::Read;
use std::net::TcpStream;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::describe_quorum_response::PartitionData as Described;
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::{
    AddRaftVoterRequest, ApiVersionsRequest, DescribeQuorumRequest, RemoveRaftVoterRequest,
    UpdateFeaturesRequest,
};

use crate::client::{batch_of, name};
use crate::node::{CONTROLLER_PORT, Node};
use crate::rig::Cluster;
use crate::{eventually, until};

fn controller(cluster: &Cluster, among: &[i32]) -> i32 {
    let leads = |&id: &i32| cluster[id].metric("bobbin_quorum_is_controller") == 1.0;
    until("a node leads the quorum", || {
        among.iter().copied().find(leads)
    })
}

#[track_caller]
fn await_listed(cluster: &Cluster, asked: i32, nodes: &[i32]) {
    eventually("the right nodes are listed", || {
        let brokers = cluster
            .metadata_from(asked, &[])
            .unwrap_or_default()
            .brokers;
        brokers
            .iter()
            .map(|broker| broker.node_id.0)
            .eq(nodes.iter().copied())
    });
}

#[track_caller]
fn await_waiting(node: &Node, words: &str) {
    eventually(words, || {
        (node.get("/ready")).is_some_and(|page| page.contains(" 503 ") && page.contains(words))
    });
    eventually("the log says so too", || node.log().contains(words));
}

fn voters_of(node: &Node) -> f64 {
    node.metric("bobbin_quorum_voters")
}

fn address(node: &Node) -> String {
    format!("{}:{CONTROLLER_PORT}", node.host)
}

fn wipe(node: &mut Node) {
    fs::remove_dir_all(node.kill().path("bobbin-data")).unwrap();
}

#[test]
fn the_others_go_on_when_the_controller_is_killed_and_it_catches_up() {
    let mut cluster = Cluster::started(&[1, 1, 1], &[]);
    let dead = controller(&cluster, &[1, 2, 3]);
    let others = Vec::from_iter((1..=3).filter(|&id| id != dead));
    cluster[dead].kill();
    await_listed(&cluster, others[0], &others);
    cluster.create("made-meanwhile", 2, 1, &[]);
    cluster[dead].start();
    let topics = cluster
        .metadata_from(dead, &["made-meanwhile"])
        .unwrap()
        .topics;
    assert_eq!(topics[0].partitions.len(), 2);
}

#[test]
fn a_founder_says_whom_it_waits_for_and_still_stops_cleanly() {
    let mut cluster = Cluster::new(&[1, 1, 1], &[]);
    cluster[1].spawn();
    cluster[2].spawn();
    await_waiting(&cluster[1], &format!("answer; 3@{}", address(&cluster[3])));
    cluster[1].stop();
    cluster.start();
}

#[test]
fn founders_with_different_lists_name_both() {
    let mut cluster = Cluster::new(&[1, 1, 1], &[]);
    let shorter = format!("1@{},2@{}", address(&cluster[1]), address(&cluster[2]));
    cluster[2].set(&format!("controller.quorum.voters={shorter}"));
    (1..=3).for_each(|id| cluster[id].spawn());
    await_waiting(&cluster[1], &format!("lists the founders as [{shorter}]"));
    await_waiting(&cluster[2], "Make the lists equal");
}

#[test]
fn every_voter_can_lose_its_disk_in_turn() {
    let mut cluster = Cluster::started(&[1, 1, 1], &[]);
    let id = cluster.metadata_from(1, &[]).unwrap().cluster_id;
    for node in 1..=3 {
        wipe(&mut cluster[node]);
        cluster.start();
        assert_eq!(voters_of(&cluster[node]), 3.0);
    }
    assert_eq!(cluster.metadata_from(1, &[]).unwrap().cluster_id, id);
}

#[test]
fn a_single_nodes_directory_grows_into_a_cluster() {
    let mut cluster = Cluster::new(&[1, 1, 1], &[]);
    let mut single = Node::started(1);
    single.client(0).create("old", 1, &[]);
    single
        .client(0)
        .produce("old", 0, batch_of(b"kept"))
        .unwrap();
    fs::rename(
        single.stop().path("bobbin-data"),
        cluster[1].path("bobbin-data"),
    )
    .unwrap();
    cluster.start();
    assert_eq!(cluster.read("old", 0, 1), [b"kept"]);
    cluster[1].stop();
    cluster.create("new", 1, 1, &[]);
}

#[test]
fn a_controller_without_cores_and_a_broker_without_a_vote_are_a_cluster() {
    let mut cluster = Cluster::new(&[1], &[]);
    let listeners = format!("listeners=CONTROLLER://{}", address(&cluster[1]));
    cluster[1].set("process.roles=controller").set(&listeners);
    cluster.add(1).spawn();
    await_waiting(&cluster[2], "refused");
    cluster[1].start();
    cluster[2].await_ready();
    cluster.client(2).create("t", 1, &[]);
    assert_eq!(cluster.client(2).produce("t", 0, batch_of(b"a")), Ok(0));
    cluster[2].kill().start();
    await_listed(&cluster, 2, &[2]);
    assert_eq!(cluster.client(2).produce("t", 0, batch_of(b"b")), Ok(1));
}

#[test]
fn a_node_of_another_cluster_is_refused() {
    let mut cluster = Cluster::started(&[1, 1, 1], &[]);
    let mut foreign = Node::new(1);
    foreign.set("node.id=3").start().stop();
    wipe(&mut cluster[3]);
    fs::rename(foreign.path("bobbin-data"), cluster[3].path("bobbin-data")).unwrap();
    let message = cluster[3].refusal();
    assert!(
        message.contains("this node's data is of cluster"),
        "{message}"
    );
}

#[test]
fn a_second_node_with_a_live_id_is_refused_and_the_first_goes_on() {
    let mut cluster = Cluster::started(&[1], &[]);
    cluster.add(1).start();
    let message = cluster.add(1).set("node.id=2").refusal();
    assert!(message.contains("node.id=2 is alive"), "{message}");
    let brokers = cluster.metadata_from(2, &[]).unwrap().brokers;
    assert_eq!(*brokers.last().unwrap().host, cluster[2].host.to_string());
}

#[test]
fn a_silent_crowd_on_the_controller_listener_gives_way_and_a_node_joins() {
    let mut cluster = Cluster::started(&[1], &[]);
    let arrive = |_| {
        let mut stream = TcpStream::connect(address(&cluster[1])).unwrap();
        // The node's preamble shows that it has accepted the connection.
        stream.read_exact(&mut [0; 8]).unwrap();
        stream
    };
    let mut crowd = Vec::from_iter((0..200).map(arrive));
    // The oldest has gone already, long before its time is up.
    crowd[0].set_nonblocking(true).unwrap();
    assert_eq!(crowd[0].read(&mut [0]).unwrap(), 0);
    cluster.add(1).start();
    await_listed(&cluster, 1, &[1, 2]);
}

#[test]
fn the_last_node_stops_cleanly_without_a_quorum() {
    let mut cluster = Cluster::started(&[1, 1, 1], &[]);
    for id in 1..=3 {
        cluster[id].stop();
    }
    assert!(cluster[3].log().contains("without handing over"));
    cluster.start();
}

fn describe(cluster: &Cluster) -> Described {
    let log = TopicData::default()
        .with_topic_name(name("__cluster_metadata"))
        .with_partitions(vec![PartitionData::default()]);
    let request = DescribeQuorumRequest::default().with_topics(vec![log]);
    until("the quorum answers", || {
        cluster.call(&request, 2).topics.pop()?.partitions.pop()
    })
}

#[test]
fn a_voter_is_added_and_the_founder_removed_while_the_cluster_runs() {
    let mut cluster = Cluster::new(&[1, 1], &["controller.quorum.voters="]);
    let servers = format!(
        "controller.quorum.bootstrap.servers={}",
        address(&cluster[1])
    );
    (1..=2).for_each(|id| _ = cluster[id].set(&servers));
    let before = describe(cluster.start());
    let ([founder], [joiner]) = (&before.current_voters[..], &before.observers[..]) else {
        panic!("{before:?}");
    };
    let add = AddRaftVoterRequest::default()
        .with_cluster_id(None)
        .with_voter_id(2)
        .with_voter_directory_id(joiner.replica_directory_id);
    assert_eq!(cluster.call(&add, 1).error_code, 0);
    let remove = RemoveRaftVoterRequest::default()
        .with_cluster_id(None)
        .with_voter_id(1)
        .with_voter_directory_id(founder.replica_directory_id);
    assert_eq!(cluster.call(&remove, 0).error_code, 0);

    cluster[1].kill();
    cluster[2].stop().start();
    let after = describe(&cluster);
    assert_eq!((after.leader_id.0, after.current_voters.len()), (2, 1));
}

#[test]
fn a_feature_level_that_a_node_lacks_is_refused() {
    let node = Node::started(1);
    let request = ApiVersionsRequest::default()
        .with_client_software_name("test".into())
        .with_client_software_version("1".into());
    let versions = node.client(0).call(&request, 4);
    let (supported, finalized) = (
        &versions.supported_features[0],
        &versions.finalized_features[0],
    );
    assert_eq!(finalized.max_version_level, supported.max_version);
    let update = |level| {
        let key = FeatureUpdateKey::default()
            .with_feature(supported.name.clone())
            .with_max_version_level(level);
        let request = UpdateFeaturesRequest::default().with_feature_updates(vec![key]);
        node.client(0).call(&request, 2).error_code
    };
    assert_eq!(update(supported.max_version), 0);
    assert_eq!(
        update(supported.max_version + 1),
        ResponseError::InvalidUpdateVersion.code()
    );
}
