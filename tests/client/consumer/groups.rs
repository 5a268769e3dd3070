//! Members of groups, under each protocol.

use std::sync::Arc;

use bobbin::{
    client::{
        Admin, Error,
        admin::NewTopic,
        consumer::{ConsumeError, Control, Listener, Seek},
    },
    model::Offset,
};
use kafka_protocol::ResponseError::FencedInstanceId;
use parking_lot::Mutex;

use super::*;
use crate::rig::unique;

/// Notes each change that concerns a partition, and commits without waiting when it gives one up.
#[derive(Clone, Default)]
struct Diary(Arc<Mutex<Vec<(&'static str, usize)>>>);

impl Diary {
    fn note(&self, event: &'static str, partitions: &[TopicPartition]) {
        (self.0.lock()).extend((!partitions.is_empty()).then_some((event, partitions.len())));
    }

    fn events(&self) -> Vec<(&'static str, usize)> {
        self.0.lock().clone()
    }
}

impl Listener for Diary {
    fn assigned(&mut self, _: &Control, partitions: &[TopicPartition]) {
        self.note("assigned", partitions);
    }

    fn revoked(&mut self, consumer: &Control, partitions: &[TopicPartition]) {
        drop(consumer.commit());
        self.note("revoked", partitions);
    }

    fn lost(&mut self, _: &Control, partitions: &[TopicPartition]) {
        self.note("lost", partitions);
    }
}

/// The group has the topic's name.
fn member(rig: &Rig, topic: &str, protocol: Settings, more: Settings) -> Consumer {
    let mut member = consumer(rig, &[protocol, &[("group.id", topic)], more]);
    member.subscribe([topic]).unwrap();
    member
}

/// Polls all until each has its even share, and shows `meanwhile` what they read.
#[track_caller]
fn settle(members: &mut [Consumer], partitions: usize, mut meanwhile: impl FnMut(&Records)) {
    eventually("the partitions are shared evenly", || {
        for member in &mut *members {
            meanwhile(&member.poll(Duration::ZERO).wait().unwrap());
        }
        let mut owned = Vec::from_iter(members.iter().flat_map(|it| it.assignment()));
        owned.sort();
        assert!(
            owned.is_sorted_by(|a, b| a < b),
            "a partition has two owners"
        );
        let share = partitions / members.len();
        members.iter().all(|it| it.assignment().len() == share)
    });
}

#[test]
fn members_that_come_and_go_read_each_record_once_and_in_order() {
    let rig = Rig::shared();
    under_each_protocol(|protocol| {
        for commits_itself in ["true", "false"] {
            let topic = rig.topic(6, &[]);
            let (all, producer) = (
                partitions(&topic, 6),
                Producer::new(&rig.config(&[])).unwrap(),
            );
            let join = || {
                let own = [
                    ("enable.auto.commit", commits_itself),
                    ("max.poll.records", "5"),
                ];
                let member = member(&rig, &topic, protocol, &own);
                match commits_itself {
                    "true" => member,
                    _ => member.with_listener(Diary::default()),
                }
            };
            let (mut next, mut sent) = ([0; 6], 0);
            let mut check = |records: &Records| {
                for (partition, number) in numbers(records) {
                    assert_eq!(number, next[partition as usize], "{protocol:?}");
                    next[partition as usize] += 1;
                }
                next
            };
            let mut members = Vec::new();
            for size in [1, 2, 3, 2, 1] {
                match size > members.len() {
                    true => members.push(join()),
                    false => members.remove(0).close().wait().unwrap(),
                }
                settle(&mut members, 6, |records| {
                    check(records);
                    all.iter().for_each(|to| send(&producer, to, sent));
                    sent += 1;
                });
            }
            eventually("every record is read", || {
                let polls = (0..100).map(|_| members[0].poll(Duration::ZERO).wait().unwrap());
                polls
                    .map(|records| check(&records))
                    .any(|next| next == [sent; 6])
            });
        }
    });
}

#[test]
fn a_member_that_stops_polling_is_replaced_and_can_commit_neither_itself_nor_by_transaction() {
    let rig = Rig::shared();
    under_each_protocol(|protocol| {
        let (topic, diary) = (rig.topic(1, &[]), Diary::default());
        let all = partitions(&topic, 1);
        write(&rig, &all, 0..1);
        let manual = ("enable.auto.commit", "false");
        let impatient = [manual, ("max.poll.interval.ms", "1500")];
        let mut slow = member(&rig, &topic, protocol, &impatient).with_listener(diary.clone());
        assert_eq!(read(&mut slow, 1), [0]);
        let mut heir = member(&rig, &topic, protocol, &[manual]);
        assert_eq!(read(&mut heir, 1), [0]);

        let refusal = slow.commit().wait().unwrap_err();
        assert!(
            matches!(refusal, Error::Consume(ConsumeError::NotMember)),
            "{refusal:?}"
        );
        let producer = Producer::new(&rig.config(&[("transactional.id", &topic)])).unwrap();
        producer.init_transactions().wait().unwrap();
        let offer = |member: &Consumer| {
            producer.begin_transaction().unwrap();
            let group = member.group_metadata().unwrap();
            producer.send_offsets(member.positions(), &group).wait()
        };
        offer(&slow).unwrap_err();
        producer.abort_transaction().wait().unwrap();
        assert_eq!(committed(&heir, &all[0]), None);
        offer(&heir).unwrap();
        producer.commit_transaction().wait().unwrap();
        assert_eq!(committed(&heir, &all[0]), Some(1));

        heir.close().wait().unwrap();
        write(&rig, &all, 1..2);
        assert_eq!(read(&mut slow, 1), [1]);
        assert!(diary.events().ends_with(&[("lost", 1), ("assigned", 1)]));
    });
}

#[test]
fn a_static_member_returns_to_its_partitions_and_nobody_else_notices() {
    let rig = Rig::shared();
    under_each_protocol(|protocol| {
        let (topic, diary) = (rig.topic(4, &[]), Diary::default());
        let join = |instance| member(&rig, &topic, protocol, &[("group.instance.id", instance)]);
        let mut members = vec![join("restarted")];
        settle(&mut members, 4, |_| {});
        members.push(join("steady").with_listener(diary.clone()));
        settle(&mut members, 4, |_| {});
        let (share, events) = (members[0].assignment(), diary.events());

        members.remove(0).close().wait().unwrap();
        members.push(join("restarted"));
        settle(&mut members, 4, |_| {});
        assert_eq!((members[1].assignment(), diary.events()), (share, events));
    });
}

#[test]
fn a_static_member_whose_id_is_taken_is_told_so() {
    let rig = Rig::shared();
    let topic = rig.topic(1, &[]);
    let join = || {
        [member(
            &rig,
            &topic,
            PROTOCOLS[0],
            &[("group.instance.id", "one")],
        )]
    };
    let (mut first, mut second) = (join(), join());
    settle(&mut first, 1, |_| {});
    settle(&mut second, 1, |_| {});
    assert_eq!(next_error(&mut first[0]).code(), Some(FencedInstanceId));
    assert_eq!(first[0].assignment(), []);
}

#[test]
fn a_pattern_takes_in_new_topics_and_partitions_and_a_subscription_can_be_changed() {
    let rig = Rig::shared();
    let admin = Admin::new(&rig.config(&[])).unwrap();
    under_each_protocol(|protocol| {
        let prefix = unique("pattern");
        let create = |suffix| {
            let name = format!("{prefix}{suffix}");
            let topic = NewTopic {
                partitions: Some(1),
                ..NewTopic::named(&name)
            };
            admin.create_topic(topic).wait().unwrap();
            name
        };
        let own = [("group.id", &*prefix), ("metadata.max.age.ms", "100")];
        let mut members = [consumer(&rig, &[protocol, &own])];
        let (first, unmatched) = (create("-a"), create("-a-and-more"));
        members[0]
            .subscribe_pattern(&format!("{prefix}-."))
            .unwrap();
        settle(&mut members, 1, |_| {});
        create("-b");
        settle(&mut members, 2, |_| {});
        admin.grow_topic(&first, 2).wait().unwrap();
        settle(&mut members, 3, |_| {});

        members[0].subscribe([&unmatched]).unwrap();
        settle(&mut members, 1, |_| {});
        assert_eq!(members[0].assignment(), partitions(&unmatched, 1));
        members[0].unsubscribe();
        members[0].subscribe([&first]).unwrap();
        settle(&mut members, 2, |_| {});
    });
}

struct Skipper;

impl Listener for Skipper {
    fn assigned(&mut self, consumer: &Control, partitions: &[TopicPartition]) {
        for partition in partitions {
            let position = consumer.position(partition).wait().unwrap();
            (consumer.seek(partition, Seek::Offset(Offset(position.0 + 2)))).unwrap();
            consumer.commit().wait().unwrap();
        }
    }
}

#[test]
fn a_listener_can_wait_seek_and_commit_before_the_first_record() {
    let rig = Rig::shared();
    under_each_protocol(|protocol| {
        let topic = rig.topic(1, &[]);
        let all = partitions(&topic, 1);
        write(&rig, &all, 0..3);
        let manual = [("enable.auto.commit", "false")];
        let mut member = member(&rig, &topic, protocol, &manual).with_listener(Skipper);
        assert_eq!(
            (read(&mut member, 1), committed(&member, &all[0])),
            (vec![2], Some(2))
        );
    });
}
