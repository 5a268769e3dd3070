//! What is asked of brokers, and what their answers do to a position.

use kafka_protocol::{
    ResponseError::{NotLeaderOrFollower, OffsetOutOfRange, TopicAuthorizationFailed},
    messages::{
        FetchRequest, FetchResponse,
        fetch_response::{FetchableTopicResponse, LeaderIdAndEpoch, PartitionData},
    },
};

use super::*;
use crate::client::consumer::{
    Seek,
    chunk::Place,
    partition::{EARLIEST, LATEST},
    session::{Exchange, FetchSession},
};

const VALIDATE: Errand = Errand::Validate(LEADER);
const LIST: Errand = Errand::List(LEADER);

fn epoch_ends_at(offset: i64) -> impl Fn(&Rig) -> Result<Answer, Error> {
    let (offset, epoch) = (Offset(offset), LeaderEpoch(0));
    move |_| Ok(Answer::EpochEnd(Some(Place { offset, epoch })))
}

#[test]
fn a_reply_from_before_a_seek_or_a_new_assignment_is_ignored() {
    let mut rig = Rig::new(1, &[]);
    let before_seek = rig.expect(FETCH).remove(0);
    rig.seek(0, 1);
    let before_revocation = rig.expect(FETCH).remove(0);
    rig.assignment.remove(&[t(0)]);
    rig.assignment.add(&[t(0)], &rig.settings);
    rig.seek(0, 2);
    for ticket in [before_seek, before_revocation] {
        rig.answer(&ticket, Ok(Answer::Fetched(rig.fetched(&batch(0..5)))));
    }
    assert_eq!((rig.poll(), rig.position()), (vec![], 2));
}

#[test]
fn prefetching_stops_at_two_chunks_and_at_fetch_max_bytes_until_a_poll() {
    let mut rig = Rig::new(1, &[("max.poll.records", "2")]);
    rig.feed(&batch(0..2));
    rig.feed(&batch(2..4));
    assert!(rig.plan().is_empty());
    rig.poll();
    assert!(rig.assignment.wants_plan);
    assert_eq!(rig.feed(&[]), 4);

    let mut rig = Rig::new(1, &[("fetch.max.bytes", "10")]);
    rig.feed(&batch(0..2));
    assert!(rig.plan().is_empty());
    rig.poll();
    assert_eq!(rig.feed(&[]), 2);
}

#[test]
fn a_paused_partition_keeps_its_records_unless_the_others_need_the_room() {
    for (limit, fetches_from) in [("1000", 2), ("10", 0)] {
        let mut rig = Rig::new(2, &[("fetch.max.bytes", limit)]);
        rig.feed(&batch(0..2));
        rig.assignment.change(&t(0), |it| it.is_paused = true);
        assert_eq!((rig.poll(), rig.position()), (vec![0, 1], 0));
        let [ticket] = rig.expect(FETCH).try_into().unwrap();
        assert_eq!(ticket.partition, t(1));

        rig.assignment.change(&t(0), |it| it.is_paused = false);
        assert_eq!(rig.feed(&batch(fetches_from..3)), fetches_from);
        assert_eq!(rig.poll(), [0, 1, 2]);
    }
}

#[test]
fn records_that_a_new_leader_lacks_are_dropped_before_anyone_sees_them() {
    let mut rig = Rig::new(
        1,
        &[("max.poll.records", "2"), ("auto.offset.reset", "none")],
    );
    rig.feed(&batch(0..6));
    assert_eq!(rig.poll(), [0, 1]);
    rig.metadata = cluster(1, 1, 1);
    assert_eq!(rig.serve(VALIDATE, epoch_ends_at(3)).cursor.offset.0, 6);
    assert_eq!(rig.serve(VALIDATE, epoch_ends_at(3)).cursor.offset.0, 2);
    assert_eq!((rig.poll(), rig.feed(&[])), (vec![], 2));
}

#[test]
fn a_log_cut_below_the_position_is_an_error_or_is_read_on_from_the_cut() {
    let cut = |policy| {
        let mut rig = Rig::new(1, &[("auto.offset.reset", policy)]);
        rig.feed(&batch(0..6));
        rig.poll();
        rig.metadata = cluster(1, 1, 1);
        rig.serve(VALIDATE, epoch_ends_at(3));
        rig
    };
    assert_eq!(cut("latest").position(), 3);
    assert_eq!(
        cut("none").take().unwrap_err().to_string(),
        "t-0 was read up to offset 6, but has lost its records from 3 on"
    );
}

/// The metadata has leader epoch 0, and the group has committed offset 7 under epoch 1.
fn behind_its_commit() -> Rig {
    let mut rig = Rig::new(1, &[("group.id", "g"), ("default.api.timeout.ms", "5000")]);
    rig.assignment.remove(&[t(0)]);
    rig.assignment.add(&[t(0)], &rig.settings);
    let (offset, epoch) = (Offset(7), LeaderEpoch(1));
    let place = Some(Place { offset, epoch });
    rig.serve(Errand::Committed, |_| Ok(Answer::Committed(place)));
    rig
}

#[test]
fn a_leader_older_than_the_committed_offset_is_not_asked_while_newer_metadata_may_come() {
    let (mut rig, idle) = (behind_its_commit(), Default::default());
    let plan = (rig.assignment).plan(&rig.metadata, &idle, rig.now, &rig.settings);
    assert!(plan.errands.is_empty() && plan.wants_metadata && plan.doubts_metadata);
    assert_eq!(plan.next, Some(rig.now + Duration::from_secs(5)));
    rig.metadata = cluster(1, 1, 1);
    assert_eq!(rig.feed(&[]), 7);
}

#[test]
fn a_committed_offset_whose_epoch_never_comes_is_reset_after_the_wait() {
    let mut rig = behind_its_commit();
    (0..5).for_each(|_| assert!(rig.plan().is_empty()));
    rig.serve(VALIDATE, |_| Ok(Answer::EpochEnd(None)));
    assert_eq!(rig.expect(LIST)[0].time, LATEST);
}

#[test]
fn an_offset_out_of_range_is_reset_only_after_what_was_fetched_has_been_read() {
    let mut rig = Rig::new(1, &[("auto.offset.reset", "earliest")]);
    rig.feed(&batch(0..2));
    rig.serve(FETCH, |_| Err(refused(OffsetOutOfRange)));
    assert_eq!(rig.poll(), [0, 1]);
    rig.serve(FETCH, |_| Err(refused(OffsetOutOfRange)));
    let asked = rig.serve(LIST, |_| Ok(Answer::Listed(Some(Offset(40)))));
    assert_eq!((asked.time, rig.position()), (EARLIEST, 40));
}

#[test]
fn a_time_beyond_all_records_leads_to_the_end_as_it_was_before_the_search() {
    let mut rig = Rig::new(1, &[]);
    let to = Seek::Time(Timestamp(5));
    rig.assignment.change(&t(0), |it| it.seek(to));
    let first = rig.serve(LIST, |_| Ok(Answer::Listed(Some(Offset(9)))));
    let second = rig.serve(LIST, |_| Ok(Answer::Listed(None)));
    assert_eq!(
        (first.time, second.time, rig.position()),
        (LATEST, Timestamp(5), 9)
    );
}

#[test]
fn a_preferred_replica_serves_until_it_fails_and_cannot_cause_a_reset() {
    let (mut rig, follower) = (Rig::new(1, &[]), BrokerId(2));
    rig.serve(FETCH, |rig| {
        let replica = Some(follower);
        Ok(Answer::Fetched(Fetched {
            replica,
            ..rig.fetched(&[])
        }))
    });
    rig.serve(Errand::Fetch(follower), |_| Err(refused(OffsetOutOfRange)));
    assert_eq!(rig.feed(&[]), 0);
}

#[test]
fn a_topic_that_is_created_anew_is_read_from_its_own_start() {
    let mut rig = Rig::new(1, &[("auto.offset.reset", "earliest")]);
    rig.feed(&batch(0..2));
    rig.metadata = cluster(2, 1, 0);
    assert_eq!(rig.expect(LIST)[0].time, EARLIEST);
}

#[test]
fn a_failure_that_may_pass_is_reported_within_the_timeout_and_any_other_at_once() {
    let mut rig = Rig::new(1, &[("default.api.timeout.ms", "3500")]);
    for _ in 0..3 {
        rig.serve(FETCH, |_| Err(refused(NotLeaderOrFollower)));
        assert!(rig.poll().is_empty());
    }
    rig.serve(FETCH, |_| Err(refused(NotLeaderOrFollower)));
    let error = rig.take().unwrap_err();
    assert_eq!(error.to_string(), "cannot read t-0 within 3.5s");
    assert_eq!(error.code(), Some(NotLeaderOrFollower));
    rig.serve(FETCH, |_| Err(refused(TopicAuthorizationFailed)));
    assert_eq!(
        rig.take().unwrap_err().code(),
        Some(TopicAuthorizationFailed)
    );
}

/// Sends the fetch that is due through `session`, and has `reply` answer it.
fn exchange(rig: &mut Rig, session: &mut FetchSession, reply: FetchResponse) -> FetchRequest {
    let tickets = rig.expect(FETCH);
    let request = session.request(&tickets, &rig.settings);
    let (version, epoch) = (18, request.session_epoch);
    let exchange = Exchange {
        version,
        epoch,
        reply,
    };
    let (metadata, prefetched) = (&mut rig.metadata, &rig.assignment.prefetched);
    let answers = session.answers(exchange, &tickets, metadata, prefetched, &rig.settings);
    for (index, ticket) in tickets.iter().enumerate() {
        rig.answer(
            ticket,
            match &answers {
                Ok(answers) => answers[index]
                    .as_ref()
                    .map(|_| Answer::Nothing)
                    .map_err(Error::clone),
                Err(error) => Err(error.clone()),
            },
        );
    }
    request
}

#[test]
fn a_session_names_only_changes_and_starts_afresh_after_a_refusal_or_a_seek() {
    let (mut rig, mut session) = (Rig::new(3, &[]), FetchSession::default());
    let mut next = |rig: &mut Rig, code| {
        let reply = FetchResponse::default().with_session_id(5);
        let request = exchange(rig, &mut session, reply.with_error_code(code));
        let named = request.topics.iter().flat_map(|it| &it.partitions).count();
        let forgotten = request.forgotten_topics_data.iter();
        let forgotten = forgotten.flat_map(|it| &it.partitions).count();
        (request.session_epoch, named, forgotten)
    };
    assert_eq!(next(&mut rig, 0), (0, 3, 0));
    assert_eq!(next(&mut rig, 0), (1, 0, 0));
    rig.assignment.change(&t(2), |it| it.is_paused = true);
    assert_eq!(
        next(&mut rig, ResponseError::FetchSessionIdNotFound.code()),
        (2, 0, 1)
    );
    assert_eq!(next(&mut rig, 0), (0, 2, 0));
    rig.seek(0, 0);
    assert_eq!(next(&mut rig, 0), (0, 2, 0));
}

#[test]
fn the_leader_that_a_refusal_names_is_asked_without_waiting_for_metadata() {
    let mut rig = Rig::new(1, &[]);
    let hint = LeaderIdAndEpoch::default().with_leader_id(2.into());
    let partition = PartitionData::default()
        .with_error_code(NotLeaderOrFollower.code())
        .with_current_leader(hint.with_leader_epoch(1));
    let topic = FetchableTopicResponse::default().with_topic_id(Uuid::from_u128(1));
    let reply =
        FetchResponse::default().with_responses(vec![topic.with_partitions(vec![partition])]);
    exchange(&mut rig, &mut FetchSession::default(), reply);
    rig.expect(Errand::Fetch(BrokerId(2)));
}
