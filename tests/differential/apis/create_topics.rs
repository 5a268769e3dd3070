//! CreateTopics.

use kafka_protocol::messages::{
    CreateTopicsRequest, CreateTopicsResponse, TopicName,
    create_topics_request::{CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig},
};

use super::{list_offsets, metadata};
use crate::rig::{Aliases, Normalise, Session, Topic, compare, eventually, text, versions};

/// The source of a setting that the topic itself overrides.
const TOPIC_CONFIG: i8 = 1;

impl Normalise for CreateTopicsResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        self.topics.sort_by_key(|topic| topic.name.clone());
        for topic in &mut self.topics {
            topic.error_message = None;
            aliases.topic_id(&mut topic.topic_id);
            if let Some(configs) = &mut topic.configs {
                // The inherited ones are compared once, by a story of their own.
                configs.retain(|config| config.config_source == TOPIC_CONFIG);
                configs.sort_by_key(|config| config.name.clone());
            }
        }
    }
}

fn topic(name: &TopicName, partitions: i32, configs: &[(&str, &str)]) -> CreatableTopic {
    let config = |&(name, value): &(&str, &str)| {
        CreatableTopicConfig::default()
            .with_name(text(name))
            .with_value(Some(text(value)))
    };
    CreatableTopic::default()
        .with_name(name.clone())
        .with_num_partitions(partitions)
        .with_replication_factor(1)
        .with_configs(configs.iter().map(config).collect())
}

fn assigned(name: &TopicName, plan: &[(i32, &[i32])]) -> CreatableTopic {
    let assignment = |&(index, brokers): &(i32, &[i32])| {
        CreatableReplicaAssignment::default()
            .with_partition_index(index)
            .with_broker_ids(brokers.iter().map(|&id| id.into()).collect())
    };
    topic(name, -1, &[])
        .with_replication_factor(-1)
        .with_assignments(plan.iter().map(assignment).collect())
}

fn request(topics: impl Into<Vec<CreatableTopic>>) -> CreateTopicsRequest {
    CreateTopicsRequest::default()
        .with_timeout_ms(30_000)
        .with_topics(topics.into())
}

impl Session {
    pub fn node_id(&mut self) -> i32 {
        self.call(12, &metadata::request(&[])).brokers[0].node_id.0
    }

    /// Returns once the broker leads every partition.
    pub fn create_topic(&mut self, name: &str, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        let name = self.name(name);
        let reply = self.call(7, &request([topic(&name, partitions, configs)]));
        assert_eq!(reply.topics[0].error_code, 0, "{reply:?}");
        let id = reply.topics[0].topic_id;
        self.aliases.topic_id(&mut id.clone());
        let topic = Topic { name, id };
        for index in 0..partitions {
            eventually("the partition has a leader", || {
                let reply = self.call(
                    7,
                    &list_offsets::request(&topic, index, list_offsets::LATEST),
                );
                (reply.topics[0].partitions[0].error_code == 0).then_some(())
            });
        }
        topic
    }
}

#[test]
fn topics_are_created_once_and_as_asked() {
    compare("create", |s| {
        let node = s.node_id();
        for v in versions::<CreateTopicsRequest>() {
            let [a, b, c, dry] = ["a", "b", "c", "dry"].map(|name| s.name(&format!("{name}{v}")));
            let configs = [
                ("retention.ms", "86400000"),
                ("cleanup.policy", "compact,delete"),
            ];
            let topics = [
                topic(&a, 2, &configs),
                topic(&b, -1, &[]).with_replication_factor(-1),
                assigned(&c, &[(1, &[node]), (0, &[node])]),
            ];
            let dry_run = request([topic(&dry, 2, &configs)]).with_validate_only(true);
            let mut reply = s.call(v, &dry_run);
            // Kafka makes up an id, which nothing ever has.
            reply.topics[0].topic_id = Default::default();
            s.record("only validated", v, Some(reply));
            s.step("three topics", v, &request(topics.clone()));
            s.step("the same again", v, &request(topics));
            s.step("no topics", v, &request([]));

            let all = metadata::request(&[&a, &b, &c, &dry]).with_allow_auto_topic_creation(false);
            eventually("the topics exist", || {
                let topics = s.call(12, &all).topics;
                (topics.iter().filter(|t| t.error_code == 0).count() >= 3).then_some(())
            });
            s.step("what exists now", 12, &all);
        }
    });
}

#[test]
fn a_bad_topic_is_refused() {
    compare("create-bad", |s| {
        let node = s.node_id();
        s.create_topic("a.b", 1, &[]);
        let (name, colliding) = (&s.name("t"), &s.name("a_b"));
        let named = |name: &str| topic(&text(name).into(), 1, &[]);
        let replicated = |factor| topic(name, 1, &[]).with_replication_factor(factor);
        let set = |key, value| topic(name, 1, &[(key, value)]);
        let mut null_value = set("retention.ms", "");
        null_value.configs[0].value = None;
        let cases = [
            ("an empty name", named("")),
            ("two dots", named("..")),
            ("a slash", named("a/b")),
            ("a long name", named(&"x".repeat(250))),
            ("the metadata log's name", named("__cluster_metadata")),
            ("a name that collides", topic(colliding, 1, &[])),
            ("no partitions", topic(name, 0, &[])),
            ("negative partitions", topic(name, -2, &[])),
            ("too many partitions", topic(name, i32::MAX, &[])),
            ("no replicas", replicated(0)),
            ("negative replicas", replicated(-2)),
            ("more replicas than brokers", replicated(2)),
            (
                "a plan and a count",
                assigned(name, &[(0, &[node])]).with_num_partitions(1),
            ),
            (
                "a plan and a factor",
                assigned(name, &[(0, &[node])]).with_replication_factor(1),
            ),
            (
                "a plan with a gap",
                assigned(name, &[(0, &[node]), (2, &[node])]),
            ),
            (
                "a partition planned twice",
                assigned(name, &[(0, &[node]), (0, &[node])]),
            ),
            (
                "a broker planned twice",
                assigned(name, &[(0, &[node, node])]),
            ),
            ("an unknown broker", assigned(name, &[(0, &[node + 1])])),
            ("a plan without brokers", assigned(name, &[(0, &[])])),
            ("an unknown setting", set("no.such.setting", "1")),
            ("a word for a number", set("retention.ms", "soon")),
            ("a number out of range", set("segment.bytes", "1")),
            ("an unknown policy", set("cleanup.policy", "shred")),
            (
                "an unknown timestamp type",
                set("message.timestamp.type", "Now"),
            ),
            ("a null value", null_value),
        ];
        for v in versions::<CreateTopicsRequest>() {
            for (label, topic) in &cases {
                s.step(label, v, &request([topic.clone()]));
            }
            s.step("a name twice", v, &request([replicated(1), replicated(1)]));
            let good = topic(&s.name(&format!("good{v}")), 1, &[]);
            s.step("good beside bad", v, &request([replicated(0), good]));
        }
        s.step("nothing was created", 12, &metadata::look_up(name));
    });
}

#[test]
fn a_new_topic_inherits_kafkas_defaults() {
    compare("create-defaults", |s| {
        let mut reply = s.call(7, &request([topic(&s.name("t"), 1, &[])]));
        let mut configs = reply.topics.remove(0).configs.unwrap();
        let own = configs.extract_if(.., |config| config.name.as_str() == "write.behind");
        s.note("inherited settings that Kafka lacks", Vec::from_iter(own));
        // The source is left out: it tells only which settings the broker's own file repeats.
        let settings: std::collections::BTreeMap<_, _> = (configs.iter())
            .map(|c| {
                (
                    &c.name,
                    format!("{:?} {} {}", c.value, c.read_only, c.is_sensitive),
                )
            })
            .collect();
        s.note("inherited settings", settings);
    });
}
