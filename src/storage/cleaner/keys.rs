//! The latest offset of each key in a range of offsets.
//!
//! A key is known by 96 bits of a SipHash whose secret no client learns, and by the table that
//! other bits of it choose. Among 100 million keys, two collide once in 10^13 passes at most.
//! The tables start small and grow one by one, so memory follows the number of keys, and no growth
//! takes long.

use siphasher::sip128::SipHasher13;

use crate::batch::{Header, Record};
use crate::model::Offset;
use crate::storage::pace::Pace;

const MAX_TABLES: usize = 1024;
const FIRST_SLOTS: usize = 16;

/// Keys are stored this many at a time, so that their cache misses overlap.
const KEYS_AT_ONCE: usize = 32;

/// What a pass may use for its keys.
#[derive(Clone, Copy, Debug)]
pub struct KeyMemory {
    /// When the keys need more, the pass ends early and another follows.
    pub bytes: usize,
    /// Random, and never shown.
    pub secret: [u8; 16],
}

/// The hash in the upper 96 bits, and below it 1 more than the offset's distance from the first.
/// Zero is a free slot.
type Slot = u128;

fn same_key(a: Slot, b: Slot) -> bool {
    (a ^ b) >> 32 == 0
}

#[derive(Default)]
struct Table {
    slots: Vec<Slot>,
    used: usize,
}

impl Table {
    /// Where the key is, or belongs.
    #[inline]
    fn place(&self, key: Slot) -> usize {
        let mut place = (((key >> 64) * self.slots.len() as u128) >> 64) as usize;
        while self.slots[place] != 0 && !same_key(self.slots[place], key) {
            place += 1;
            if place == self.slots.len() {
                place = 0;
            }
        }
        place
    }

    fn resize(&mut self, slots: usize) {
        for slot in std::mem::replace(&mut self.slots, vec![0; slots]) {
            if slot != 0 {
                let place = self.place(slot);
                self.slots[place] = slot;
            }
        }
    }
}

pub(super) struct Keys {
    hasher: SipHasher13,
    tables: Vec<Table>,
    /// What each table may grow to.
    max_slots: usize,
    /// Hashes, each with its distance, that are yet to be stored.
    waiting: Vec<(u128, u32)>,
    first: Offset,
    /// How many offsets from `first` on are mapped, and how many may be.
    span: u32,
    max_span: u32,
    /// A bit for each mapped offset that is its key's latest, which spares those a second hash.
    latest: Vec<u64>,
}

impl Keys {
    pub fn new(first: Offset, memory: KeyMemory) -> Self {
        // An eighth of the memory is for `latest`.
        let slots = memory.bytes / 8 * 7 / size_of::<Slot>();
        let tables = (slots / 4096).clamp(1, MAX_TABLES);
        Self {
            hasher: SipHasher13::new_with_key(&memory.secret),
            tables: (0..tables).map(|_| Table::default()).collect(),
            max_slots: (slots / tables).max(FIRST_SLOTS),
            waiting: Vec::new(),
            first,
            span: 0,
            max_span: memory.bytes.clamp(1, i32::MAX as usize) as u32,
            latest: Vec::new(),
        }
    }

    pub fn end(&self) -> Offset {
        Offset(self.first.0 + i64::from(self.span))
    }

    pub fn is_full(&self) -> bool {
        self.span == self.max_span
    }

    pub fn bytes(&self) -> usize {
        let slots = self.tables.iter().map(|table| size_of_val(&*table.slots));
        slots.sum::<usize>() + size_of_val(&*self.latest)
    }

    fn table_of(&self, hash: u128) -> usize {
        ((u64::from(hash as u32) * self.tables.len() as u64) >> 32) as usize
    }

    /// Notes that the next record is not before `offset`. A gap at the beginning takes no room, or
    /// a wide one would take many passes.
    pub fn skip_to(&mut self, offset: Offset) {
        if self.span == 0 {
            self.first = self.first.max(offset);
        }
    }

    /// Offsets must rise. Those that are mapped already, or do not fit, are passed over.
    #[inline]
    pub fn add(&mut self, key: Option<&[u8]>, offset: Offset) {
        let distance = offset.0 - self.first.0;
        if let Some(key) = key
            && (i64::from(self.span)..i64::from(self.max_span)).contains(&distance)
        {
            let hash = self.hasher.hash(key).as_u128();
            self.waiting.push((hash, distance as u32));
            if self.waiting.len() == KEYS_AT_ONCE {
                self.store_waiting();
            }
        }
    }

    /// Notes that every record before `end` was added.
    pub fn reach(&mut self, end: Offset) {
        self.store_waiting();
        self.span = (end.0 - self.first.0).min(self.max_span.into()) as u32;
    }

    fn store_waiting(&mut self) {
        for next in 0..self.waiting.len() {
            let (hash, distance) = self.waiting[next];
            if !self.store(hash, distance) {
                self.max_span = distance;
                break;
            }
        }
        self.waiting.clear();
    }

    /// Returns whether there was room.
    #[inline]
    fn store(&mut self, hash: u128, distance: u32) -> bool {
        let table = self.table_of(hash);
        let table = &mut self.tables[table];
        let size = table.slots.len();
        if table.used >= size / 4 * 3 && size < self.max_slots {
            table.resize((size + size / 2).clamp(FIRST_SLOTS, self.max_slots));
        }
        let place = table.place(hash);
        if table.slots[place] == 0 {
            if table.used >= self.max_slots / 8 * 7 {
                return false;
            }
            table.used += 1;
        }
        table.slots[place] = (hash >> 32 << 32) | u128::from(distance + 1);
        true
    }

    /// Ends the adding.
    pub fn finish(&mut self) {
        self.latest = vec![0; self.span.div_ceil(64) as usize];
        let mut pace = Pace::new();
        for table in &self.tables {
            for &slot in table.slots.iter().filter(|&&slot| slot != 0) {
                let distance = slot as u32 - 1;
                self.latest[distance as usize / 64] |= 1 << (distance % 64);
            }
            pace.count(size_of_val(&*table.slots));
        }
    }

    fn is_marked(&self, offset: i64) -> bool {
        let distance = (offset - self.first.0) as usize;
        self.latest[distance / 64] >> (distance % 64) & 1 == 1
    }

    /// Whether a record before [`Self::end`] has a key, and no later record there has the same.
    #[inline]
    pub fn is_latest(&self, record: &Record) -> bool {
        if record.offset >= self.first {
            return self.is_marked(record.offset.0);
        }
        record.key.is_some_and(|key| {
            let hash = self.hasher.hash(key).as_u128();
            let table = &self.tables[self.table_of(hash)];
            table.used == 0 || table.slots[table.place(hash)] == 0
        })
    }

    /// Whether the header alone shows that none of its records is the latest.
    pub fn supersede_all(&self, header: &Header) -> bool {
        let (first, last) = (header.base_offset(), header.last_offset());
        first >= self.first
            && last < self.end()
            && !(first.0..=last.0).any(|offset| self.is_marked(offset))
    }
}
