//! A member's decisions, with the test as coordinator and as application.

use std::{collections::BTreeMap, time::Instant};

use futures_util::FutureExt;
use kafka_protocol::{
    ResponseError::{FencedInstanceId, FencedMemberEpoch, NotCoordinator, RebalanceInProgress},
    messages::{
        ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, ConsumerProtocolAssignment,
        ConsumerProtocolSubscription, JoinGroupResponse, SyncGroupResponse,
        consumer_group_heartbeat_response::{Assignment, TopicPartitions},
        consumer_protocol_assignment, consumer_protocol_subscription,
        join_group_response::JoinGroupResponseMember,
    },
};

use super::{lead::Roster, *};
use crate::{
    client::{
        Pending,
        consumer::{
            ConsumeError,
            offsets::topic_name,
            settings::Settings,
            state::{State, Subscription},
            tests::{cluster, refused, t, try_settings},
        },
        metadata::Metadata,
    },
    model::Offset,
    protocol::embedded,
};

const COOPERATIVE: (&str, &str) = ("partition.assignment.strategy", "cooperative-sticky");
const INCREMENTAL: (&str, &str) = ("group.protocol", "consumer");

struct Rig {
    member: Member,
    state: State,
    metadata: Metadata,
    settings: Settings,
    now: Instant,
}

impl Rig {
    fn new(settings: &[(&str, &str)]) -> Self {
        let (settings, now) = (try_settings(settings).unwrap(), Instant::now());
        let mut state = State {
            subscription: Some(Subscription {
                pattern: None,
                topics: Some(["t".into()].into()),
            }),
            ..State::default()
        };
        state.group.activity = Activity::WorkingSince(now);
        Self {
            member: Member::new("g".into(), now, &settings),
            state,
            metadata: cluster(1, 4, 0),
            settings,
            now,
        }
    }

    fn next(&mut self) -> Step {
        (self.member).next(&mut self.state, &self.metadata, self.now, &self.settings)
    }

    fn after(&mut self, seconds: u64) -> Step {
        self.now += Duration::from_secs(seconds);
        self.next()
    }

    fn turn<T>(&mut self, apply: impl FnOnce(&mut Member, &mut Turn) -> T) -> T {
        let mut turn = Turn {
            now: self.now,
            settings: &self.settings,
            handover: &mut self.state.group,
        };
        apply(&mut self.member, &mut turn)
    }

    fn classic(&mut self, apply: impl FnOnce(&mut Classic, &mut Turn)) {
        self.turn(|member, turn| match &mut member.role {
            Role::Classic(member) => apply(member, turn),
            Role::Incremental(_) => unreachable!(),
        });
    }

    /// Joins as a follower. Returns the partitions that the member has claimed.
    #[track_caller]
    fn join(&mut self, given: &[i32]) -> Vec<i32> {
        let Step::Join(request) = self.next() else {
            panic!("no join is due");
        };
        let reply = JoinGroupResponse::default().with_member_id("m".into());
        let topic = consumer_protocol_assignment::TopicPartition::default();
        let topic = topic
            .with_topic(topic_name("t"))
            .with_partitions(given.into());
        let assignment =
            ConsumerProtocolAssignment::default().with_assigned_partitions(vec![topic]);
        self.classic(|member, turn| {
            member.joined(reply.with_generation_id(1), turn).unwrap();
            member
                .synced(&SyncGroupResponse::default(), assignment, turn)
                .unwrap();
        });
        let claimed = embedded::subscription(&request.protocols[0].metadata).unwrap();
        Vec::from_iter(
            claimed
                .owned_partitions
                .into_iter()
                .flat_map(|it| it.partitions),
        )
    }

    #[track_caller]
    fn beat(&mut self, code: i16, target: Option<&[i32]>) -> ConsumerGroupHeartbeatRequest {
        let Step::Beat(request) = self.after(5) else {
            panic!("no heartbeat is due");
        };
        let assignment = target.map(|indexes| {
            let topic = TopicPartitions::default().with_topic_id(uuid::Uuid::from_u128(1));
            Assignment::default().with_topic_partitions(vec![topic.with_partitions(indexes.into())])
        });
        let reply = ConsumerGroupHeartbeatResponse::default()
            .with_error_code(code)
            .with_member_epoch(3)
            .with_heartbeat_interval_ms(5_000)
            .with_assignment(assignment);
        self.turn(|member, turn| match &mut member.role {
            Role::Incremental(member) => member.heard(reply, turn).unwrap(),
            Role::Classic(_) => unreachable!(),
        });
        request
    }

    /// Acknowledges the changes as a poll does, and returns them.
    fn poll(&mut self) -> Vec<(Change, Vec<i32>)> {
        self.state.group.activity = Activity::WorkingSince(self.now);
        let changes = self.state.group.changes.clone().into_iter();
        let seen = changes.map(|(change, names)| {
            self.state.group.acknowledge();
            (change, Vec::from_iter(names.iter().map(|it| it.partition)))
        });
        seen.collect()
    }

    fn commit(&mut self, offset: i64) -> Pending<()> {
        let (offsets, limit) = (
            vec![(t(0), Offset(offset).into())],
            self.settings.api_timeout,
        );
        (self.state.group.commits).push(offsets, true, self.now + limit)
    }

    /// Returns the offset that was sent.
    #[track_caller]
    fn answer_commit(&mut self, outcome: Result<(), Error>) -> i64 {
        let Step::Commit(attempt, _) = self.next() else {
            panic!("no commit is due");
        };
        _ = self.turn(|member, turn| member.committed(attempt.number, outcome, turn));
        attempt.offsets[0].1.offset.0
    }
}

fn reported(request: &ConsumerGroupHeartbeatRequest) -> Option<Vec<i32>> {
    let topics = request.topic_partitions.clone()?;
    Some(topics.into_iter().flat_map(|it| it.partitions).collect())
}

#[test]
fn an_eager_member_rejoins_only_after_the_application_has_let_go_and_its_commit_is_stored() {
    let mut rig = Rig::new(&[]);
    rig.join(&[0, 1]);
    assert_eq!(rig.poll(), [(Change::Assign, vec![0, 1])]);
    rig.classic(|member, turn| member.heard(RebalanceInProgress.code(), turn).unwrap());
    assert!(matches!(rig.next(), Step::Wait(_)));
    assert!(matches!(rig.after(3), Step::Heartbeat(_)));
    rig.classic(|member, turn| member.heard(RebalanceInProgress.code(), turn).unwrap());

    drop(rig.commit(7));
    assert_eq!(rig.poll(), [(Change::Revoke, vec![0, 1])]);
    assert_eq!(rig.answer_commit(Err(refused(NotCoordinator))), 7);
    drop(rig.commit(8));
    assert_eq!(rig.answer_commit(Ok(())), 7);
    assert_eq!(rig.join(&[1]), [0; 0]);
}

#[test]
fn a_cooperative_member_gives_up_only_what_moves_and_then_joins_again() {
    let mut rig = Rig::new(&[COOPERATIVE]);
    rig.join(&[0, 1]);
    rig.poll();
    rig.classic(|member, turn| member.heard(RebalanceInProgress.code(), turn).unwrap());
    assert_eq!(rig.join(&[0]), [0, 1]);
    assert!(matches!(rig.next(), Step::Wait(_)));
    assert_eq!(
        rig.poll(),
        [(Change::Revoke, vec![1]), (Change::Assign, vec![])]
    );
    assert_eq!(rig.join(&[0]), [0]);
}

#[test]
fn a_member_that_does_not_poll_leaves_cannot_commit_and_returns_with_the_next_poll() {
    let mut rig = Rig::new(&[COOPERATIVE, ("max.poll.interval.ms", "2000")]);
    rig.join(&[0]);
    rig.poll();
    assert!(matches!(rig.after(2), Step::Leave(_)));
    let commit = rig.commit(7);
    assert!(matches!(rig.after(9), Step::Wait(None)));
    let outcome = commit.now_or_never().unwrap();
    assert!(matches!(
        outcome,
        Err(Error::Consume(ConsumeError::NotMember))
    ));
    assert_eq!(rig.state.group.identity, Some(("m".into(), 1)));
    assert_eq!(rig.poll(), [(Change::Lose, vec![0])]);
    assert_eq!(rig.join(&[0]), [0; 0]);
}

#[test]
fn a_static_member_that_has_been_replaced_does_not_fight_back() {
    let mut rig = Rig::new(&[("group.instance.id", "i")]);
    rig.join(&[0]);
    rig.poll();
    rig.classic(|member, turn| member.heard(FencedInstanceId.code(), turn).unwrap());
    assert_eq!(rig.poll(), [(Change::Lose, vec![0])]);
    assert!(matches!(rig.after(9), Step::Wait(_)));
    assert_eq!(
        rig.state.group.fenced.unwrap().code(),
        Some(FencedInstanceId)
    );
}

#[test]
fn commits_keep_their_order_merge_when_nobody_waits_and_expire() {
    let mut rig = Rig::new(&[]);
    rig.join(&[0]);
    rig.poll();
    let awaited = rig.commit(1);
    (2..100).for_each(|offset| drop(rig.commit(offset)));
    assert_eq!([(); 2].map(|()| rig.answer_commit(Ok(()))), [1, 99]);
    awaited.now_or_never().unwrap().unwrap();

    let (late, limit) = (rig.commit(100), rig.settings.api_timeout);
    rig.state.group.commits.expire(rig.now + limit, limit);
    assert!(matches!(
        late.now_or_never(),
        Some(Err(Error::Expired { .. }))
    ));
}

#[test]
fn heartbeats_report_a_partition_as_held_until_the_application_has_let_go() {
    let mut rig = Rig::new(&[INCREMENTAL]);
    assert_eq!(rig.beat(0, Some(&[0, 1])).member_epoch, 0);
    rig.next();
    assert_eq!(rig.poll(), [(Change::Assign, vec![0, 1])]);
    assert_eq!(reported(&rig.beat(0, Some(&[0]))), Some(vec![0, 1]));
    assert!(matches!(rig.after(5), Step::Beat(unanswered) if reported(&unanswered).is_none()));
    assert_eq!(reported(&rig.beat(0, Some(&[0]))), Some(vec![0, 1]));
    assert_eq!(
        rig.poll(),
        [(Change::Revoke, vec![1]), (Change::Assign, vec![])]
    );
    assert_eq!(reported(&rig.beat(0, None)), Some(vec![0]));

    assert_eq!(reported(&rig.beat(FencedMemberEpoch.code(), None)), None);
    assert!(matches!(rig.after(5), Step::Wait(_)));
    assert_eq!(rig.poll(), [(Change::Lose, vec![0])]);
    let rejoining = rig.beat(0, None);
    assert_eq!(
        (rejoining.member_epoch, reported(&rejoining)),
        (0, Some(vec![]))
    );
}

#[test]
fn a_target_waits_for_the_names_of_its_topics() {
    let mut rig = Rig::new(&[INCREMENTAL]);
    rig.metadata = Metadata::default();
    rig.beat(0, Some(&[2]));
    rig.next();
    assert!(rig.poll().is_empty() && rig.state.wants_metadata);
    rig.metadata = cluster(1, 4, 0);
    rig.next();
    assert_eq!(rig.poll(), [(Change::Assign, vec![2])]);
}

/// Each member is an id, an instance id, a generation and its claims. The shares are by id.
fn share(assignor: Assignor, members: &[(&str, Option<&str>, i32, &[i32])]) -> Vec<Vec<i32>> {
    let members = members.iter().map(|&(id, instance, generation, claims)| {
        let owned = consumer_protocol_subscription::TopicPartition::default();
        let owned = owned
            .with_topic(topic_name("t"))
            .with_partitions(claims.into());
        let subscription = ConsumerProtocolSubscription::default()
            .with_topics(vec!["t".into(), "missing".into()])
            .with_generation_id(generation)
            .with_owned_partitions(vec![owned]);
        JoinGroupResponseMember::default()
            .with_member_id(id.to_owned().into())
            .with_group_instance_id(instance.map(|it| it.to_owned().into()))
            .with_metadata(embedded::write_subscription(&subscription))
    });
    let sizes = BTreeMap::from([("missing".into(), 0), ("t".into(), 4)]);
    let mut shares = Roster::new(members.collect()).share(assignor, &sizes);
    shares.sort_by_key(|share| share.member_id.clone());
    let read = |bytes: &[u8]| embedded::read::<ConsumerProtocolAssignment>(bytes).unwrap();
    let topics = shares
        .iter()
        .map(|it| read(&it.assignment).assigned_partitions);
    Vec::from_iter(topics.map(|all| all.into_iter().flat_map(|it| it.partitions).collect()))
}

#[test]
fn static_members_are_served_first_as_in_java() {
    let members = [
        ("a", None, -1, &[][..]),
        ("b", Some("2"), -1, &[]),
        ("c", Some("1"), -1, &[]),
    ];
    assert_eq!(share(Assignor::Range, &members), [&[3][..], &[2], &[0, 1]]);
    assert_eq!(
        share(Assignor::RoundRobin, &members),
        [&[2][..], &[1], &[0, 3]]
    );
}

#[test]
fn the_sticky_assignor_gives_nobody_what_another_still_claims() {
    let sticky = |a: (i32, &[i32]), b: (i32, &[i32])| {
        let members = [("a", None, a.0, a.1), ("b", None, b.0, b.1)];
        share(Assignor::CooperativeSticky, &members)
    };
    assert_eq!(sticky((1, &[0, 1, 2, 3]), (-1, &[])), [&[0, 1][..], &[]]);
    assert_eq!(sticky((2, &[0, 1]), (2, &[])), [[0, 1], [2, 3]]);
    assert_eq!(sticky((2, &[0, 1]), (3, &[1, 2])), [[0, 3], [1, 2]]);
    assert_eq!(sticky((3, &[0, 1]), (3, &[1, 2])).concat(), [0, 2, 3]);
}
