//! `bobbin configs`.

use serde_json::json;

use crate::shell::node;

#[test]
fn each_kind_of_resource_takes_a_setting_and_gives_it_up() {
    let node = node(&[]);
    node.run("topics create t").ok();
    for (owner, key, value, source) in [
        ("--topic t", "retention.ms", "123456", "topic"),
        ("--broker 1", "message.max.bytes", "200000", "broker"),
        (
            "--broker-defaults",
            "message.max.bytes",
            "300000",
            "broker-defaults",
        ),
        ("--group g", "consumer.session.timeout.ms", "50000", "group"),
    ] {
        let configs = |verb, rest: &str| node.run(&format!("configs {verb} {owner} {rest}"));
        configs("set", &format!("{key}={value}")).ok();
        let expected = ["key source value".into(), format!("{key} {source} {value}")];
        assert_eq!(configs("describe", "").rows(), expected);
        configs("unset", key).ok();
        assert_eq!(configs("describe", "").json("configs"), json!([]));
    }

    node.run("configs set --broker-logger 1 bobbin.storage=DEBUG")
        .ok();
    let levels = node.run("configs describe --broker-logger 1 bobbin.storage");
    assert_eq!(levels.rows()[1..], ["bobbin.storage logger DEBUG"]);
}

#[test]
fn inherited_values_show_on_request_and_a_mistake_changes_nothing() {
    let node = node(&[]);
    node.run("topics create t").ok();
    let default = "cleanup.policy default delete".to_owned();
    assert!(
        node.run("configs describe --topic t --all")
            .rows()
            .contains(&default)
    );
    assert_eq!(
        node.run("configs describe --topic t cleanup.policy").rows()[1..],
        [default]
    );

    node.run("configs describe --topic t retension.ms")
        .fails("no setting \"retension.ms\"");
    node.run("configs set --topic t retention.ms=5 segment.bytes=x")
        .fails("segment.bytes");
    node.run("configs unset --topic t retension.ms")
        .fails("no setting \"retension.ms\"");
    node.run("configs set --topic u retention.ms=5")
        .fails("topic \"u\"");
    node.run("configs describe --broker 7").fails("broker 7");
    assert_eq!(
        node.run("configs describe --topic t").json("configs"),
        json!([])
    );
}

#[test]
fn quotas_belong_to_exactly_the_entity_that_is_named() {
    let node = node(&[]);
    node.run("configs set --user alice producer_byte_rate=1024 consumer_byte_rate=2e3")
        .ok();
    node.run("configs set --user alice --client-defaults producer_byte_rate=4096")
        .ok();
    node.run("configs set --ip-defaults connection_creation_rate=1000")
        .ok();
    node.run("configs set --client app producer_byte_rate=1MB")
        .fails("takes a number");
    node.run("configs set --client app producer_rate=1")
        .fails("producer_rate");
    assert_eq!(
        node.run("configs describe --user alice --client-defaults")
            .json("quotas"),
        json!([{"entity": {"user": "alice", "client-id": null}, "name": "producer_byte_rate",
            "value": 4096.0}])
    );
    node.run("configs unset --user alice producer_byte_rate")
        .ok();
    assert_eq!(
        node.run("configs quotas").rows()[1..],
        [
            "ip=<default> connection_creation_rate 1000",
            "user=alice consumer_byte_rate 2000",
            "user=alice,client-id=<default> producer_byte_rate 4096",
        ]
    );
}
