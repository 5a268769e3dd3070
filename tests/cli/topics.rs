//! `bobbin topics`.

use serde_json::json;

use crate::client::batch_of;
use crate::shell::node;

#[test]
fn a_topic_is_created_listed_described_and_altered() {
    let node = node(&[]);
    let create = "topics create orders --partitions 3 --config retention.ms=86400000";
    assert_eq!(node.run(create).ok(), "Created topic orders.\n");
    node.run(create).fails("already exists");
    node.run(create).arg("--if-not-exists").ok();
    node.run("topics create wide --replication-factor 2")
        .fails("InvalidReplicationFactor");
    node.run("topics create a/b")
        .fails("cannot create topic \"a/b\"");
    assert_eq!(
        node.run("topics list").rows(),
        [
            "topic partitions replicas under-replicated offline",
            "orders 3 1 0 0"
        ]
    );

    for _ in 0..2 {
        node.leader("orders", 1)
            .produce("orders", 1, batch_of(b"x"))
            .unwrap();
    }
    let leader = node.client(0).leaders("orders")[1];
    let described = node.run("topics describe orders").json("topics");
    assert_eq!(described[0]["configs"], json!({"retention.ms": "86400000"}));
    assert_eq!(
        described[0]["partitions"][1],
        json!({"partition": 1, "leader": leader, "replicas": [leader], "in_sync": [leader],
            "start_offset": 0, "end_offset": 2})
    );
    let row = format!("1 {leader} {leader} {leader} 0 2");
    assert!(node.run("topics describe").rows().contains(&row));

    node.run("topics alter orders --partitions 2")
        .fails("can never fall");
    node.run("topics alter orders --partitions 9 --config retention.ms=soon")
        .fails("retention.ms");
    node.run("topics alter orders --partitions 5 --config cleanup.policy=compact,delete")
        .arg("--delete-config=retention.ms")
        .ok();
    let described = node.run("topics describe orders").json("topics");
    assert_eq!(
        described[0]["configs"],
        json!({"cleanup.policy": "compact,delete"})
    );
    assert_eq!(described[0]["partitions"].as_array().unwrap().len(), 5);

    // Asking does not create it, although this node creates topics on first use.
    node.run("topics describe missing")
        .fails("cannot find topic \"missing\"");
    assert_eq!(node.run("topics list").rows().len(), 2);
}

#[test]
fn records_are_deleted_only_with_consent_and_only_if_every_name_is_right() {
    let node = node(&[]);
    for name in ["empty", "full"] {
        node.run("topics create --partitions 1").arg(name).ok();
    }
    node.leader("full", 0)
        .produce("full", 0, batch_of(b"x"))
        .unwrap();
    node.run("groups reset-offsets g --topic full --to-latest --yes")
        .ok();

    node.run("topics delete empty full")
        .fails("nothing was changed; add --yes");
    let fed_yes = node.run("topics delete full").fed(b"yes\n");
    assert_eq!(fed_yes.status.code(), Some(1));
    node.run("topics delete full typo --yes")
        .fails("cannot find topic \"typo\"");
    node.run("topics delete __consumer_offsets --yes")
        .fails("the cluster's own");
    assert_eq!(node.run("topics list").rows().len(), 3);
    assert_eq!(node.run("topics list --internal").rows().len(), 4);

    assert_eq!(
        node.run("topics delete empty").ok(),
        "Deleted topic empty.\n"
    );
    node.run("topics delete full typo --yes --if-exists").ok();
    assert_eq!(node.run("topics list").json("topics"), json!([]));
}
