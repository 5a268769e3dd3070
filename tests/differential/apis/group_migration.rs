//! A group that moves between the classic and the consumer protocol.

use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::{ConsumerProtocolAssignment, consumer_protocol_subscription};

use super::groups::{Member, consumer_join, embed, join, subscription};
use super::{consumer_group_describe, describe_groups};
use crate::rig::{compare, eventually};

#[test]
fn a_live_group_is_upgraded_and_downgraded() {
    compare("migration", |s| {
        let (topic, group) = (s.create_topic("t", 2, &[]), s.group("g"));
        let both =
            (TopicPartition::default().with_topic(topic.name.clone())).with_partitions(vec![0, 1]);
        let both = ConsumerProtocolAssignment::default().with_assigned_partitions(vec![both]);
        let old = s.sole_member(&consumer_join(&group, &subscription(&topic)), embed(&both));
        let rejoin = |owned: &[i32]| {
            let owned = consumer_protocol_subscription::TopicPartition::default()
                .with_topic(topic.name.clone())
                .with_partitions(owned.into());
            let subscription = subscription(&topic).with_owned_partitions(vec![owned]);
            consumer_join(&group, &subscription).with_member_id(old.id.clone())
        };

        // Its id sorts last, so that both brokers give it the second partition.
        let mut new = Member::new(&group, "z");
        eventually("the target is computed", || {
            new.epoch = s.call(1, &new.full_beat(&topic, &[])).member_epoch;
            (new.epoch > old.epoch).then_some(())
        });
        s.step("upgraded", 1, &consumer_group_describe::describe(&[&group]));
        s.step("the classic member's heartbeat", 4, &old.heartbeat());
        s.step("its commit", 8, &old.commit(&topic, &[(1, 5)]));
        s.step("a worker of another kind", 9, &join(&group));
        s.step("a classic heartbeat of the new member", 4, &new.heartbeat());
        s.step("it rejoins with both", 9, &rejoin(&[0, 1]));
        s.step("it is told to keep one", 4, &old.sync(&[]));
        let old = Member::joined(
            &group,
            &s.step("it rejoins with one", 9, &rejoin(&[0])).unwrap(),
        );
        s.step("it keeps one", 4, &old.sync(&[]));
        s.step("it is at rest", 4, &old.heartbeat());
        s.step("another generation", 4, &old.at(9).heartbeat());
        s.step("the new member gets the other", 1, &new.beat());

        s.step("the new member leaves", 1, &new.at(-1).beat());
        s.step("downgraded", 6, &describe_groups::describe(&[&group]));
        s.step("the heartbeat after that", 4, &old.heartbeat());
        s.step("it leads again", 9, &rejoin(&[0]));
    });
}

#[test]
fn only_consumers_or_empty_groups_change_their_protocol() {
    compare("migration-empty", |s| {
        let (topic, group) = (s.create_topic("t", 1, &[]), s.group("g"));
        let worker = s.sole_member(&join(&group), "");
        let new = Member::new(&group, "a");
        s.step("a consumer among workers", 1, &new.full_beat(&topic, &[]));
        s.call(2, &worker.leave());
        let new = s.sole_consumer("g", &topic, 1);
        s.step("once they have left", 1, &new.beat());
        s.call(1, &new.at(-1).beat());
        s.step("a worker once it has left", 3, &join(&group));
    });
}
