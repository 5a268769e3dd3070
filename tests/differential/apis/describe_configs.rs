//! DescribeConfigs.

use kafka_protocol::messages::{
    DescribeConfigsRequest, DescribeConfigsResponse,
    describe_configs_request::DescribeConfigsResource,
};

use crate::rig::{Aliases, Normalise, Session, compare, eventually, text, versions};

/// A resource's type and name.
pub type Resource<'a> = (i8, &'a str);

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const LOGGER: i8 = 8;
pub const GROUP: i8 = 32;

/// Both brokers have the `node.id` of Kafka's shipped settings.
pub const NODE: Resource = (BROKER, "1");
pub const CLUSTER: Resource = (BROKER, "");

impl Normalise for DescribeConfigsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        for result in &mut self.results {
            result.error_message = None;
            result.configs.sort_by_key(|config| config.name.clone());
            // Bobbin's own, and one that Kafka's controller sets for the cluster when it starts.
            let differing = ["write.behind", "min.insync.replicas"];
            (result.configs).retain(|config| !differing.contains(&config.name.as_str()));
            for config in &mut result.configs {
                config.documentation = config.documentation.take().map(|_| text("some"));
            }
        }
    }
}

pub fn request(resources: &[Resource], keys: Option<&[&str]>) -> DescribeConfigsRequest {
    let resource = |&(kind, name): &Resource| {
        DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(text(name))
            .with_configuration_keys(keys.map(|keys| keys.iter().map(|key| text(key)).collect()))
    };
    DescribeConfigsRequest::default().with_resources(resources.iter().map(resource).collect())
}

impl Session {
    /// Waits until `key` has the value, and then records its description with the synonyms.
    pub fn expect_setting(&mut self, label: &str, resource: Resource, key: &str, value: &str) {
        let request = request(&[resource], Some(&[key])).with_include_synonyms(true);
        let reply = eventually(&format!("{key} is {value} after {label}"), || {
            let reply = self.call(4, &request);
            let found = reply.results[0].configs.first()?.value.as_deref();
            (found == Some(value)).then_some(reply)
        });
        self.record(label, 4, Some(reply));
    }
}

/// The keys of a topic that neither broker's file sets, nor any story for the whole node.
const QUIET_KEYS: &[&str] = &[
    "cleanup.policy",
    "compression.type",
    "flush.messages",
    "flush.ms",
    "follower.replication.throttled.replicas",
    "internal.segment.bytes",
    "max.message.bytes",
    "min.cleanable.dirty.ratio",
    "preallocate",
    "retention.ms",
    "segment.ms",
    "no.such.key",
];

#[test]
fn a_topic_is_described_with_sources_synonyms_and_types() {
    compare("describe-configs", |s| {
        let own = [
            ("cleanup.policy", " compact , delete"),
            ("preallocate", "TRUE"),
            ("min.cleanable.dirty.ratio", "1"),
            ("segment.ms", "1000000"),
        ];
        let topic = s.create_topic("t", 1, &own);
        let topic = [(TOPIC, topic.name.as_str())];
        for v in versions::<DescribeConfigsRequest>() {
            let plain = request(&topic, Some(QUIET_KEYS));
            s.step("some keys", v, &plain);
            s.step("synonyms", v, &plain.clone().with_include_synonyms(true));
            if v >= 3 {
                s.step("documentation", v, &plain.with_include_documentation(true));
            }
        }
        for keys in [None, Some(&[][..])] {
            let mut reply = s.call(4, &request(&topic, keys));
            reply.normalise(&mut s.aliases);
            let shapes = reply.results[0].configs.iter();
            let shapes = shapes.map(|c| {
                format!(
                    "{} {} {} {}",
                    c.name, c.config_type, c.read_only, c.is_sensitive
                )
            });
            s.note("every key", Vec::from_iter(shapes));
        }
    });
}

#[test]
fn a_group_and_a_node_are_described() {
    compare("describe-configs-others", |s| {
        let group = s.name("group");
        let keys = [
            "auto.create.topics.enable",
            "broker.rack",
            "default.replication.factor",
            "log.cleaner.io.max.bytes.per.second",
            "log.flush.interval.ms",
            "log.flush.scheduler.interval.ms",
            "log.retention.minutes",
            "log.roll.hours",
            "log.roll.ms",
            "max.connections",
            "max.request.partition.size.limit",
            "message.max.bytes",
            "producer.id.expiration.ms",
        ];
        for v in versions::<DescribeConfigsRequest>() {
            s.step(
                "a group",
                v,
                &request(&[(GROUP, &group)], None).with_include_synonyms(true),
            );
            s.step(
                "a node",
                v,
                &request(&[NODE], Some(&keys)).with_include_synonyms(true),
            );
            let mut secret = s.call(v, &request(&[NODE], Some(&["ssl.key.password"])));
            let secret = secret.results[0].configs.remove(0);
            s.note(
                "a secret",
                (secret.value, secret.is_sensitive, secret.config_type),
            );
            s.note("whether a secret is read-only", secret.read_only);
        }
    });
}

#[test]
fn a_bad_resource_is_refused() {
    compare("describe-configs-bad", |s| {
        let unknown = s.unknown_topic().name;
        let cases = [
            ("an unknown topic", (TOPIC, unknown.as_str())),
            ("an illegal topic", (TOPIC, "a/b")),
            ("a topic without a name", (TOPIC, "")),
            ("another broker", (BROKER, "77")),
            ("a word for a broker", (BROKER, "one")),
            ("another broker's loggers", (LOGGER, "77")),
            ("nobody's loggers", (LOGGER, "")),
            ("a group without a name", (GROUP, "")),
            ("an unknown type", (3, "x")),
        ];
        for v in versions::<DescribeConfigsRequest>() {
            for (label, resource) in cases {
                s.step(
                    label,
                    v,
                    &request(&[resource, NODE], Some(&["broker.rack"])),
                );
            }
            s.step("no resources", v, &request(&[], None));
        }
    });
}
