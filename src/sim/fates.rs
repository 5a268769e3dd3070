//! What became of each transaction, and the checks on it.
//!
//! Whatever tells of a transaction's outcome is evidence: the answer to EndTxn, a record that a
//! `read_committed` consumer gets or skips, an offset that is fetched, and a record that a replica
//! lacks. All evidence must agree, and none may show a commit that nobody was entitled to.

use std::collections::BTreeSet;

use super::history::{Breach, Copy, Entry, History, Kind, Target, Value, Witness};
use crate::batch::Outcome;

/// Its number is its place in the history, and the `writer` of its values.
#[derive(Default)]
pub struct Transaction {
    id: String,
    /// By their serials.
    writes: Vec<Write>,
    /// The group whose offset it has set to its number.
    pub group: Option<String>,
    /// A producer that was not known to be fenced has asked for that.
    pub may_commit: bool,
    is_acknowledged: bool,
    /// The first evidence for each [`Outcome`].
    evidence: [Option<String>; 2],
}

struct Write {
    target: Target,
    key: u8,
    /// Where it was acknowledged, or first read.
    offset: Option<i64>,
}

impl History {
    pub fn begin(&mut self, id: &str) -> u32 {
        self.transactions.push(Transaction {
            id: id.into(),
            ..Transaction::default()
        });
        self.transactions.len() as u32 - 1
    }

    pub fn has_transactions(&self) -> bool {
        !self.transactions.is_empty()
    }

    pub fn transaction(&mut self, number: u32) -> &mut Transaction {
        &mut self.transactions[number as usize]
    }

    pub fn transactional_ids(&self) -> BTreeSet<String> {
        self.transactions.iter().map(|t| t.id.clone()).collect()
    }

    pub fn transactional_groups(&self) -> BTreeSet<String> {
        (self.transactions.iter().filter_map(|t| t.group.clone())).collect()
    }

    /// The transactions that have set the group's offset so far, in order.
    pub fn writers_of(&self, group: &str) -> Vec<u32> {
        let all = (0..).zip(&self.transactions);
        let writers = all.filter(|(_, one)| one.group.as_deref() == Some(group));
        writers.map(|(number, _)| number).collect()
    }

    pub fn new_write(&mut self, writer: u32, target: Target, key: u8) -> Value {
        let (writes, offset) = (&mut self.transaction(writer).writes, None);
        writes.push(Write {
            target,
            key,
            offset,
        });
        let serial = writes.len() as u32 - 1;
        Value { writer, serial }
    }

    pub fn stored(&mut self, target: Target, offset: i64, value: Value) {
        let write = &mut self.transaction(value.writer).writes[value.serial as usize];
        // The older protocol's write goes by name, and may reach a deleted topic's successor.
        if write.target.id == target.id && *write.offset.get_or_insert(offset) != offset {
            let details = format!("{target}: {value:?} is at {offset} and {:?}", write.offset);
            self.report(Breach::Doubled, details);
        }
    }

    pub fn ended(&mut self, number: u32, outcome: Outcome) {
        self.transaction(number).is_acknowledged = true;
        self.learn(number, outcome, || "EndTxn was answered".into());
    }

    /// A `read_committed` consumer has got the record, or was told to skip it.
    pub fn judged(&mut self, target: Target, record: (i64, Entry), outcome: Outcome, by: Witness) {
        let (offset, value) = (record.0, record.1.value.expect("no tombstone"));
        self.stored(target, offset, value);
        self.learn(value.writer, outcome, || {
            format!("{by:?} read {target} at {offset}")
        });
    }

    /// `writers` is what [`Self::writers_of`] gave before a fetch with `require_stable`.
    pub fn fetched_stable(&mut self, group: &str, writers: &[u32], found: i64) {
        let evidence = || format!("group {group} has {found}");
        if let Ok(number) = u32::try_from(found) {
            self.learn(number, Outcome::Commit, evidence);
        }
        for &later in writers.iter().filter(|&&number| i64::from(number) > found) {
            self.learn(later, Outcome::Abort, evidence);
        }
    }

    /// A record that is gone, although cleaning may not remove a committed one, shows an abort.
    pub(super) fn audit_transactions(&mut self, target: Target, copy: &Copy) {
        let is_missing = |write: &Write, offset: i64| match target.kind {
            Kind::Compacted => !(copy.committed.range(offset..)).any(|(_, &key)| key == write.key),
            Kind::Trimmed if offset < copy.start => false,
            Kind::Plain | Kind::Trimmed => !copy.committed.contains_key(&offset),
        };
        for number in 0..self.transactions.len() as u32 {
            let writes = self.transaction(number).writes.iter();
            let missing = (writes.filter(|write| write.target.id == target.id))
                .find_map(|write| write.offset.filter(|&offset| is_missing(write, offset)));
            if let Some(offset) = missing {
                self.learn(number, Outcome::Abort, || {
                    format!("broker {} lacks {target} at {offset}", copy.broker)
                });
            }
        }
    }

    fn learn(&mut self, number: u32, outcome: Outcome, evidence: impl FnOnce() -> String) {
        let one = self.transaction(number);
        if one.evidence[outcome as usize].is_some() {
            return;
        }
        one.evidence[outcome as usize] = Some(evidence());
        let breach = match &one.evidence {
            [_, None] => return,
            [_, Some(_)] if !one.may_commit => Breach::AbortedRead,
            [None, Some(_)] => return,
            [Some(_), Some(_)] if one.is_acknowledged => Breach::CommitLost,
            [Some(_), Some(_)] => Breach::Torn,
        };
        let (id, [abort, commit]) = (&one.id, &one.evidence);
        let details =
            format!("transaction {number} of {id}: for a commit {commit:?}, against {abort:?}");
        self.report(breach, details);
    }
}
