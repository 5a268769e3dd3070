//! DeleteTopics.

use kafka_protocol::messages::{
    DeleteTopicsRequest, DeleteTopicsResponse, TopicName, delete_topics_request::DeleteTopicState,
};
use uuid::Uuid;

use super::{fetch, metadata, produce};
use crate::rig::{Aliases, Normalise, Session, Topic, compare, eventually, text, versions};

impl Normalise for DeleteTopicsResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        for topic in &mut self.responses {
            topic.error_message = None;
            aliases.topic_id(&mut topic.topic_id);
        }
        (self.responses).sort_by_key(|topic| (topic.name.clone(), topic.topic_id));
    }
}

fn entry(name: Option<&TopicName>, id: Uuid) -> DeleteTopicState {
    DeleteTopicState::default()
        .with_name(name.cloned())
        .with_topic_id(id)
}

fn by_entry(entries: impl Into<Vec<DeleteTopicState>>) -> DeleteTopicsRequest {
    DeleteTopicsRequest::default()
        .with_timeout_ms(30_000)
        .with_topics(entries.into())
}

fn by_name(version: i16, names: &[&TopicName]) -> DeleteTopicsRequest {
    let names = names.iter().copied();
    match version {
        ..6 => by_entry([]).with_topic_names(names.cloned().collect()),
        _ => by_entry(Vec::from_iter(
            names.map(|name| entry(Some(name), Uuid::nil())),
        )),
    }
}

fn wait_until_gone(s: &mut Session, topic: &Topic) {
    eventually("the topic is gone", || {
        let described = s.call(12, &metadata::look_up(&topic.name));
        let fetched = s.call(12, &fetch::request(topic, &[(0, 0)]));
        let errors = [
            described.topics[0].error_code,
            fetched.responses[0].partitions[0].error_code,
        ];
        (!errors.contains(&0)).then_some(())
    });
}

#[test]
fn topics_are_deleted_by_name() {
    compare("delete", |s| {
        for v in versions::<DeleteTopicsRequest>() {
            let topic = s.create_topic(&format!("v{v}"), 2, &[]);
            let (name, unknown) = (&topic.name, &s.name("unknown"));
            s.step("a name twice", v, &by_name(v, &[name, name]));
            s.step("a bad name", v, &by_name(v, &[&text("a/b").into()]));
            s.step("no topics", v, &by_name(v, &[]));
            s.step("known beside unknown", v, &by_name(v, &[name, unknown]));
            wait_until_gone(s, &topic);
            s.step("the same again", v, &by_name(v, &[name]));
        }
    });
}

#[test]
fn topics_are_deleted_by_id() {
    compare("delete-ids", |s| {
        let topic = s.create_topic("t", 1, &[]);
        let (id, name) = (entry(None, topic.id), entry(Some(&topic.name), Uuid::nil()));
        s.step(
            "an unknown id",
            6,
            &by_entry([entry(None, Uuid::from_u128(77))]),
        );
        s.step(
            "neither id nor name",
            6,
            &by_entry([entry(None, Uuid::nil())]),
        );
        s.step("both", 6, &by_entry([entry(Some(&topic.name), topic.id)]));
        s.step("an id twice", 6, &by_entry([id.clone(), id.clone()]));
        s.step("by id and by name", 6, &by_entry([id.clone(), name]));
        s.step("an id", 6, &by_entry([id]));
    });
}

#[test]
fn a_topic_that_is_created_again_is_a_new_one() {
    compare("recreate", |s| {
        let old = s.create_topic("t", 1, &[]);
        s.append(&old, 0, produce::batch(&[1, 2]));
        s.step("deletion", 6, &by_name(6, &[&old.name]));
        wait_until_gone(s, &old);
        let new = s.create_topic("t", 1, &[]);
        s.step("metadata", 12, &metadata::look_up(&new.name));
        for (label, topic) in [("the old id", &old), ("the new id", &new)] {
            s.step(label, 13, &produce::request(topic, 0, produce::batch(&[3])));
            s.step(label, 13, &fetch::request(topic, &[(0, 0)]));
        }
    });
}
