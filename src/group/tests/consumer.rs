//! The consumer protocol's deadlines, limits, topics and migrations.

use std::sync::Arc;

use kafka_protocol::ResponseError::{
    GroupIdNotFound, GroupMaxSizeReached, InvalidRegularExpression, UnknownMemberId,
};
use kafka_protocol::messages::ConsumerProtocolAssignment;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;

use super::rig::{G, REBALANCE_MS, Rig, SESSION_MS, T, assigned, beat, embed, join, name, sync};
use crate::group::Client;
use crate::metadata::{Record, Resource};
use crate::model::acl::{Acl, Operation, PatternType, Permission, ResourceType};
use crate::security::Principal;

#[test]
fn a_member_that_does_not_revoke_in_time_is_removed() {
    let mut rig = Rig::new(2, &[]);
    rig.beat(beat("a", 0, &[])).unwrap();
    rig.beat(beat("b", 0, &[])).unwrap();
    for _ in 0..REBALANCE_MS / 1_000 {
        assert_eq!(assigned(&rig.beat(beat("a", 2, &[0, 1])).unwrap()), [0]);
        assert_eq!(assigned(&rig.beat(beat("b", 3, &[])).unwrap()), [0; 0]);
        rig.pass(1_000);
    }
    assert_eq!(
        rig.beat(beat("a", 2, &[0, 1])).unwrap_err().error,
        UnknownMemberId
    );
    assert_eq!(assigned(&rig.beat(beat("b", 3, &[])).unwrap()), [0, 1]);
}

#[test]
fn the_assignment_follows_growth_deletion_and_creation() {
    let mut rig = Rig::new(1, &[]);
    rig.beat(beat("a", 0, &[])).unwrap();
    rig.create_topic("unrelated", 1);
    assert_eq!(rig.beat(beat("a", 2, &[0])).unwrap().member_epoch, 2);
    rig.grow(T, 1);
    rig.restart();
    assert_eq!(assigned(&rig.beat(beat("a", 2, &[0])).unwrap()), [0, 1]);
    rig.apply(Record::TopicDeleted(T));
    let again = rig.create_topic("t", 2);
    assert_eq!(assigned(&rig.beat(beat("a", 3, &[0, 1])).unwrap()), [0; 0]);
    let reply = rig.beat(beat("a", 3, &[])).unwrap();
    assert_eq!(
        reply.assignment.unwrap().topic_partitions[0].topic_id,
        again.0
    );
}

#[test]
fn a_heartbeat_that_changes_nothing_writes_nothing() {
    let mut rig = Rig::new(2, &[]);
    rig.beat(beat("a", 0, &[])).unwrap();
    rig.beat(beat("b", 0, &[])).unwrap();
    rig.beat(beat("a", 2, &[0, 1])).unwrap();
    rig.restart();
    rig.beat(beat("a", 2, &[0, 1])).unwrap();
    rig.beat(beat("b", 3, &[])).unwrap();
    assert_eq!(rig.coordinator.outbox.spool.written(), 0);
}

#[test]
fn a_groups_own_settings_count_from_the_next_heartbeat() {
    let mut rig = Rig::new(1, &[]);
    rig.beat(beat("a", 0, &[])).unwrap();
    let own = [
        ("consumer.session.timeout.ms", "30000"),
        ("consumer.heartbeat.interval.ms", "7000"),
    ];
    let own = own.map(|(key, value)| (key.into(), value.into())).into();
    rig.apply(Record::Settings(Resource::Group("g".into()), Arc::new(own)));
    assert_eq!(
        rig.beat(beat("a", 2, &[0])).unwrap().heartbeat_interval_ms,
        7_000
    );
    rig.pass(29_999);
    assert_eq!(rig.state(), "Stable");
    rig.pass(1);
    assert_eq!(rig.state(), "Empty");
}

#[test]
fn a_static_member_that_stays_away_loses_its_partitions_after_a_session() {
    let mut rig = Rig::new(1, &[]);
    let instance = |epoch| beat("a", epoch, &[]).with_instance_id(Some(name("i")));
    rig.beat(instance(0)).unwrap();
    rig.beat(instance(-2)).unwrap();
    rig.pass(SESSION_MS - 1);
    assert_eq!(assigned(&rig.beat(beat("b", 0, &[])).unwrap()), [0; 0]);
    rig.pass(1);
    assert_eq!(assigned(&rig.beat(beat("b", 3, &[])).unwrap()), [0]);
}

#[test]
fn a_pattern_follows_the_topics_that_concern_it_and_no_others() {
    let mut rig = Rig::new(1, &[]);
    let join = (beat("a", 0, &[]))
        .with_subscribed_topic_names(Some(vec![name("named").into()]))
        .with_subscribed_topic_regex(Some(name("log-.*")));
    let mut epoch = rig.beat(join).unwrap().member_epoch;
    let mut moved_on = |rig: &mut Rig| {
        let unchanged = beat("a", epoch, &[]).with_subscribed_topic_names(None);
        let now = rig.beat(unchanged).unwrap().member_epoch;
        std::mem::replace(&mut epoch, now) < now
    };
    for (topic, concerns) in [("a-log-1", false), ("log-1", true), ("named", true)] {
        let id = rig.create_topic(topic, 1);
        assert_eq!(moved_on(&mut rig), concerns, "{topic} is created");
        rig.grow(id, 1);
        assert_eq!(moved_on(&mut rig), concerns, "{topic} grows");
        rig.apply(Record::TopicDeleted(id));
        assert_eq!(moved_on(&mut rig), concerns, "{topic} is deleted");
    }
}

#[test]
fn a_pattern_follows_its_members_rights_also_after_a_load() {
    let authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    let mut rig = Rig::new(2, &[("authorizer.class.name", authorizer)]);
    let [ann, bob] = ["User:ann", "User:bob"].map(|principal| {
        Arc::new(Acl {
            resource_type: ResourceType::Topic,
            pattern_type: PatternType::Literal,
            name: "t".into(),
            principal: principal.into(),
            host: "10.0.0.1".into(),
            operation: Operation::Describe,
            permission: Permission::Allow,
        })
    });
    let heartbeat = |rig: &mut Rig, user: &str| {
        let client = Client {
            id: name("client"),
            host: name("/10.0.0.1"),
            principal: Some(Principal::user(user)),
        };
        let request = (beat(user, 0, &[]).with_subscribed_topic_names(None))
            .with_topic_partitions(Some(Vec::new()))
            .with_subscribed_topic_regex(Some(name(".*")));
        let reply = rig.act(|all, world| all.consumer_heartbeat(world, request, client));
        reply.unwrap();
    };
    let targets = |rig: &mut Rig| {
        let members = (rig.act(|all, world| all.describe_consumer(world, &G)))
            .unwrap()
            .members;
        let topics = members
            .iter()
            .map(|m| &m.target_assignment.topic_partitions);
        Vec::from_iter(topics.map(|topics| topics.first().map_or(0, |t| t.partitions.len())))
    };
    rig.apply(Record::AclCreated(ann));
    heartbeat(&mut rig, "ann");
    heartbeat(&mut rig, "bob");
    assert_eq!(targets(&mut rig), [2, 0]);

    rig.restart();
    heartbeat(&mut rig, "ann");
    assert_eq!(targets(&mut rig), [2, 0]);
    rig.apply(Record::AclCreated(bob.clone()));
    heartbeat(&mut rig, "ann");
    assert_eq!(targets(&mut rig), [1, 1]);
    rig.apply(Record::AclDeleted(bob));
    heartbeat(&mut rig, "ann");
    assert_eq!(targets(&mut rig), [2, 0]);
}

#[test]
fn a_bad_pattern_is_refused_with_its_cause_and_changes_nothing() {
    let mut rig = Rig::new(1, &[]);
    let with =
        |id: &str, pattern: &str| beat(id, 0, &[]).with_subscribed_topic_regex(Some(name(pattern)));
    let long = "a".repeat(9_000);
    let bad = [
        ("a)(b", "unopened group"),
        ("(a{999}){999}", "size limit"),
        (&long, "longer than"),
    ];
    for (pattern, cause) in bad {
        let refusal = rig.beat(with("a", pattern)).unwrap_err();
        assert_eq!(refusal.error, InvalidRegularExpression);
        assert!(
            refusal.message.as_ref().unwrap().contains(cause),
            "{refusal:?}"
        );
        assert_eq!(
            (rig.state().as_str(), rig.coordinator.outbox.spool.written()),
            ("Dead", 0)
        );
    }
    for n in 0..64 {
        rig.beat(with(&n.to_string(), &format!("(?i)T{n}|\\w+\\.log")))
            .unwrap();
    }
    assert_eq!(
        rig.beat(with("a", "more")).unwrap_err().error,
        InvalidRegularExpression
    );
}

#[test]
fn a_full_group_or_coordinator_takes_no_new_member() {
    for limit in [
        ("group.consumer.max.size", "1"),
        ("group.coordinator.memory.bytes", "4000"),
    ] {
        let mut rig = Rig::new(1, &[limit]);
        rig.beat(beat("a", 0, &[])).unwrap();
        let refusal = rig.beat(beat("b", 0, &[])).unwrap_err();
        assert_eq!(refusal.error, GroupMaxSizeReached);
        assert!(refusal.message.unwrap().contains(limit.0));
        assert_eq!(assigned(&rig.beat(beat("a", 0, &[])).unwrap()), [0]);
    }
}

#[test]
fn partitions_for_which_there_is_no_memory_are_not_assigned() {
    let mut rig = Rig::new(1, &[("group.coordinator.memory.bytes", "10000")]);
    rig.beat(beat("a", 0, &[])).unwrap();
    rig.grow(T, 100);
    assert_eq!(assigned(&rig.beat(beat("a", 2, &[0])).unwrap()), [0]);
    assert_eq!(rig.state(), "Assigning");
}

#[test]
fn five_hundred_members_settle_over_five_thousand_partitions_in_three_rounds() {
    for assignor in ["uniform", "range"] {
        let mut rig = Rig::new(5_000, &[("group.consumer.assignors", assignor)]);
        let mut members = vec![(0, Vec::new()); 500];
        for _ in 0..=3 {
            for (id, (epoch, owned)) in members.iter_mut().enumerate() {
                let reply = rig.beat(beat(&id.to_string(), *epoch, owned)).unwrap();
                (*epoch, *owned) = (reply.member_epoch, assigned(&reply));
            }
        }
        assert!(members.iter().all(|(_, owned)| owned.len() == 10));
        assert_eq!(rig.state(), "Stable");
    }
}

#[test]
fn the_migration_policy_says_which_way_a_group_may_go() {
    let cases = [
        ("bidirectional", true, true),
        ("upgrade", true, false),
        ("downgrade", false, true),
        ("disabled", false, false),
    ];
    for (policy, upgrades, downgrades) in cases {
        let settings = [("group.consumer.migration.policy", policy)];
        let mut rig = Rig::new(1, &settings);
        rig.sole_member(join("", &[]));
        assert_eq!(rig.beat(beat("a", 0, &[])).is_ok(), upgrades, "{policy}");

        let mut rig = Rig::new(1, &settings);
        rig.beat(beat("a", 0, &[])).unwrap();
        assert_eq!(rig.join(join("", &[])).error_code, 0);
        rig.beat(beat("a", -1, &[])).unwrap();
        rig.restart();
        assert_eq!(
            rig.coordinator.describe_classic(&G).is_ok(),
            downgrades,
            "{policy}"
        );
        assert_eq!(rig.state() == "PreparingRebalance", downgrades);
    }
}

#[test]
fn a_group_with_an_assignor_of_its_own_is_not_upgraded() {
    let mut rig = Rig::new(1, &[]);
    let member = rig.join(join("", &[]));
    let own = ConsumerProtocolAssignment::default().with_user_data(Some("tasks".into()));
    let share = SyncGroupRequestAssignment::default().with_member_id(member.member_id.clone());
    rig.send_sync(sync(&member).with_assignments(vec![share.with_assignment(embed(&own))]));
    assert_eq!(
        rig.beat(beat("a", 0, &[])).unwrap_err().error,
        GroupIdNotFound
    );
    assert_eq!(rig.heartbeat(&member.member_id, 1), 0);
}
