//! AlterConfigs.

use kafka_protocol::messages::{
    AlterConfigsRequest, AlterConfigsResponse,
    alter_configs_request::{AlterConfigsResource, AlterableConfig},
};

use super::describe_configs::{self, GROUP, LOGGER, NODE, Resource, TOPIC};
use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for AlterConfigsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        for response in &mut self.responses {
            response.error_message = None;
        }
    }
}

fn request((kind, name): Resource, settings: &[(&str, Option<&str>)]) -> AlterConfigsRequest {
    let setting = |&(key, value): &(&str, Option<&str>)| {
        AlterableConfig::default()
            .with_name(text(key))
            .with_value(value.map(text))
    };
    let resource = AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configs(settings.iter().map(setting).collect());
    AlterConfigsRequest::default().with_resources(vec![resource])
}

#[test]
fn the_settings_that_are_not_named_are_removed() {
    compare("alter-configs", |s| {
        for v in versions::<AlterConfigsRequest>() {
            let topic = s.create_topic(&format!("t{v}"), 1, &[("segment.ms", "1000000")]);
            let topic = (TOPIC, topic.name.as_str());
            s.step("replace", v, &request(topic, &[("flush.ms", Some("7"))]));
            s.step(
                "only validated",
                v,
                &request(topic, &[]).with_validate_only(true),
            );
            s.expect_setting("replace", topic, "segment.ms", "604800000");
            s.expect_setting("replace", topic, "flush.ms", "7");
        }
    });
}

#[test]
fn all_that_is_described_can_be_written_back() {
    compare("alter-configs-back", |s| {
        let topic = s.create_topic("t", 1, &[]);
        for resource in [(TOPIC, topic.name.as_str()), (GROUP, topic.name.as_str())] {
            let described = s.call(4, &describe_configs::request(&[resource], None));
            let settings = described.results[0].configs.iter();
            let settings: Vec<_> = settings.map(|c| (&*c.name, c.value.as_deref())).collect();
            let reply = s.step("every setting", 2, &request(resource, &settings));
            assert_eq!(reply.unwrap().responses[0].error_code, 0);
        }
    });
}

#[test]
fn a_bad_setting_is_refused() {
    compare("alter-configs-bad", |s| {
        let (name, unknown) = (s.create_topic("t", 1, &[]).name, s.unknown_topic().name);
        let (topic, good) = ((TOPIC, name.as_str()), ("segment.ms", Some("5")));
        let cases: &[(_, _, &[_])] = &[
            ("an unknown topic", (TOPIC, unknown.as_str()), &[good]),
            ("an unknown key", topic, &[good, ("nope", Some("1"))]),
            ("a null value", topic, &[good, ("flush.ms", None)]),
            ("a key twice", topic, &[good, good]),
            ("a static key", NODE, &[("log.retention.hours", Some("1"))]),
            ("a logger", (LOGGER, NODE.1), &[("root", Some("INFO"))]),
            ("an unknown type", (3, "x"), &[good]),
        ];
        for v in versions::<AlterConfigsRequest>() {
            for &(label, resource, settings) in cases {
                s.step(label, v, &request(resource, settings));
            }
        }
        s.expect_setting("nothing changed", topic, "segment.ms", "604800000");
    });
}
