//! DescribeTopicPartitions.

use kafka_protocol::messages::{
    DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName,
    describe_topic_partitions_request::{Cursor, TopicRequest},
};

use crate::rig::{Aliases, Normalise, compare, text};

impl Normalise for DescribeTopicPartitionsResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        for topic in &mut self.topics {
            aliases.topic_id(&mut topic.topic_id);
        }
    }
}

fn request(
    names: &[&TopicName],
    limit: i32,
    cursor: Option<(&TopicName, i32)>,
) -> DescribeTopicPartitionsRequest {
    let topic = |&name: &&TopicName| TopicRequest::default().with_name(name.clone());
    let cursor = cursor.map(|(name, index)| {
        Cursor::default()
            .with_topic_name(name.clone())
            .with_partition_index(index)
    });
    DescribeTopicPartitionsRequest::default()
        .with_topics(names.iter().map(topic).collect())
        .with_response_partition_limit(limit)
        .with_cursor(cursor)
}

#[test]
fn topics_come_in_pages() {
    compare("describe-topic-partitions", |s| {
        let a = &s.create_topic("a", 3, &[]).name;
        let b = &s.create_topic("b", 2, &[]).name;
        let (unknown, illegal) = (&s.unknown_topic().name, &text("a/b").into());
        for limit in [-1, 0, 1, 3, 4, 5, i32::MAX] {
            let asked = request(&[unknown, b, a, b, illegal], limit, None);
            s.step(&format!("at most {limit}"), 0, &asked);
        }
        for (label, names, cursor) in [
            ("from the middle of a topic", &[a, b][..], (a, 2)),
            ("from the second topic", &[a, b], (b, 0)),
            ("from past a topic's end", &[a, b], (a, 7)),
            ("from a topic that is not asked for", &[b], (a, 0)),
            ("from a negative partition", &[a, b], (a, -1)),
            ("all from a topic", &[], (a, 2)),
            ("all from a name that no topic has", &[], (&s.name(""), 1)),
            ("all from a negative partition", &[], (a, -1)),
        ] {
            s.step(label, 0, &request(names, 2, Some(cursor)));
        }
    });
}
