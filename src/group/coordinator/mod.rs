//! The groups of one partition: finding them, loading them, and their deadlines.

mod admin;
mod commits;
mod expiry;
mod members;
mod transactions;

use std::collections::BTreeSet;
use std::time::Instant;

pub use commits::{FIRST_OFFSETS_VERSION_WITH_IDS, commit_refused};

use super::classic::ClassicGroup;
use super::consumer::ConsumerGroup;
use super::offsets::Offsets;
use super::record::Change;
use super::step::Step;
use super::{Memory, Name, Outbox, World};
use crate::batch::{self, Damage, HEADER_BYTES, Marker};
use crate::model::{HashMap, Offset, ProducerId};
use crate::protocol::Malformed;
use crate::runtime::Charge;

/// What a group takes besides its id, members and offsets.
const GROUP_BYTES: usize = 2_000;

pub struct Coordinator {
    groups: HashMap<Name, Box<Group>>,
    /// Each group's `wake`.
    wakes: BTreeSet<(Instant, Name)>,
    /// The groups in which each producer has offsets that wait for its marker.
    pending: HashMap<ProducerId, BTreeSet<Name>>,
    memory: Memory,
    random: fastrand::Rng,
    pub outbox: Outbox,
}

struct Group {
    kind: Kind,
    offsets: Offsets,
    /// No deadline of the group is earlier. A heartbeat moves only its member's.
    wake: Option<Instant>,
    _charge: Charge,
}

enum Kind {
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
}

/// Why a log cannot be loaded.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error(transparent)]
    Batch(#[from] Damage),
    #[error("the record at offset {0} is damaged, or of a later version")]
    Record(Offset, #[source] Malformed),
}

impl Coordinator {
    /// `seed` is for the ids of members.
    pub fn new(memory: Memory, seed: u64) -> Self {
        Self {
            groups: HashMap::default(),
            wakes: BTreeSet::new(),
            pending: HashMap::default(),
            memory,
            random: fastrand::Rng::with_seed(seed),
            outbox: Outbox::default(),
        }
    }

    /// Replays one batch of the log. After the last, [`Self::resume`] each group.
    pub fn load(&mut self, batch: &[u8]) -> Result<(), Unreadable> {
        let header = batch::verify(batch)?;
        if header.is_control() {
            if let Some(marker) = Marker::read(&header, &batch[HEADER_BYTES..]) {
                self.replay_marker(marker);
            }
            return Ok(());
        }
        let producer = header.is_transactional().then(|| header.producer_id());
        let mut result = Ok(());
        batch::for_each_record(batch, |record| {
            match Change::decode(record.key.unwrap_or_default(), record.value) {
                Ok(Some((id, change))) => self.replay(id, change, producer),
                Ok(None) => {}
                Err(cause) => result = Err(Unreadable::Record(record.offset, cause)),
            }
        })?;
        result
    }

    fn replay(&mut self, id: Name, change: Change, producer: Option<ProducerId>) {
        let group = self.groups.entry(id.clone());
        let group = group.or_insert_with(|| Group::new(&id, &self.memory));
        if let (Some(producer), Change::Offset(..)) = (producer, &change) {
            group.offsets.hold(&id, producer, change, &self.memory);
            return self.note_pending(producer, &id);
        }
        group.replay(&id, change, &self.memory);
        if group.is_blank() {
            self.groups.remove(&id);
        }
    }

    /// Gives the members of a loaded group a full session to get in touch.
    pub fn resume(&mut self, world: World, id: &Name) {
        self.visit(world, id, |group, step| group.kind.resume(step));
        self.drop_offsets_of_deleted_topics(world, id);
    }

    pub fn group_ids(&self) -> Vec<Name> {
        self.groups.keys().cloned().collect()
    }

    /// When [`Self::expire`] has something to look at.
    pub fn next_wake(&self) -> Option<Instant> {
        self.wakes.first().map(|&(wake, _)| wake)
    }

    /// Acts on the deadlines of one group, if any is due. Returns whether one was.
    pub fn expire(&mut self, world: World) -> bool {
        if self.next_wake().is_none_or(|wake| wake > world.now) {
            return false;
        }
        let (_, id) = self.wakes.pop_first().expect("just seen");
        self.visit(world, &id, |group, step| {
            group.wake = None;
            match &mut group.kind {
                Kind::Classic(classic) => classic.expire(step),
                Kind::Consumer(consumer) => consumer.expire(step),
            }
        });
        true
    }

    /// Makes sure that the group exists for a visit. Returns `false` if there is no room for it.
    fn create(&mut self, id: &Name) -> bool {
        if !self.groups.contains_key(id) {
            if !self.memory.has_room(GROUP_BYTES + id.len()) {
                return false;
            }
            self.groups.insert(id.clone(), Group::new(id, &self.memory));
        }
        true
    }

    /// Every change of a group goes through here. `None` if there is no such group.
    fn visit<T>(
        &mut self,
        world: World,
        id: &Name,
        act: impl FnOnce(&mut Group, &mut Step) -> T,
    ) -> Option<T> {
        let group = self.groups.get_mut(id)?;
        let mut step = Step {
            world,
            group: id,
            out: &mut self.outbox,
            memory: &self.memory,
            random: &mut self.random,
            wake: None,
            timing: None,
        };
        let result = act(group, &mut step);
        group.downgrade_if_due(&mut step);
        step.out.spool.may_cut();

        let is_blank = group.is_blank();
        let sooner = (step.wake).filter(|&new| group.wake.is_none_or(|old| new < old));
        if let Some(old) = group.wake.take_if(|_| is_blank || sooner.is_some()) {
            self.wakes.remove(&(old, id.clone()));
        }
        if is_blank {
            self.groups.remove(id);
        } else if let Some(new) = sooner {
            group.wake = sooner;
            self.wakes.insert((new, id.clone()));
        }
        Some(result)
    }
}

impl Group {
    fn new(id: &Name, memory: &Memory) -> Box<Self> {
        Box::new(Self {
            kind: Kind::blank(),
            offsets: Offsets::default(),
            wake: None,
            _charge: memory.charge(GROUP_BYTES + id.len()),
        })
    }

    /// Nothing of it is in the log, and nobody waits for it.
    fn is_blank(&self) -> bool {
        self.offsets.is_empty()
            && matches!(&self.kind, Kind::Classic(group) if group.is_deserted() && !group.stored)
    }

    fn replay(&mut self, id: &Name, change: Change, memory: &Memory) {
        match (&mut self.kind, change) {
            (_, change @ Change::Offset(..)) => self.offsets.replay(id, change, memory),
            (kind, Change::Classic(Some(snapshot))) => {
                *kind = Kind::Classic(ClassicGroup::restore(snapshot, memory));
            }
            (kind @ Kind::Classic(_), Change::Classic(None))
            | (kind @ Kind::Consumer(_), Change::Epoch(None)) => *kind = Kind::blank(),
            (Kind::Consumer(_), Change::Classic(None)) => {}
            (Kind::Consumer(group), change) => group.replay(id, change, memory),
            (Kind::Classic(_), change) if change.is_tombstone() => {}
            (kind, change) => {
                let mut group = ConsumerGroup::default();
                group.replay(id, change, memory);
                *kind = Kind::Consumer(group);
            }
        }
    }

    /// Removes all but the offsets, from the log too.
    fn erase_membership(&mut self, step: &mut Step) {
        match std::mem::replace(&mut self.kind, Kind::blank()) {
            Kind::Classic(mut group) => {
                group.turn_all_away(step);
                if group.stored {
                    step.write(&Change::Classic(None));
                }
            }
            Kind::Consumer(mut group) => group.erase(step),
        }
    }

    /// Gives the group another form.
    fn convert(&mut self, step: &mut Step, records: Vec<Change>) {
        self.erase_membership(step);
        for change in records {
            step.write(&change);
            self.replay(step.group, change, step.memory);
        }
        self.kind.resume(step);
    }

    fn downgrade_if_due(&mut self, step: &mut Step) {
        if let Kind::Consumer(group) = &self.kind
            && let Some(snapshot) = group.downgrade(step)
        {
            self.convert(step, vec![Change::Classic(Some(snapshot))]);
        }
    }
}

impl Kind {
    fn blank() -> Self {
        Self::Classic(ClassicGroup::default())
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Classic(group) => group.is_empty(),
            Self::Consumer(group) => group.is_empty(),
        }
    }

    fn resume(&mut self, step: &mut Step) {
        match self {
            Self::Classic(group) => group.resume(step),
            Self::Consumer(group) => group.resume(step),
        }
    }

    /// `None` if that cannot be told.
    fn subscribed_topics(&mut self, step: &Step) -> Option<BTreeSet<Name>> {
        match self {
            Self::Classic(group) => group.subscribed_topics(),
            Self::Consumer(group) => Some(group.subscribed_topics(step)),
        }
    }
}
