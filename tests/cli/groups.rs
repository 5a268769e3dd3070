//! `bobbin groups`.

use bobbin::batch::{Builder, Codec};
use bobbin::model::Timestamp;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, GroupId};
use serde_json::json;

use crate::client::name;
use crate::eventually;
use crate::node::Node;
use crate::shell::node;

/// 2020-01-01T00:00:00Z.
const NEW_YEAR_MS: i64 = 1_577_836_800_000;

/// Partition 0 of topic t has ten records, a minute apart from the new year on, and partition 1 none.
fn filled() -> Node {
    let node = node(&["group.consumer.session.timeout.ms=60000"]);
    node.run("topics create t --partitions 2 --config retention.ms=-1")
        .ok();
    let mut batch = Builder::new(Codec::None);
    for minute in 0..10 {
        batch.record(Timestamp(NEW_YEAR_MS + minute * 60_000), None, Some(b"x"));
    }
    node.leader("t", 0).produce("t", 0, batch.finish()).unwrap();
    node
}

fn committed(node: &Node) -> Vec<i64> {
    let groups = node.run("groups describe g").json("groups");
    let partitions = groups[0]["partitions"].as_array().unwrap().iter();
    (partitions.map(|each| each["committed_offset"].as_i64().unwrap())).collect()
}

#[test]
fn offsets_move_only_with_consent_and_stay_within_the_log() {
    let node = filled();
    let reset = |options: &str| node.run(&format!("groups reset-offsets g {options}"));
    let plan = reset("--topic t --to-offset 4 --dry-run").rows();
    assert_eq!(plan, ["topic partition old new", "t 0 - 4", "t 1 - 0"]);
    reset("--topic t --to-offset 4").fails("nothing was changed; add --yes");
    reset("--topic t --shift-by 1 --yes").fails("no offset in t-0");
    reset("--topic t:2 --to-latest --yes").fails("none has the number 2");
    reset("--all-topics --to-latest --yes").fails("GroupIdNotFound");
    assert_eq!(node.run("groups list").json("groups"), json!([]));

    for (options, expected) in [
        ("--topic t:0 --to-offset 4", &[4][..]),
        ("--all-topics --shift-by -3", &[1]),
        ("--all-topics --shift-by -3", &[0]),
        ("--topic t --to-latest", &[10, 0]),
        ("--topic t --to-datetime 2020-01-01T00:06:30Z", &[7, 0]),
        ("--topic t --to-earliest", &[0, 0]),
        ("--topic t --by-duration 1h", &[10, 0]),
        ("--topic t --by-duration 500years", &[0, 0]),
        ("--topic t --to-offset 99", &[10, 0]),
    ] {
        reset(options).arg("--execute").ok();
        assert_eq!(committed(&node), expected, "{options}");
    }
}

#[test]
fn a_group_shows_its_members_and_lag_and_is_left_alone_while_it_has_members() {
    let node = filled();
    node.run("groups reset-offsets g --topic t:0 --to-offset 4 --yes")
        .ok();
    let listed = node.run("groups list").json("groups");
    let mut coordinator = node.client((listed[0]["coordinator"].as_u64().unwrap() / 10_000) as u16);
    let mut beat = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(GroupId("g".into()))
        .with_member_id("reader".into())
        .with_rebalance_timeout_ms(60_000)
        .with_subscribed_topic_names(Some(vec![name("t")]))
        .with_topic_partitions(Some(Vec::new()));
    eventually("the member has its partitions", || {
        let reply = coordinator.call(&beat, 1);
        beat.member_epoch = reply.member_epoch;
        (reply.assignment).is_some_and(|given| !given.topic_partitions.is_empty())
    });

    let rows = node.run("groups describe").rows();
    for row in [
        "lag 6, without 1 of the partitions",
        "t 0 4 10 6 reader",
        "t 1 - 0 - reader",
    ] {
        assert!(rows.contains(&row.into()), "{rows:?}");
    }
    let described = node.run("groups describe g").json("groups");
    assert_eq!(described[0]["protocol"], "consumer");
    assert_eq!(described[0]["members"][0]["partitions"], 2);

    node.run("groups reset-offsets g --topic t --to-latest --yes")
        .fails("has 1 member");
    node.run("groups delete g --yes").fails("has 1 member");
    assert_eq!(
        coordinator.call(&beat.with_member_epoch(-1), 1).error_code,
        0
    );
    node.run("groups delete g").fails("add --yes");
    node.run("groups delete g typo --yes")
        .fails("cannot describe group \"typo\"");
    assert_eq!(committed(&node), [4]);
    node.run("groups delete g --yes").ok();
    node.run("groups describe g").fails("GroupIdNotFound");
}

#[test]
fn groups_of_every_coordinator_are_listed_and_no_name_reaches_the_terminal_raw() {
    let node = filled();
    let names = ["a", "b", "c", "d", "e\u{1b}[2J\nf"];
    for name in names {
        node.run("groups reset-offsets --topic t --to-latest --yes")
            .arg(name)
            .ok();
    }
    let listed = node.run("groups list").json("groups");
    let listed = listed.as_array().unwrap();
    assert!(listed.iter().map(|group| &group["name"]).eq(names));
    assert!(
        listed
            .iter()
            .any(|group| group["coordinator"] != listed[0]["coordinator"])
    );
    for command in ["groups list", "groups describe"] {
        assert!(node.run(command).ok().contains(r"e\u{1b}[2J\nf"));
    }
}
