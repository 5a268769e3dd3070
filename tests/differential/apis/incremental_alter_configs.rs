//! IncrementalAlterConfigs. The stories run at the same time, so each changes keys of the node
//! that no other looks at.

use kafka_protocol::messages::{
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
    incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig},
};

use super::describe_configs::{self, BROKER, CLUSTER, GROUP, LOGGER, NODE, Resource, TOPIC};
use super::produce;
use crate::rig::{Aliases, Normalise, compare, eventually, text, versions};

pub const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

type Edit<'a> = (i8, &'a str, &'a str);

impl Normalise for IncrementalAlterConfigsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        for response in &mut self.responses {
            response.error_message = None;
        }
    }
}

pub fn request((kind, name): Resource, edits: &[Edit]) -> IncrementalAlterConfigsRequest {
    let edit = |&(operation, key, value): &Edit| {
        AlterableConfig::default()
            .with_config_operation(operation)
            .with_name(text(key))
            .with_value((operation != DELETE).then(|| text(value)))
    };
    let resource = AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configs(edits.iter().map(edit).collect());
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
}

#[test]
fn a_topic_and_a_group_are_edited() {
    compare("incremental", |s| {
        for v in versions::<IncrementalAlterConfigsRequest>() {
            let topic = s.create_topic(&format!("t{v}"), 1, &[]);
            let (group, topic) = ((GROUP, topic.name.as_str()), (TOPIC, topic.name.as_str()));
            let (policy, timeout) = ("cleanup.policy", "consumer.session.timeout.ms");
            let dry = request(topic, &[(SET, "segment.ms", "5")]).with_validate_only(true);
            s.step("only validated", v, &dry);
            for (label, resource, edit, outcome) in [
                (
                    "append",
                    topic,
                    (APPEND, policy, "compact,delete"),
                    "delete,compact",
                ),
                ("subtract", topic, (SUBTRACT, policy, "delete"), "compact"),
                ("subtract all", topic, (SUBTRACT, policy, "compact"), ""),
                ("set", topic, (SET, policy, "compact"), "compact"),
                ("delete", topic, (DELETE, policy, ""), "delete"),
                ("set for a group", group, (SET, timeout, "50000"), "50000"),
                ("delete for a group", group, (DELETE, timeout, ""), "45000"),
            ] {
                s.step(label, v, &request(resource, &[edit]));
                s.expect_setting(label, resource, edit.1, outcome);
            }
            s.expect_setting("only validated", topic, "segment.ms", "604800000");
            s.step(
                "delete an unknown key",
                v,
                &request(topic, &[(DELETE, "nope", "")]),
            );
            s.step("no edits", v, &request(topic, &[]));
        }
    });
}

#[test]
fn an_open_partition_follows_its_topics_settings() {
    compare("incremental-effect", |s| {
        let topic = s.create_topic("t", 1, &[]);
        s.append(&topic, 0, produce::batch(&[1]));
        s.call(
            1,
            &request((TOPIC, &topic.name), &[(SET, "max.message.bytes", "70")]),
        );
        let write = produce::request(&topic, 0, produce::batch(&[1]));
        let code = eventually("the batch is refused", || {
            let code = s.call(9, &write).responses[0].partition_responses[0].error_code;
            (code != 0).then_some(code)
        });
        s.note("a batch above the new limit", code);
    });
}

#[test]
fn the_node_wins_over_the_cluster() {
    compare("incremental-node", |s| {
        // A key that is not a topic's default would leave inheritance out, and one that is would
        // show in every new topic; so that part sets the value that holds anyway.
        let (key, inherited) = ("log.cleaner.backoff.ms", "log.index.interval.bytes");
        let topic = s.create_topic("t", 1, &[]);
        for (label, resource, operation, value, outcome) in [
            ("the cluster", CLUSTER, SET, "15001", "15001"),
            ("the node", NODE, SET, "15002", "15002"),
            ("the node no more", NODE, DELETE, "", "15001"),
            ("the cluster no more", CLUSTER, DELETE, "", "15000"),
        ] {
            let edits = [(operation, key, value), (operation, inherited, "4096")];
            s.step(label, 1, &request(resource, &edits));
            s.expect_setting(label, NODE, key, outcome);
            s.expect_setting(label, (TOPIC, &topic.name), "index.interval.bytes", "4096");
            let defaults = describe_configs::request(&[CLUSTER], Some(&[key]));
            s.step(label, 4, &defaults.with_include_synonyms(true));
        }
    });
}

#[test]
fn the_root_logger_gets_another_level() {
    compare("incremental-logger", |s| {
        let loggers = (LOGGER, NODE.1);
        for level in ["ERROR", "FATAL", "WARN"] {
            s.step(level, 1, &request(loggers, &[(SET, "root", level)]));
            s.expect_setting(level, loggers, "root", level);
        }
        let dry = request(loggers, &[(SET, "root", "TRACE")]).with_validate_only(true);
        s.step("only validated", 1, &dry);
        s.expect_setting("only validated", loggers, "root", "WARN");
    });
}

#[test]
fn a_bad_edit_is_refused_and_changes_nothing() {
    compare("incremental-bad", |s| {
        let (name, unknown) = (s.create_topic("t", 1, &[]).name, s.unknown_topic().name);
        let (topic, group) = ((TOPIC, name.as_str()), (GROUP, name.as_str()));
        let (unknown, loggers) = ((TOPIC, unknown.as_str()), (LOGGER, NODE.1));
        let good = (SET, "segment.ms", "5");
        let lags = [
            (SET, "min.compaction.lag.ms", "5"),
            (SET, "max.compaction.lag.ms", "4"),
        ];
        let cases: &[(_, _, &[Edit])] = &[
            ("an unknown topic", unknown, &[good]),
            (
                "a bad value for an unknown topic",
                unknown,
                &[(SET, "flush.ms", "x")],
            ),
            ("an illegal topic", (TOPIC, "a/b"), &[good]),
            ("a topic without a name", (TOPIC, ""), &[good]),
            ("an unknown type", (3, "x"), &[good]),
            ("an unknown key", topic, &[good, (SET, "nope", "1")]),
            ("a bad value", topic, &[good, (SET, "flush.ms", "x")]),
            ("a key twice", topic, &[good, good]),
            ("lags that conflict", topic, &lags),
            ("append to a number", topic, &[(APPEND, "segment.ms", "1")]),
            ("append to an unknown key", topic, &[(APPEND, "nope", "1")]),
            (
                "append a bad item",
                topic,
                &[(APPEND, "cleanup.policy", "shred")],
            ),
            ("an unknown operation", NODE, &[(9, "log.roll.ms", "1")]),
            (
                "another broker",
                (BROKER, "77"),
                &[(SET, "log.roll.ms", "1")],
            ),
            (
                "a word for a broker",
                (BROKER, "one"),
                &[(SET, "log.roll.ms", "1")],
            ),
            ("a static key", NODE, &[(SET, "log.retention.hours", "1")]),
            (
                "a static key for all",
                CLUSTER,
                &[(SET, "num.partitions", "1")],
            ),
            (
                "a bad value for a node",
                NODE,
                &[(SET, "log.segment.bytes", "1")],
            ),
            (
                "a bad inactive value",
                NODE,
                &[(SET, "num.io.threads", "x")],
            ),
            (
                "append to a node's number",
                NODE,
                &[(APPEND, "log.roll.ms", "1")],
            ),
            ("a secret", NODE, &[(SET, "ssl.key.password", "x")]),
            ("a group without a name", (GROUP, ""), &[]),
            ("an unknown key for a group", group, &[good]),
            (
                "a short session",
                group,
                &[(SET, "consumer.session.timeout.ms", "5")],
            ),
            (
                "a slow heartbeat",
                group,
                &[(SET, "consumer.heartbeat.interval.ms", "50000")],
            ),
            ("an unknown logger", loggers, &[(SET, "nope", "INFO")]),
            ("an unknown level", loggers, &[(SET, "root", "OFF")]),
            ("no root logger", loggers, &[(DELETE, "root", "")]),
            ("append to a logger", loggers, &[(APPEND, "root", "INFO")]),
            (
                "another broker's loggers",
                (LOGGER, "77"),
                &[(SET, "root", "INFO")],
            ),
        ];
        for v in versions::<IncrementalAlterConfigsRequest>() {
            for &(label, resource, edits) in cases {
                s.step(label, v, &request(resource, edits));
            }
            let mut null = request(topic, &[good]);
            null.resources[0].configs[0].value = None;
            s.step("a null value", v, &null);
            let mut twice = request(topic, &[good]);
            twice.resources.push(twice.resources[0].clone());
            s.step("a resource twice", v, &twice);
            let misspelt = request(NODE, &[(SET, "log.rol.ms", "1")]).with_validate_only(true);
            s.step("a key that no broker knows", v, &misspelt);
        }
        s.expect_setting("nothing changed", topic, "segment.ms", "604800000");
    });
}
