//! Interleaved transactions, through crashes, cuts, retention and compaction. A consumer of
//! committed records is checked against a list of all that was written.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;

use super::for_seeds;
use super::load::Client;
use super::node::{Node, POLICY, path, wall_clock};
use crate::batch::{self, Builder, Codec, HEADER_BYTES, Header, Identity, Marker, Outcome};
use crate::model::{LeaderEpoch, Offset, ProducerId, Timestamp};
use crate::runtime::{FileSystem, Piece};
use crate::storage::sim::Fault;
use crate::storage::{
    AppendPolicy, CompactionPolicy, KeyMemory, RetentionPolicy, RollPolicy, Unavailable, Want,
};

const SMALL_SEGMENTS: AppendPolicy = AppendPolicy {
    roll: RollPolicy {
        bytes: 2 << 10,
        ..POLICY.roll
    },
    ..POLICY
};

const COMPACTION: CompactionPolicy = CompactionPolicy {
    min_dirty_ratio: 0.0,
    min_lag_ms: 0,
    max_lag_ms: i64::MAX,
    tombstone_ms: 0,
    tombstones_before: Offset::MAX,
    segment_bytes: 8 << 10,
};

/// One batch of one record. Its place in a history is its offset.
#[derive(Clone, Copy, Debug)]
enum Event {
    /// With the producer, if it is part of a transaction, and the key.
    Write(Option<i64>, u8),
    End(i64, Outcome),
}

use Event::{End, Write};

fn random_events(rng: &mut Rng, count: usize) -> Vec<Event> {
    let event = |_| match rng.u8(..10) {
        0 => Write(None, rng.u8(..12)),
        1..6 => Write(Some(rng.i64(0..3)), rng.u8(..12)),
        _ => End(rng.i64(0..3), Outcome::commit_if(rng.bool())),
    };
    (0..count).map(event).collect()
}

/// The last stable offset, and each committed record's key by its offset.
fn expect(history: &[Event]) -> (Offset, BTreeMap<i64, u8>) {
    let (mut open, mut committed) = (BTreeMap::<i64, Vec<_>>::new(), BTreeMap::new());
    for (offset, event) in (0..).zip(history) {
        match *event {
            Write(None, key) => committed.extend([(offset, key)]),
            Write(Some(producer), key) => open.entry(producer).or_default().push((offset, key)),
            End(producer, Outcome::Commit) => {
                committed.extend(open.remove(&producer).into_iter().flatten())
            }
            End(producer, Outcome::Abort) => drop(open.remove(&producer)),
        }
    }
    let firsts = open.values().map(|records| records[0].0);
    let stable = firsts.min().unwrap_or(history.len() as i64);
    committed.retain(|&offset, _| offset < stable);
    (Offset(stable), committed)
}

impl Client {
    async fn play(&self, events: &[Event]) -> Result<(), Unavailable> {
        let now = wall_clock(&self.executor);
        for &event in events {
            let bytes = match event {
                Write(producer, key) => {
                    let mut builder = Builder::new(Codec::None);
                    if let Some(producer) = producer {
                        builder.transactional(Identity::new(producer, 0), 0);
                    }
                    builder.record(now, Some(&[key]), Some(b"value")).finish()
                }
                End(producer, outcome) => Marker {
                    producer: Identity::new(producer, 0),
                    outcome,
                    coordinator_epoch: 3,
                }
                .to_batch(now),
            };
            (self.store.admit(&self.log, bytes.len(), &SMALL_SEGMENTS)).await?;
            let mut header = Header::parse(&bytes).unwrap();
            header.stamp(self.log.end_offset(), LeaderEpoch(0));
            let parts = (&header, &bytes[HEADER_BYTES..]);
            self.store.append(&self.log, parts, &SMALL_SEGMENTS, now);
        }
        let last = Offset(self.log.end_offset().0 - 1);
        self.log.commit(self.log.ticket_for(last)).await
    }

    /// As Kafka's consumer does it: the offsets that it keeps, in fetches of about `max_bytes`.
    async fn consume(&self, max_bytes: usize) -> Result<BTreeSet<i64>, Unavailable> {
        let (mut offset, mut kept) = (self.log.start_offset(), BTreeSet::new());
        let before = self.log.last_stable_offset();
        while offset < before {
            let want = Want {
                offset,
                before,
                max_bytes,
                at_least_one: true,
                files: false,
            };
            let (mut pieces, mut bytes, mut aborting) = (Vec::new(), Vec::new(), BTreeSet::new());
            let read = self.store.read_committed(&self.log, want, &mut pieces);
            let (found, mut aborts) = read.await?;
            if found.bytes == 0 {
                break;
            }
            for piece in &pieces {
                let Piece::Memory(slice) = piece else {
                    panic!("no file was asked for");
                };
                bytes.extend_from_slice(slice);
            }
            for (header, stored) in batch::split(&bytes).map(Result::unwrap) {
                let begun = aborts.extract_if(.., |abort| abort.first <= header.last_offset());
                aborting.extend(begun.map(|abort| abort.producer));
                let marker = Marker::read(&header, &stored[HEADER_BYTES..]);
                if marker.is_some_and(|marker| marker.outcome == Outcome::Abort) {
                    aborting.remove(&header.producer_id());
                } else if !header.is_control() && !aborting.contains(&header.producer_id()) {
                    kept.extend((header.record_count() > 0).then_some(header.base_offset().0));
                }
            }
            offset = found.next;
        }
        Ok(kept)
    }

    async fn clean(&self, policy: CompactionPolicy) -> Result<(), Unavailable> {
        let (bytes, secret) = (1 << 16, [7; 16]);
        let (memory, now) = (KeyMemory { bytes, secret }, wall_clock(&self.executor));
        self.store.compact(&self.log, &policy, memory, now).await
    }

    /// Only compaction may have taken a committed record, and only for a later one of its key.
    async fn check(&self, history: &[Event], max_bytes: usize) -> Result<(), Unavailable> {
        let (stable, committed) = expect(history);
        let start = self.log.start_offset();
        assert_eq!(self.log.last_stable_offset(), stable.max(start));
        let kept = self.consume(max_bytes).await?;
        let strays = Vec::from_iter(kept.iter().filter(|kept| !committed.contains_key(kept)));
        assert!(strays.is_empty(), "aborted records were read: {strays:?}");
        let cleaned = self.log.aborts_from().0;
        for (offset, key) in committed.range(start.0..) {
            let is_shadowed = || (committed.range(offset + 1..)).any(|(_, later)| later == key);
            let may_go = *offset < cleaned && is_shadowed();
            assert!(kept.contains(offset) || may_go, "{offset} is lost");
        }
        Ok(())
    }
}

impl Node {
    fn with_transactions(seed: u64) -> Self {
        let mut node = Self::with(seed, 1, SMALL_SEGMENTS);
        node.journal_bytes = 128 << 10;
        node.reopen();
        node
    }

    /// Without the ledger, which knows no markers.
    fn reopen(&mut self) {
        self.recover().unwrap();
        let client = self.open(0).unwrap();
        self.clients.push(client);
    }

    fn play(&self, events: &[Event]) {
        let events = events.to_vec();
        (self.first(async move |client| client.play(&events).await)).unwrap();
    }

    fn check(&self, history: &[Event]) {
        let (history, max_bytes) = (history.to_vec(), self.rng.clone().usize(1..2000));
        (self.first(async move |client| client.check(&history, max_bytes).await)).unwrap();
    }

    fn abort_files(&self) -> Vec<String> {
        let mut names = self.fs.list(&path("t-0")).unwrap();
        names.retain(|name| name.ends_with(".aborts"));
        names
    }

    fn markers(&self) -> usize {
        let batches = self.first(async |client| client.dump().await).unwrap();
        let markers = batches.iter().filter(|(header, _)| header.is_control());
        markers
            .filter(|(header, _)| header.record_count() > 0)
            .count()
    }
}

#[test]
fn consumers_see_what_is_committed_through_crashes_cuts_and_cleaning() {
    for_seeds(50, |seed| {
        let mut node = Node::with_transactions(seed);
        let (mut rng, mut history) = (Rng::with_seed(seed), Vec::new());
        // Before this, cleaning may have removed what a cut would need back.
        let (compacts, mut cleaned) = (rng.bool(), 0);
        for _ in 0..12 {
            let count = rng.usize(1..80);
            let (events, acknowledged) = (random_events(&mut rng, count), history.len());
            history.extend(&events);
            let (client, step, choice) = (node.clients[0].clone(), rng.u8(..8), rng.u64(..));
            let crashes = rng.u8(..3) == 0;
            if crashes {
                node.fs.plan(Fault::Crash, rng.u64(1..60));
            }
            let acknowledged = Rc::new(Cell::new(acknowledged));
            let (floor, written) = (acknowledged.clone(), history.clone());
            let done = node.run(async move {
                client.play(&events).await?;
                floor.set(written.len());
                let (log, now) = (&client.log, wall_clock(&client.executor));
                match step {
                    0 => client.executor.sleep(Duration::from_secs(40)).await,
                    1 | 2 => {
                        let end = Rng::with_seed(choice).i64(cleaned..=log.end_offset().0);
                        floor.set(end as usize);
                        client.store.truncate(log, Offset(end), now).await?;
                        log.bound_high_watermark(Offset::MAX);
                    }
                    3 => {
                        let (age_ms, bytes) = (None, Some(12 << 10));
                        (client
                            .store
                            .retain(log, &RetentionPolicy { age_ms, bytes }, now))
                        .await?;
                    }
                    _ if compacts => {
                        let reader = async {
                            let (_, committed) = expect(&written);
                            let kept = client.consume(300).await?;
                            assert!(kept.iter().all(|kept| committed.contains_key(kept)));
                            Ok(())
                        };
                        futures_util::future::try_join(client.clean(COMPACTION), reader).await?;
                    }
                    _ => {}
                }
                Ok::<_, Unavailable>(())
            });
            assert!(
                matches!(done, Ok(Ok(()))) || node.fs.struck().is_some(),
                "{done:?}"
            );
            if crashes || rng.u8(..4) == 0 {
                if rng.bool() {
                    node.lose_power()
                } else {
                    node.kill()
                }
                node.reopen();
            }
            let end = node.clients[0].log.end_offset().0 as usize;
            assert!(end >= acknowledged.get());
            history.truncate(end);
            if step == 3 || (step > 3 && compacts) {
                cleaned = end as i64;
            }
            node.check(&history);
        }
    });
}

#[test]
fn the_last_stable_offset_waits_for_the_markers_replication_and_a_cut_reopens_the_transaction() {
    let mut node = Node::with_transactions(1);
    let history = [
        Write(None, 0),
        Write(Some(1), 0),
        Write(None, 0),
        End(1, Outcome::Abort),
    ];
    node.clients[0].log.bound_high_watermark(Offset(3));
    node.play(&history);
    assert_eq!(node.clients[0].log.last_stable_offset(), Offset(1));
    let now = Timestamp(0);
    (node.first(async move |c| c.store.truncate(&c.log, Offset(3), now).await)).unwrap();
    node.kill();
    node.reopen();
    node.check(&history[..3]);
    node.play(&[End(1, Outcome::Commit)]);
    node.check(&[&history[..3], &[End(1, Outcome::Commit)]].concat());
}

#[test]
fn a_read_that_the_logs_start_has_overtaken_shows_no_aborted_record() {
    let node = Node::with_transactions(1);
    node.play(&[Write(Some(1), 0), End(1, Outcome::Abort), Write(None, 0)]);
    let read = node.first(async move |c| {
        c.store.delete_before(&c.log, Offset(2)).await?;
        let want = Want {
            offset: Offset(0),
            before: Offset(3),
            max_bytes: 1 << 20,
            at_least_one: true,
            files: false,
        };
        let read = c.store.read_committed(&c.log, want, &mut Vec::new()).await;
        Ok::<_, Unavailable>(read.err())
    });
    assert_eq!(read.unwrap(), Some(Unavailable::Deleted));
}

#[test]
fn markers_go_only_after_their_records_and_once_every_replica_has_cleaned_past_them() {
    let node = Node::with_transactions(1);
    let ended = |key, outcome| [Write(Some(1), key), End(1, outcome)];
    let [kept, shadowed] = [1, 0].map(|key| ended(key, Outcome::Commit));
    let mut history = [kept, shadowed, ended(1, Outcome::Abort)].concat();
    node.play(&history);
    // The second has passed the markers, but not what has replaced their records.
    let [held, behind] = [0, 6].map(|cleaned| CompactionPolicy {
        tombstones_before: Offset(cleaned),
        ..COMPACTION
    });
    for (policy, markers) in [(held, 3), (held, 3), (behind, 3), (COMPACTION, 1)] {
        let filler = [Write(None, 0); 80];
        node.play(&filler);
        history.extend(filler);
        node.wait(40);
        (node.first(async move |client| client.clean(policy).await)).unwrap();
        assert_eq!(node.markers(), markers);
        node.check(&history);
    }
}

#[test]
fn the_state_does_not_grow_with_the_aborts_whose_files_are_rebuilt_and_follow_retention() {
    let mut node = Node::with_transactions(1);
    let history = [Write(Some(1), 0), End(1, Outcome::Abort), Write(None, 0)].repeat(100);
    node.play(&history);
    node.close();
    let lost = path("t-0").join(&node.abort_files()[3]);
    node.fs.remove_file(&lost).unwrap();
    for _ in 0..2 {
        node.reopen();
        node.check(&history);
        assert!(node.clients[0].log.transactions().encoded_bound() < 200);
        assert_eq!(node.abort_files().len(), 13);
        node.close();
    }
    node.reopen();
    let (age_ms, bytes) = (None, Some(4 << 10));
    let policy = RetentionPolicy { age_ms, bytes };
    (node.first(async move |c| c.store.retain(&c.log, &policy, Timestamp(0)).await)).unwrap();
    assert!(node.abort_files().len() <= 5);
    node.check(&history);
}

#[test]
fn a_producer_in_a_transaction_does_not_expire() {
    let node = Node::with_transactions(1);
    node.play(&[
        Write(Some(1), 0),
        Write(Some(2), 0),
        End(2, Outcome::Commit),
    ]);
    let log = &node.clients[0].log;
    log.expire_producers(Timestamp(i64::MAX));
    let epochs = [1, 2].map(|id| log.producer_epoch(ProducerId(id)));
    assert_eq!(epochs, [Some(0), None]);
}
