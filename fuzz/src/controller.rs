//! What is said on the controller listener, after a byte for the kind of message. A snapshot of the
//! metadata is also applied.

use std::sync::Arc;

use bobbin::config::Config;
use bobbin::controller::message::{Answer, Beat, Call, Hello};
use bobbin::controller::{Decider, NewTopic, Registration, Request};
use bobbin::metadata::{Change, Image, METADATA_FORMAT, METADATA_FORMATS, Node, NodeState};
use bobbin::model::{DirectoryId, NodeId};

use crate::{encoded, message};

pub fn seeds() -> Vec<Vec<u8>> {
    let config = Config::from_pairs([("num.partitions", "2")]).unwrap();
    let mut seeds = vec![encoded(1, &Call::Beat(Beat::default()))];
    let mut decide = |image: &mut Image, request: Request| {
        seeds.push(encoded(
            1,
            &Call::Decide(1, Arc::new(vec![request.clone()])),
        ));
        let config = &config;
        let decision = Decider { image, config }.decide(request);
        seeds.push(encoded(2, &Answer::Decided(1, vec![decision.reply])));
        let change = Change::new(decision.records);
        seeds.push(encoded(2, &Answer::Changes(1, vec![change.clone()])));
        image.apply_change(change).unwrap();
    };
    let mut image = Image::default();
    for id in [1, 2].map(NodeId) {
        let registration = Registration {
            node: Node {
                id,
                core_count: 2,
                directories: vec![DirectoryId::random()],
                features: [(METADATA_FORMAT.into(), METADATA_FORMATS)].into(),
                ..Node::default()
            },
            stopped_cleanly: false,
            salvaged: Default::default(),
        };
        decide(&mut image, Request::Register(registration));
        let caller = bobbin::controller::Caller {
            node: id,
            incarnation: image.node(id).unwrap().incarnation,
        };
        decide(&mut image, Request::SetState(caller, NodeState::Active));
    }
    let create = Request::CreateTopics {
        topics: vec![NewTopic::named("a"), NewTopic::named("b")],
        validate_only: false,
    };
    decide(&mut image, create);
    let deleted = image.topic("a").unwrap().id;
    decide(&mut image, Request::DeleteTopics(vec![deleted]));
    seeds.push(encoded(3, &Change::new(image.to_records())));
    seeds
}

pub fn run(input: &[u8]) {
    match input {
        [0, frame @ ..] => _ = message::<Hello>(frame),
        [1, frame @ ..] => _ = message::<Call>(frame),
        [2, frame @ ..] => _ = message::<Answer>(frame),
        [3, snapshot @ ..] => {
            let mut image = Image::default();
            if message(snapshot).is_some_and(|change| image.apply_change(change).is_ok()) {
                image.to_records();
            }
        }
        _ => {}
    }
}
