//! Metadata, with automatic topic creation.

use kafka_protocol::messages::{
    MetadataRequest, MetadataResponse, TopicName, metadata_request::MetadataRequestTopic,
};
use uuid::Uuid;

use crate::rig::{Aliases, Normalise, compare, eventually, text, versions};

impl Normalise for MetadataResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        if let Some(id) = &mut self.cluster_id {
            aliases.cluster_id(id);
        }
        for broker in &mut self.brokers {
            aliases.port(&mut broker.port);
            // A listed difference, which one step pins.
            broker.rack = None;
        }
        self.topics.sort_by_key(|topic| topic.name.clone());
        for topic in &mut self.topics {
            aliases.topic_id(&mut topic.topic_id);
            topic.partitions.sort_by_key(|p| p.partition_index);
        }
    }
}

/// Allows automatic creation, as every request before version 4 does.
pub fn request(names: &[&TopicName]) -> MetadataRequest {
    let topic = |&name: &&TopicName| MetadataRequestTopic::default().with_name(Some(name.clone()));
    MetadataRequest::default().with_topics(Some(names.iter().map(topic).collect()))
}

pub fn look_up(name: &TopicName) -> MetadataRequest {
    request(&[name]).with_allow_auto_topic_creation(false)
}

#[test]
fn topics_are_described_by_name() {
    compare("metadata", |s| {
        let (a, b) = (s.create_topic("a", 3, &[]), s.create_topic("b", 1, &[]));
        for v in versions::<MetadataRequest>() {
            s.step("two topics", v, &request(&[&b.name, &a.name]));
            s.step("one topic twice", v, &request(&[&b.name, &b.name]));
            for name in ["", ".", "..", "a b", "a/b", "é", &"x".repeat(250)] {
                let label = format!("the bad name {name:.9}");
                s.step(&label, v, &request(&[&text(name).into()]));
                if v >= 4 {
                    s.step(
                        &format!("{label}, not to be created"),
                        v,
                        &look_up(&text(name).into()),
                    );
                }
            }
            if v >= 4 {
                s.step("an unknown topic", v, &look_up(&s.name("unknown")));
            }
            if v >= 8 {
                let request = request(&[&b.name])
                    .with_include_topic_authorized_operations(true)
                    .with_include_cluster_authorized_operations(v <= 10);
                s.step("authorized operations", v, &request);
            }
        }
    });
}

#[test]
fn a_null_list_means_all_topics_and_so_does_an_empty_one_in_version_0() {
    compare("metadata-all", |s| {
        let topic = s.create_topic("t", 2, &[]);
        for v in versions::<MetadataRequest>() {
            for (label, topics) in [("null", None), ("empty", Some(vec![]))] {
                if v == 0 && topics.is_none() {
                    continue;
                }
                let mut reply = s.call(v, &MetadataRequest::default().with_topics(topics));
                // The other stories' topics come and go.
                reply
                    .topics
                    .retain(|t| t.name.as_ref() == Some(&topic.name));
                s.record(label, v, Some(reply));
            }
        }
    });
}

#[test]
fn topics_are_described_by_id() {
    compare("metadata-ids", |s| {
        let (topic, other) = (s.create_topic("t", 1, &[]), s.create_topic("u", 1, &[]));
        let entry = |id, name| {
            MetadataRequestTopic::default()
                .with_topic_id(id)
                .with_name(name)
        };
        let by_name = entry(Uuid::nil(), Some(other.name.clone()));
        for v in 10..=*versions::<MetadataRequest>().end() {
            let cases = [
                ("an id", vec![entry(topic.id, None)]),
                ("an unknown id", vec![entry(Uuid::from_u128(77), None)]),
                (
                    "an id with another's name",
                    vec![entry(topic.id, Some(other.name.clone()))],
                ),
                (
                    "an id and a name",
                    vec![entry(topic.id, None), by_name.clone()],
                ),
                (
                    if v >= 12 {
                        "a null name where ids are allowed"
                    } else {
                        "a null name"
                    },
                    vec![entry(Uuid::nil(), None)],
                ),
            ];
            for (label, topics) in cases {
                s.step(
                    label,
                    v,
                    &MetadataRequest::default().with_topics(Some(topics)),
                );
            }
        }
    });
}

#[test]
fn asking_for_a_topic_creates_it() {
    compare("metadata-create", |s| {
        for v in versions::<MetadataRequest>() {
            let name = s.name(&format!("v{v}"));
            s.step("the request that creates a topic", v, &request(&[&name]));
            eventually("the topic exists", || {
                (s.call(12, &look_up(&name)).topics[0].error_code == 0).then_some(())
            });
            s.step("the created topic", v, &request(&[&name]));
        }
    });
}
