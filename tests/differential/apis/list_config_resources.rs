//! ListConfigResources.

use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::describe_configs::{BROKER, GROUP, LOGGER, TOPIC};
use super::incremental_alter_configs::{self, SET};
use crate::rig::{Aliases, Normalise, compare};

impl Normalise for ListConfigResourcesResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        (self.config_resources).sort_by_key(|r| (r.resource_type, r.resource_name.clone()));
    }
}

#[test]
fn resources_are_listed_by_type() {
    compare("list-config-resources", |s| {
        let name = s.create_topic("t", 1, &[]).name;
        let (group, key) = ((GROUP, name.as_str()), "consumer.session.timeout.ms");
        s.call(
            1,
            &incremental_alter_configs::request(group, &[(SET, key, "50000")]),
        );
        s.expect_setting("a group's setting", group, key, "50000");
        s.step("client metrics", 0, &ListConfigResourcesRequest::default());
        let cases: [(_, &[i8]); 6] = [
            ("all", &[]),
            ("topics", &[TOPIC]),
            ("groups twice", &[GROUP, GROUP]),
            ("brokers and loggers", &[BROKER, LOGGER]),
            ("client metrics", &[16]),
            ("an unknown type", &[TOPIC, 3]),
        ];
        for (label, types) in cases {
            let request = ListConfigResourcesRequest::default().with_resource_types(types.into());
            let mut reply = s.call(1, &request);
            // Other stories have topics and groups too.
            reply.config_resources.retain(|r| {
                r.resource_name == name.0 || ![TOPIC, GROUP].contains(&r.resource_type)
            });
            s.record(label, 1, Some(reply));
        }
    });
}
