//! All partitions of a consumer: which requests to send, and whose records come next. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Instant,
};

use bytes::BytesMut;
use kafka_protocol::ResponseError::{LeaderNotAvailable, UnknownTopicOrPartition};

use super::{
    ConsumeError, Records,
    chunk::{Harvest, Prefetched},
    partition::{Answer, Errand, Partition, Route, Ticket},
    retry::sooner,
    settings::Settings,
};
use crate::{
    client::{Error, OffsetAndMetadata, Refusal, TopicPartition, metadata::Metadata},
    model::BrokerId,
};

#[derive(Debug, Default)]
pub struct Assignment {
    partitions: BTreeMap<TopicPartition, Entry>,
    /// Those that may have something for a poll, which reads a chunk of each in turn.
    turns: VecDeque<TopicPartition>,
    pub prefetched: Prefetched,
    arena: BytesMut,
    /// The last plan left a broker out because records were waiting.
    is_held_back: bool,
    /// A poll has changed what the next plan would be.
    pub wants_plan: bool,
}

#[derive(Debug)]
struct Entry {
    partition: Partition,
    has_turn: bool,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub errands: BTreeMap<Errand, Vec<Ticket>>,
    pub wants_metadata: bool,
    /// A position has a newer leader epoch than the metadata, whose source may thus be cut off.
    pub doubts_metadata: bool,
    /// When the first pause or wait ends.
    pub next: Option<Instant>,
}

impl Entry {
    fn line_up(&mut self, turns: &mut VecDeque<TopicPartition>) {
        if self.partition.is_ready() && !self.has_turn {
            self.has_turn = true;
            turns.push_back(self.partition.name.clone());
        }
    }
}

impl Assignment {
    /// A partition that is here already stays as it is.
    pub fn add(&mut self, names: &[TopicPartition], settings: &Settings) {
        for name in names {
            (self.partitions.entry(name.clone())).or_insert_with(|| Entry {
                partition: Partition::new(name.clone(), settings),
                has_turn: false,
            });
        }
    }

    pub fn remove(&mut self, names: &[TopicPartition]) {
        for name in names {
            self.partitions.remove(name);
        }
        self.turns.retain(|name| self.partitions.contains_key(name));
    }

    pub fn iter(&self) -> impl Iterator<Item = &Partition> {
        self.partitions.values().map(|entry| &entry.partition)
    }

    pub fn names(&self) -> Vec<TopicPartition> {
        self.partitions.keys().cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    pub fn has_turns(&self) -> bool {
        !self.turns.is_empty()
    }

    pub fn get(&self, name: &TopicPartition) -> Result<&Partition, ConsumeError> {
        let found = self.partitions.get(name).map(|entry| &entry.partition);
        found.ok_or_else(|| ConsumeError::NotAssigned(name.clone()))
    }

    /// Does nothing unless the partition is assigned.
    pub fn change(&mut self, name: &TopicPartition, change: impl FnOnce(&mut Partition)) {
        if let Some(entry) = self.partitions.get_mut(name) {
            change(&mut entry.partition);
            entry.line_up(&mut self.turns);
        }
    }

    pub fn answer(
        &mut self,
        ticket: &Ticket,
        answer: Result<Answer, Error>,
        now: Instant,
        settings: &Settings,
    ) {
        self.change(&ticket.partition, |partition| {
            partition.answer(ticket, answer, now, settings);
        });
    }

    /// Of those among `names` that have one.
    pub fn positions(&self, names: &[TopicPartition]) -> Vec<(TopicPartition, OffsetAndMetadata)> {
        let position = |name: &TopicPartition| {
            let place = self.partitions.get(name)?.partition.position()?;
            let position = OffsetAndMetadata {
                leader_epoch: place.epoch,
                ..place.offset.into()
            };
            Some((name.clone(), position))
        };
        names.iter().filter_map(position).collect()
    }

    /// What a poll returns now: nothing, an error, or records. Those are empty if all that was
    /// passed is markers and aborted records.
    pub fn take(&mut self, now: Instant, settings: &Settings) -> Result<Option<Records>, Error> {
        let mut harvest = Harvest::new(settings, &mut self.arena);
        let mut has_read = false;
        while let Some(name) = self.turns.front().filter(|_| !harvest.is_full()) {
            let entry = self.partitions.get_mut(name).expect("it is assigned");
            let (partition, mut error) = (&mut entry.partition, None);
            if partition.is_ready() && partition.has_chunks() {
                has_read = true;
                if !partition.read(&mut harvest, now, settings) {
                    break;
                }
                self.wants_plan |= self.is_held_back;
            } else if partition.is_ready() && !harvest.records.is_empty() {
                // The records have moved positions, so they must get out. The error comes next.
                break;
            } else if partition.is_ready() {
                error = partition.error.take();
                self.wants_plan = true;
            }
            self.turns.pop_front();
            entry.has_turn = false;
            entry.line_up(&mut self.turns);
            error.map_or(Ok(()), Err)?;
        }
        Ok(has_read.then_some(harvest.records))
    }

    /// Gives out tickets for all that can be asked now. Each broker gets one fetch at a time.
    ///
    /// A broker is asked for all its partitions or for none. A fetch without the ones that have
    /// enough waiting could be held for `fetch.max.wait.ms`, and they would run dry meanwhile.
    pub fn plan(
        &mut self,
        metadata: &Metadata,
        fetching: &BTreeSet<BrokerId>,
        now: Instant,
        settings: &Settings,
    ) -> Plan {
        let has_room = self.make_room(settings);
        let (mut plan, mut wanted, mut full) = (Plan::default(), Vec::new(), BTreeSet::new());
        for entry in self.partitions.values_mut() {
            if entry.partition.is_asking || entry.partition.error.is_some() {
                continue;
            }
            let route = match entry.partition.retry.waits(now) {
                Some(_) => None,
                None => plan.route(entry, metadata, now, settings),
            };
            entry.line_up(&mut self.turns);
            let partition = &mut entry.partition;
            plan.next = sooner(plan.next, partition.retry.waits(now));
            let Some(route) = route else { continue };
            let errand = partition.errand(route, now, settings);
            if let Errand::Validate(_) = errand
                && let Some(until) = partition.awaits_metadata(route, now, settings)
            {
                (plan.wants_metadata, plan.doubts_metadata) = (true, true);
                plan.next = sooner(plan.next, Some(until));
                continue;
            }
            match errand {
                Errand::Fetch(broker) if partition.is_paused || fetching.contains(&broker) => {}
                Errand::Fetch(broker) if partition.is_full() || !has_room => {
                    full.insert(broker);
                }
                errand => wanted.push((errand, route, partition)),
            }
        }
        wanted.sort_by_key(|(errand, _, partition)| {
            partition
                .served
                .filter(|_| matches!(errand, Errand::Fetch(_)))
        });
        for (errand, route, partition) in wanted {
            if !matches!(errand, Errand::Fetch(broker) if full.contains(&broker)) {
                let tickets = plan.errands.entry(errand).or_default();
                tickets.push(partition.ticket(route));
            }
        }
        self.is_held_back = !full.is_empty();
        plan
    }

    /// No fetch starts while more than `fetch.max.bytes` wait. Paused partitions then give up
    /// theirs, which nobody would ever read otherwise.
    fn make_room(&mut self, settings: &Settings) -> bool {
        let has_room = || self.prefetched.bytes() <= settings.fetch_max_bytes as usize;
        if !has_room() {
            let all = self.partitions.values_mut().map(|it| &mut it.partition);
            all.filter(|partition| partition.is_paused && partition.has_chunks())
                .for_each(Partition::rewind);
        }
        has_room()
    }
}

impl Plan {
    fn route(
        &mut self,
        entry: &mut Entry,
        metadata: &Metadata,
        now: Instant,
        settings: &Settings,
    ) -> Option<Route> {
        let found = route(metadata, &entry.partition.name).transpose();
        self.wants_metadata |= !matches!(found, Some(Ok(_)));
        found?
            .map_err(|error| entry.partition.fail(error, now, settings))
            .ok()
    }
}

/// `None` until the topic has been asked about.
pub fn route(metadata: &Metadata, name: &TopicPartition) -> Result<Option<Route>, Error> {
    let refused = |code| {
        let message = None;
        Refusal { code, message }.of(format!("find the leader of {name}"))
    };
    let Some(layout) = metadata.topic(&name.topic) else {
        return Ok(None);
    };
    let layout = layout.map_err(|refusal| refused(refusal.code))?;
    let known = layout.partitions.get(name.partition as usize);
    let known = known.ok_or_else(|| refused(UnknownTopicOrPartition))?;
    Ok(Some(Route {
        topic_id: layout.id,
        leader: known.leader.ok_or_else(|| refused(LeaderNotAvailable))?,
        epoch: known.epoch,
    }))
}
