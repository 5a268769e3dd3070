use super::*;
use crate::metadata::Replica;
use crate::model::{CoreIndex, DirectoryId};

const B: NodeId = NodeId(2);
const C: NodeId = NodeId(3);
const LIVE: Incarnation = Incarnation(7);

/// Node 1 leads nodes 2 and 3, both of which have a stream.
struct Rig {
    followers: Followers,
    now: Instant,
    high_watermark: Offset,
}

impl Rig {
    fn new(in_sync: &[NodeId]) -> Self {
        let mut rig = Self {
            followers: Followers::new(Offset(0)),
            now: Instant::now(),
            high_watermark: Offset(0),
        };
        rig.commit(in_sync);
        for node in [B, C] {
            rig.followers.attach(node, LIVE, UNKNOWN);
        }
        rig
    }

    fn commit(&mut self, in_sync: &[NodeId]) {
        let replica = |node| Replica {
            node,
            core: CoreIndex(0),
            directory: DirectoryId::random(),
        };
        let mut partition = metadata::Partition::new([NodeId(1), B, C].map(replica).into(), 1);
        partition.in_sync = [&[NodeId(1)], in_sync].concat();
        self.followers.adopt(&partition, self.now);
    }

    fn report(&mut self, node: NodeId, durable: i64) {
        let durable = Offset(durable);
        self.followers.report(node, Progress { durable, ..UNKNOWN });
        self.high_watermark = self.high_watermark.max(self.followers.replicated());
    }

    /// The followers that are proposed after that many milliseconds, with the log's end there.
    fn review(&mut self, after_ms: u64, end: i64) -> Option<Vec<NodeId>> {
        self.now += Duration::from_millis(after_ms);
        self.followers.review(&Facts {
            now: self.now,
            end: Offset(end),
            high_watermark: self.high_watermark,
            max_lag: Duration::from_secs(30),
            max_silence: Duration::from_secs(3),
            node: &|_| (LIVE, true),
        });
        let proposal = self.followers.proposal()?;
        Some(proposal.iter().map(|member| member.0).collect())
    }
}

#[test]
fn a_follower_that_is_always_a_little_behind_stays_in_sync() {
    let mut rig = Rig::new(&[B, C]);
    for second in 1..100 {
        rig.report(B, 10 * second - 5);
        rig.report(C, 10 * second - 5);
        assert_eq!(rig.review(1000, 10 * second), None);
    }
}

#[test]
fn a_stalled_follower_is_waited_for_until_its_removal_is_committed() {
    let mut rig = Rig::new(&[B, C]);
    rig.report(B, 10);
    rig.report(C, 4);
    assert_eq!(rig.review(0, 10), None);
    assert_eq!(rig.review(30_000, 10), None);
    assert_eq!(rig.review(1, 10), Some(vec![B]));
    assert_eq!(rig.followers.replicated(), Offset(4));
    rig.commit(&[B]);
    assert_eq!(rig.followers.replicated(), Offset(10));
}

#[test]
fn a_follower_without_a_stream_leaves_sooner_but_only_if_it_lacks_records() {
    let mut rig = Rig::new(&[B, C]);
    rig.report(B, 10);
    rig.report(C, 10);
    rig.followers.detach(C, rig.now);
    assert_eq!(rig.review(60_000, 10), None);
    assert_eq!(rig.review(200, 11), Some(vec![B]));
}

#[test]
fn under_a_steady_load_the_others_wait_for_a_follower_that_is_near() {
    let mut rig = Rig::new(&[B]);
    rig.report(B, 100);
    assert_eq!(rig.review(200, 100), None);
    rig.report(C, 190);
    rig.report(B, 200);
    assert_eq!(rig.review(200, 200), None);
    rig.report(B, 300);
    assert_eq!(rig.high_watermark, Offset(200));
    rig.report(C, 290);
    assert_eq!(rig.review(200, 300), Some(vec![B, C]));

    // It may be in the set already, so losing its stream does not end the wait.
    rig.followers.detach(C, rig.now);
    rig.review(10_000, 300);
    assert_eq!(rig.followers.replicated(), Offset(290));
    rig.commit(&[B]);
    assert_eq!(rig.followers.replicated(), Offset(300));
}

#[test]
fn a_follower_that_stalls_while_it_joins_holds_up_the_others_only_briefly() {
    let mut rig = Rig::new(&[B]);
    rig.review(0, 100);
    rig.report(C, 100);
    rig.report(B, 200);
    assert_eq!(rig.review(200, 200), None);
    assert_eq!(rig.followers.replicated(), Offset(100));
    assert_eq!(rig.review(2001, 200), None);
    assert_eq!(rig.followers.replicated(), Offset(200));
}

#[test]
fn a_stream_of_an_earlier_incarnation_admits_nobody() {
    let mut rig = Rig::new(&[B]);
    rig.followers.attach(C, Incarnation(6), UNKNOWN);
    rig.report(B, 10);
    rig.report(C, 10);
    assert_eq!(rig.review(200, 10), None);
    rig.followers.attach(C, LIVE, UNKNOWN);
    rig.report(C, 10);
    assert_eq!(rig.review(200, 10), Some(vec![B, C]));
}

#[test]
fn tombstones_wait_for_a_replica_that_is_out_of_sync() {
    let mut rig = Rig::new(&[B]);
    let cleaned = Offset(50);
    rig.followers.report(B, Progress { cleaned, ..UNKNOWN });
    rig.followers.detach(C, rig.now);
    assert_eq!(rig.followers.cleaned(), Offset(0));
}
