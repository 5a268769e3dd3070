//! Group coordinators on several cores, across kills.

use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    DescribeGroupsRequest, FindCoordinatorRequest, GroupId, JoinGroupRequest, ListGroupsRequest,
    OffsetCommitRequest, OffsetFetchRequest, SyncGroupRequest,
};

use crate::client::{Client, batch_of, name};
use crate::connection::frame;
use crate::eventually;
use crate::node::Node;

const NOT_COORDINATOR: i16 = 16;

pub fn id(group: &str) -> GroupId {
    GroupId(group.to_owned().into())
}

fn started(cores: usize, settings: &[&str]) -> Node {
    let mut node = Node::new(cores);
    node.set("offsets.topic.num.partitions=4")
        .set("group.initial.rebalance.delay.ms=0");
    settings.iter().for_each(|setting| _ = node.set(setting));
    node.start().client(0).create("t", 2, &[]);
    node
}

fn core_of(node: &Node, group: &str) -> u16 {
    let found = node
        .client(0)
        .call(&FindCoordinatorRequest::default().with_key(id(group).0), 3);
    assert_eq!(found.error_code, 0);
    (found.node_id.0 / 10_000) as u16
}

/// Once it has loaded.
fn coordinator(node: &Node, group: &str) -> Client {
    let mut client = node.client(core_of(node, group));
    eventually("the groups are loaded", || client.groups().is_some());
    client
}

pub fn commit_request(group: &str, partition: i32, offset: i64) -> OffsetCommitRequest {
    let partition = OffsetCommitRequestPartition::default()
        .with_partition_index(partition)
        .with_committed_offset(offset);
    let topic = OffsetCommitRequestTopic::default().with_name(name("t"));
    OffsetCommitRequest::default()
        .with_group_id(id(group))
        .with_topics(vec![topic.with_partitions(vec![partition])])
}

fn join_request(group: &str) -> JoinGroupRequest {
    JoinGroupRequest::default()
        .with_group_id(id(group))
        .with_session_timeout_ms(2_000)
        .with_rebalance_timeout_ms(60_000)
        .with_protocol_type("workers".into())
        .with_protocols(vec![
            JoinGroupRequestProtocol::default().with_name("p".into()),
        ])
}

impl Client {
    fn commit(&mut self, group: &str, partition: i32, offset: i64) -> i16 {
        self.call(&commit_request(group, partition, offset), 8)
            .topics[0]
            .partitions[0]
            .error_code
    }

    fn offsets(&mut self, group: &str) -> Vec<i64> {
        let request = OffsetFetchRequest::default().with_group_id(id(group));
        let reply = self.call(&request.with_topics(None), 7);
        assert_eq!(reply.error_code, 0);
        let partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
        partitions
            .map(|partition| partition.committed_offset)
            .collect()
    }

    fn groups(&mut self) -> Option<Vec<String>> {
        let reply = self.call(&ListGroupsRequest::default(), 5);
        let ids = reply.groups.iter().map(|group| group.group_id.to_string());
        (reply.error_code == 0).then(|| ids.collect())
    }

    fn state(&mut self, group: &str) -> String {
        let reply = self.call(
            &DescribeGroupsRequest::default().with_groups(vec![id(group)]),
            5,
        );
        reply.groups[0].group_state.to_string()
    }
}

#[test]
fn each_group_has_one_core_and_its_offsets_survive_kills_and_other_core_counts() {
    let mut node = started(2, &[]);
    let groups = ["a", "b", "c", "d"];
    for (offset, group) in (1..).zip(groups) {
        assert_eq!(coordinator(&node, group).commit(group, 0, offset), 0);
        assert_eq!(
            node.client(1 - core_of(&node, group)).commit(group, 0, 0),
            NOT_COORDINATOR
        );
    }
    for core in 0..2 {
        let own = node.client(core).groups().unwrap();
        assert!(own.len() == 2 && own.iter().all(|group| core_of(&node, group) == core));
    }
    for cores in [3, 1] {
        node.kill().cores(cores).start();
        for (offset, group) in (1..).zip(groups) {
            assert_eq!(coordinator(&node, group).offsets(group), [offset]);
        }
    }
}

#[test]
fn commits_wait_for_the_journal_with_write_behind_too_and_share_it() {
    let mut node = started(1, &["write.behind=true"]);
    let mut clients: Vec<_> = (0..32).map(|_| coordinator(&node, "g")).collect();
    let before = node.metric("bobbin_journal_commits_total");
    for round in 0..20 {
        for client in &mut clients {
            client.0.write(&frame(&commit_request("g", 0, round), 8, 1));
        }
        clients
            .iter_mut()
            .for_each(|client| drop(client.0.read_frame().unwrap()));
    }
    let flushes = node.metric("bobbin_journal_commits_total") - before;
    assert!((20.0..640.0).contains(&flushes), "{flushes}");
    assert_eq!(coordinator(node.kill().start(), "g").offsets("g"), [19]);
}

#[test]
fn members_whose_connections_close_time_out_also_after_a_restart() {
    let mut node = started(1, &["group.min.session.timeout.ms=1"]);
    let mut client = coordinator(&node, "g");
    let member = client.call(&join_request("g"), 3);
    let sync = SyncGroupRequest::default()
        .with_group_id(id("g"))
        .with_member_id(member.member_id)
        .with_generation_id(member.generation_id);
    assert_eq!(client.call(&sync, 3).error_code, 0);
    node.kill().start();
    // This join is parked until the first member's session ends.
    coordinator(&node, "g")
        .0
        .write(&frame(&join_request("g"), 3, 1));
    let mut client = coordinator(&node, "g");
    eventually("the join has arrived", || client.state("g") != "Stable");
    eventually("both are gone", || client.state("g") == "Empty");
}

#[test]
fn old_offsets_and_those_of_deleted_topics_go_unasked() {
    let mut node = started(1, &[]);
    let mut client = coordinator(&node, "kept");
    assert_eq!(client.commit("kept", 0, 1), 0);
    client.call(&commit_request("brief", 0, 1).with_retention_time_ms(1), 4);
    node.kill()
        .set("offsets.retention.check.interval.ms=50")
        .start();
    let mut client = coordinator(&node, "kept");
    eventually("one has expired", || client.groups().unwrap() == ["kept"]);
    node.kill()
        .set("offsets.retention.check.interval.ms=600000")
        .start();
    let mut client = coordinator(&node, "kept");
    client.delete("t");
    eventually("the other is gone", || client.groups().unwrap().is_empty());
}

#[test]
fn deleting_the_offsets_topic_starts_the_coordinators_afresh() {
    let node = started(1, &[]);
    let mut client = coordinator(&node, "g");
    assert_eq!(client.commit("g", 0, 1), 0);
    client.delete("__consumer_offsets");
    assert_eq!(client.commit("g", 0, 2), NOT_COORDINATOR);
    assert_eq!(coordinator(&node, "g").commit("g", 1, 3), 0);
    assert_eq!(client.offsets("g"), [3]);
}

#[test]
fn lag_is_summed_over_the_cores_that_lead_the_partitions() {
    let node = started(2, &[]);
    assert_ne!(
        node.client(0).leaders("t")[0],
        node.client(0).leaders("t")[1]
    );
    let group = "a \"group\"";
    for (partition, records) in [(0, 3), (1, 5)] {
        let mut leader = node.leader("t", partition as usize);
        (0..records).for_each(|_| _ = leader.produce("t", partition, batch_of(b"x")).unwrap());
        assert_eq!(coordinator(&node, group).commit(group, partition, 1), 0);
    }
    let series = r#"bobbin_group_lag{group="a \"group\"",topic="t"}"#;
    eventually("the lag is measured", || node.metric(series) == 6.0);
}

#[test]
fn a_log_that_the_cleaner_has_compacted_loads() {
    let settings = [
        "offsets.topic.segment.bytes=1048576",
        "log.cleaner.backoff.ms=20",
    ];
    let mut node = started(1, &settings);
    let mut client = coordinator(&node, "g");
    assert_eq!(client.commit("g", 1, 7), 0);
    for offset in 0..=100 {
        let mut request = commit_request("g", 0, offset);
        let partitions = &mut request.topics[0].partitions;
        partitions[0].committed_metadata = Some("m".repeat(4_000).into());
        *partitions = vec![partitions[0].clone(); 10];
        client.call(&request, 8);
    }
    eventually("most is cleaned away", || {
        node.metric("bobbin_compaction_bytes_in_total") > 2e6
    });
    assert_eq!(coordinator(node.kill().start(), "g").offsets("g"), [100, 7]);
}

#[test]
fn a_commit_that_cannot_be_stored_is_not_acknowledged() {
    let mut node = started(1, &["log.dirs=a,b", "offsets.topic.num.partitions=1"]);
    let mut client = coordinator(&node, "g");
    assert_eq!(client.commit("g", 0, 1), 0);
    // A file where the partition's directory is about to be made, for a batch this large.
    let obstacles = ["a", "b"].map(|dir| node.path(dir).join("__consumer_offsets-0"));
    obstacles
        .iter()
        .for_each(|path| std::fs::write(path, "").unwrap());
    let mut request = commit_request("g", 0, 2);
    let partitions = &mut request.topics[0].partitions;
    partitions[0].committed_metadata = Some("m".repeat(4_000).into());
    *partitions = vec![partitions[0].clone(); 150];
    let reply = client.call(&request, 8);
    assert_eq!(reply.topics[0].partitions[0].error_code, NOT_COORDINATOR);
    assert_ne!(client.commit("g", 0, 3), 0);

    node.kill();
    obstacles
        .iter()
        .for_each(|path| std::fs::remove_file(path).unwrap());
    assert_eq!(coordinator(node.start(), "g").offsets("g"), [1]);
}

#[test]
fn a_very_large_group_is_committed_and_deleted_in_parts() {
    const PARTITIONS: i32 = 5000;
    let mut node = started(1, &[]);
    node.client(0).create("wide", PARTITIONS, &[]);
    let mut request = commit_request("g", 0, 7);
    let offset = request.topics[0].partitions.remove(0);
    // The last is unknown.
    let offsets = (0..=PARTITIONS).map(|index| offset.clone().with_partition_index(index));
    request.topics[0].name = name("wide");
    request.topics[0].partitions = offsets.collect();
    let reply = coordinator(&node, "g").call(&request, 8);
    let answered = reply.topics[0].partitions.iter().map(|p| p.partition_index);
    assert!(reply.topics.len() == 1 && answered.eq(0..=PARTITIONS));
    assert_eq!(node.client(0).offsets("g"), [7; PARTITIONS as usize]);

    let delete = kafka_protocol::messages::DeleteGroupsRequest::default();
    let deleted = node
        .client(0)
        .call(&delete.with_groups_names(vec![id("g")]), 2);
    assert_eq!(deleted.results[0].error_code, 0);
    node.kill().start();
    let groups = crate::until("the groups are loaded", || node.client(0).groups());
    assert_eq!(groups, Vec::<String>::new());
}
