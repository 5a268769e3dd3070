//! What clients were told, and the checks on it.
//!
//! Once a record is acknowledged with `acks=all`, or given to a consumer, its offset is settled:
//! every later reader of any replica must find that record there, unless cleaning may remove it.

use std::collections::BTreeMap;
use std::fmt;

use super::fates::Transaction;
use crate::model::{BrokerId, PartitionId};

/// Says what may remove a topic's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// By retention and DeleteRecords.
    Trimmed,
    Compacted,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Trimmed, Self::Compacted];

    pub fn topic(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Trimmed => "trimmed",
            Self::Compacted => "compacted",
        }
    }
}

/// A partition, for as long as its topic is not deleted.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub id: PartitionId,
    pub kind: Kind,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.kind.topic(), self.id.index)
    }
}

/// No two values are alike, and those of one writer must be stored in the order of their serials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value {
    pub writer: u32,
    pub serial: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub key: u8,
    pub value: Option<Value>,
}

/// Who first told of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Witness {
    Producer,
    Consumer(BrokerId),
    /// The reading of all replicas at the end.
    Audit(BrokerId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breach {
    /// An acknowledged record.
    Lost,
    /// A record that a consumer has seen.
    Vanished,
    Diverged,
    Doubled,
    Reordered,
    /// A deleted key has a value again.
    Resurrected,
    /// Of an offset, or of a transaction.
    CommitLost,
    /// Something shows as committed whose producer did not ask for that, or was fenced.
    AbortedRead,
    /// A transaction is committed in one place, and aborted in another.
    Torn,
    /// A transaction does not end.
    Stuck,
    /// Two nodes applied different metadata at one place in its log.
    SplitMetadata,
    Unhealed,
    /// A node ended although nothing was wrong with it.
    Exited,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub breach: Breach,
    pub details: String,
}

/// All that one replica holds below its high watermark.
pub struct Copy {
    pub broker: BrokerId,
    pub start: i64,
    pub records: BTreeMap<i64, Entry>,
    /// The keys of the records of committed transactions.
    pub committed: BTreeMap<i64, u8>,
}

#[derive(Default)]
struct Ledger {
    settled: BTreeMap<i64, (Entry, Witness)>,
    /// By key, the tombstones that were sent and not acknowledged.
    doubtful: BTreeMap<u8, u32>,
}

/// What a group's committed offset may be.
#[derive(Clone, Debug)]
pub struct Commits {
    pub acknowledged: i64,
    /// These may yet arrive, even after later ones.
    pub unanswered: Vec<i64>,
}

#[derive(Default)]
pub struct History {
    ledgers: BTreeMap<PartitionId, Ledger>,
    pub groups: BTreeMap<String, Commits>,
    pub(super) transactions: Vec<Transaction>,
    pub violations: Vec<Violation>,
    writers: u32,
}

impl Witness {
    fn breach(self) -> Breach {
        match self {
            Self::Producer => Breach::Lost,
            Self::Consumer(_) => Breach::Vanished,
            Self::Audit(_) => Breach::Diverged,
        }
    }
}

impl Ledger {
    fn last_of(&self, key: u8) -> Option<i64> {
        let mut newest_first = self.settled.iter().rev();
        newest_first.find_map(|(&offset, (entry, _))| (entry.key == key).then_some(offset))
    }

    fn compaction_may_remove(&self, offset: i64, entry: Entry) -> bool {
        entry.value.is_none()
            || self.last_of(entry.key) > Some(offset)
            || self.doubtful.get(&entry.key).is_some_and(|&sent| sent > 0)
    }
}

impl History {
    pub fn report(&mut self, breach: Breach, details: String) {
        tracing::error!("{breach:?}: {details}");
        self.violations.push(Violation { breach, details });
    }

    pub fn new_writer(&mut self) -> u32 {
        self.writers += 1;
        self.writers
    }

    fn ledger(&mut self, target: Target) -> &mut Ledger {
        self.ledgers.entry(target.id).or_default()
    }

    pub fn settled_records(&self) -> usize {
        let ledgers = self.ledgers.values();
        ledgers.map(|ledger| ledger.settled.len()).sum()
    }

    pub fn sending(&mut self, target: Target, entries: &[Entry]) {
        for tombstone in entries.iter().filter(|entry| entry.value.is_none()) {
            let doubtful = &mut self.ledger(target).doubtful;
            *doubtful.entry(tombstone.key).or_default() += 1;
        }
    }

    pub fn acknowledged(&mut self, target: Target, base: i64, entries: &[Entry]) {
        for (offset, &entry) in (base..).zip(entries) {
            if entry.value.is_none() {
                let doubtful = self.ledger(target).doubtful.get_mut(&entry.key);
                *doubtful.expect("it was sent") -= 1;
            }
            self.settle(target, offset, entry, Witness::Producer);
        }
    }

    /// `records` answered a fetch from the offset `from`.
    pub fn read(&mut self, target: Target, from: i64, records: &[(i64, Entry)], by: Witness) {
        for (expected, &(offset, entry)) in (from..).zip(records) {
            if offset != expected && target.kind != Kind::Compacted {
                let details = format!("{target}: {by:?} got offset {offset} for {expected}");
                return self.report(Breach::Lost, details);
            }
            self.settle(target, offset, entry, by);
        }
    }

    fn settle(&mut self, target: Target, offset: i64, entry: Entry, by: Witness) {
        let known = self.ledger(target).settled.entry(offset);
        let (first, witness) = *known.or_insert((entry, by));
        if first != entry {
            let details = format!(
                "{target} at {offset}: {witness:?} had {first:?}, and {by:?} has {entry:?}"
            );
            self.report(witness.breach(), details);
        }
    }

    /// Checks a partition at rest. What `copies` hold has been [read](Self::read).
    pub fn audit(&mut self, target: Target, copies: &[Copy]) {
        let ledger = self.ledgers.remove(&target.id).unwrap_or_default();
        for copy in copies {
            self.audit_transactions(target, copy);
            let flaw = Self::missing(target, &ledger, copy).or_else(|| Self::stale(&ledger, copy));
            if let Some((breach, what)) = flaw {
                self.report(
                    breach,
                    format!("{target} on broker {}: {what}", copy.broker),
                );
            }
        }
        if let Some((breach, what)) = Self::disorder(target, &ledger) {
            self.report(breach, format!("{target}: {what}"));
        }
        self.ledgers.insert(target.id, ledger);
    }

    fn missing(target: Target, ledger: &Ledger, copy: &Copy) -> Option<(Breach, String)> {
        let excused = |offset, entry| match target.kind {
            Kind::Plain => false,
            Kind::Trimmed => offset < copy.start,
            Kind::Compacted => ledger.compaction_may_remove(offset, entry),
        };
        let (offset, (entry, witness)) = (ledger.settled.iter())
            .find(|(at, (entry, _))| !copy.records.contains_key(at) && !excused(**at, *entry))?;
        let what = format!("{entry:?}, which {witness:?} had at {offset}, is missing");
        Some((witness.breach(), what))
    }

    fn stale(ledger: &Ledger, copy: &Copy) -> Option<(Breach, String)> {
        let last = copy
            .records
            // Retention may overtake the reading.
            .range(copy.start..)
            .map(|(&at, entry)| (entry.key, (at, entry)));
        let last: BTreeMap<_, _> = last.collect();
        last.into_iter().find_map(|(key, (offset, entry))| {
            let newest = ledger.last_of(key)?;
            let what = format!("key {key} has its value from {offset}, despite offset {newest}");
            (entry.value.is_some() && newest > offset).then_some((Breach::Resurrected, what))
        })
    }

    fn disorder(target: Target, ledger: &Ledger) -> Option<(Breach, String)> {
        let (mut places, mut serials) = (BTreeMap::new(), BTreeMap::new());
        for (&offset, (entry, _)) in &ledger.settled {
            let Some(value) = entry.value else { continue };
            if let Some(first) = places.insert(value, offset) {
                let what = format!("{value:?} is at {first} and at {offset}");
                return Some((Breach::Doubled, what));
            }
            let before = serials.insert(value.writer, value.serial);
            if before > Some(value.serial) {
                let what = format!("{value:?} at {offset} of {target} follows {before:?}");
                return Some((Breach::Reordered, what));
            }
        }
        None
    }

    /// `allowed` is what held when the fetch began.
    pub fn fetched_commit(&mut self, group: &str, allowed: &Commits, found: i64) {
        if found != allowed.acknowledged && !allowed.unanswered.contains(&found) {
            let details = format!("group {group} has {found}, after {allowed:?}");
            self.report(Breach::CommitLost, details);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::TopicId;

    fn value(key: u8, serial: u32) -> Entry {
        let value = Some(Value { writer: 1, serial });
        Entry { key, value }
    }

    /// What the audit says of a replica that holds `held`, after `acknowledged`.
    fn verdict(kind: Kind, acknowledged: &[Entry], held: &[(i64, Entry)]) -> Option<Breach> {
        let (topic, index, broker) = (TopicId::random(), 0, BrokerId(1));
        let id = PartitionId { topic, index };
        let (target, mut history) = (Target { id, kind }, History::default());
        history.sending(target, acknowledged);
        history.acknowledged(target, 0, acknowledged);
        let (start, records) = (held[0].0, held.iter().copied().collect());
        history.read(target, start, held, Witness::Audit(broker));
        let copy = Copy {
            broker,
            start,
            records,
            committed: BTreeMap::new(),
        };
        history.audit(target, &[copy]);
        history.violations.first().map(|found| found.breach)
    }

    #[test]
    fn each_kind_of_damage_is_named() {
        let (a, b, c) = (value(1, 1), value(2, 2), value(1, 3));
        let gone = Entry { value: None, ..a };
        for (kind, acknowledged, held, breach) in [
            (Kind::Plain, &[a, b][..], &[(0, a), (1, b)][..], None),
            (Kind::Plain, &[a, b], &[(0, a)], Some(Breach::Lost)),
            (Kind::Plain, &[a, b], &[(1, b)], Some(Breach::Lost)),
            (Kind::Plain, &[a], &[(0, b)], Some(Breach::Lost)),
            (Kind::Plain, &[a], &[(0, a), (1, a)], Some(Breach::Doubled)),
            (
                Kind::Plain,
                &[b],
                &[(0, b), (1, a)],
                Some(Breach::Reordered),
            ),
            (Kind::Trimmed, &[a, b], &[(1, b)], None),
            (Kind::Compacted, &[a, b, c], &[(1, b), (2, c)], None),
            (Kind::Compacted, &[a, b, c], &[(2, c)], Some(Breach::Lost)),
            (Kind::Compacted, &[a, gone, b], &[(2, b)], None),
            (
                Kind::Compacted,
                &[a, gone],
                &[(0, a)],
                Some(Breach::Resurrected),
            ),
        ] {
            assert_eq!(verdict(kind, acknowledged, held), breach, "{held:?}");
        }
    }
}
