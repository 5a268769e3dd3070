//! One file's bytes and size: what reads see, what is durable, and what lies between.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fastrand::Rng;

use crate::runtime::BLOCK;

const SECTOR: usize = 512;

/// Orders a file's changes. A flush covers those that came before it was submitted.
pub type Stamp = u64;

#[derive(Default)]
pub struct Content {
    pub visible: Vec<u8>,
    durable: Vec<u8>,
    pub clock: Stamp,
    /// For each block, what was written to it since it was last flushed, oldest first.
    unflushed: BTreeMap<usize, Vec<Version>>,
    sizes: Vec<(Stamp, usize)>,
    in_flight: BTreeMap<usize, Vec<u8>>,
    /// Blocks of direct writes that a failed flush has lost.
    lost: BTreeSet<usize>,
    cached: BTreeSet<usize>,
}

struct Version {
    stamp: Stamp,
    direct: bool,
    bytes: Vec<u8>,
}

fn blocks(bytes: Range<usize>) -> Range<usize> {
    if bytes.is_empty() {
        return 0..0;
    }
    bytes.start / BLOCK..bytes.end.div_ceil(BLOCK)
}

/// `Vec::resize` fills byte by byte in a debug build.
fn resize(file: &mut Vec<u8>, size: usize) {
    file.truncate(size);
    file.extend_from_slice(&vec![0; size - file.len()]);
}

/// As much of a block as the file's size covers.
fn part(file: &mut [u8], block: usize) -> &mut [u8] {
    let size = file.len();
    &mut file[size.min(block * BLOCK)..size.min((block + 1) * BLOCK)]
}

fn copy_of(file: &mut [u8], block: usize) -> Vec<u8> {
    let mut bytes = part(file, block).to_vec();
    resize(&mut bytes, BLOCK);
    bytes
}

fn put(file: &mut [u8], block: usize, bytes: &[u8]) {
    let part = part(file, block);
    part.copy_from_slice(&bytes[..part.len()]);
}

impl Content {
    fn stamp(&mut self) -> Stamp {
        self.clock += 1;
        self.clock
    }

    fn note_size(&mut self, size: usize) {
        resize(&mut self.visible, size);
        let stamp = self.stamp();
        self.sizes.push((stamp, size));
    }

    fn note_block(&mut self, block: usize, direct: bool) {
        let version = Version {
            stamp: self.stamp(),
            direct,
            bytes: copy_of(&mut self.visible, block),
        };
        self.lost.remove(&block);
        self.unflushed.entry(block).or_default().push(version);
    }

    /// Cutting a block in two rewrites it through the page cache.
    pub fn set_size(&mut self, size: usize) {
        assert!(self.in_flight.is_empty(), "resized during a write");
        let cuts = size < self.visible.len() && !size.is_multiple_of(BLOCK);
        self.note_size(size);
        if cuts {
            self.write_buffered(size - 1, &[self.visible[size - 1]]);
        }
    }

    pub fn write_buffered(&mut self, position: usize, bytes: &[u8]) {
        let range = position..position + bytes.len();
        if range.is_empty() {
            return;
        }
        if range.end > self.visible.len() {
            self.note_size(range.end);
        }
        self.visible[range.clone()].copy_from_slice(bytes);
        self.cache(range.clone());
        blocks(range).for_each(|block| self.note_block(block, false));
    }

    pub fn begin_direct(&mut self, position: usize, bytes: &[u8]) {
        for (block, bytes) in (position / BLOCK..).zip(bytes.chunks(BLOCK)) {
            assert!(
                !self.cached.contains(&block),
                "a direct write to block {block}, which is in the page cache"
            );
            let other = self.in_flight.insert(block, bytes.to_vec());
            assert!(other.is_none(), "two writes in flight to block {block}");
        }
    }

    /// With `flush`, these blocks and a size that covers them are durable, and nothing else is.
    pub fn finish_direct(&mut self, range: Range<usize>, flush: bool) {
        if flush {
            let size = self.durable.len().max(range.end);
            resize(&mut self.durable, size);
        }
        for block in blocks(range.clone()) {
            let bytes = self.in_flight.remove(&block).expect("begun");
            self.land(block, &bytes);
            if flush {
                self.unflushed.remove(&block);
                put(&mut self.durable, block, &bytes);
            }
        }
        if flush {
            self.sizes.retain(|&(_, size)| size > range.end);
        }
    }

    fn land(&mut self, block: usize, bytes: &[u8]) {
        if (block + 1) * BLOCK > self.visible.len() {
            self.note_size((block + 1) * BLOCK);
        }
        put(&mut self.visible, block, bytes);
        self.note_block(block, true);
    }

    pub fn flush(&mut self, submitted: Stamp) {
        for (_, size) in self.sizes.extract_if(.., |size| size.0 <= submitted) {
            resize(&mut self.durable, size);
        }
        self.unflushed.retain(|&block, versions| {
            for version in versions.extract_if(.., |version| version.stamp <= submitted) {
                put(&mut self.durable, block, &version.bytes);
            }
            !versions.is_empty()
        });
    }

    /// The blocks count as clean from now on, so no later flush stores them.
    pub fn fail_flush(&mut self) {
        for (block, versions) in std::mem::take(&mut self.unflushed) {
            if versions.iter().any(|version| version.direct) {
                self.lost.insert(block);
            }
        }
    }

    pub fn cache(&mut self, bytes: Range<usize>) {
        for block in blocks(bytes.start..bytes.end.min(self.visible.len())) {
            assert!(
                !self.in_flight.contains_key(&block),
                "block {block} enters the page cache during a direct write"
            );
            self.cached.insert(block);
        }
    }

    pub fn forget_cached(&mut self) {
        let dirty = |versions: &Vec<Version>| versions.iter().any(|version| !version.direct);
        self.cached
            .retain(|block| self.unflushed.get(block).is_some_and(dirty));
    }

    /// The process ends. Each block of its last writes lands or does not.
    pub fn kill(&mut self, rng: &mut Rng) {
        for block in std::mem::take(&mut self.lost) {
            put(&mut self.visible, block, &copy_of(&mut self.durable, block));
        }
        for (block, bytes) in std::mem::take(&mut self.in_flight) {
            if rng.bool() {
                self.land(block, &bytes);
            }
        }
        self.forget_cached();
    }

    pub fn lose_power(&mut self, rng: &mut Rng) {
        for (block, bytes) in std::mem::take(&mut self.in_flight) {
            self.land(block, &bytes);
        }
        if let Some(&(_, size)) = self.sizes.get(rng.usize(..=self.sizes.len())) {
            resize(&mut self.durable, size);
        }
        // Out of 8. Were it the same for all files, a long write would hardly ever survive whole.
        let kept = rng.choice([0, 4, 7, 8]).unwrap();
        for (&block, versions) in &self.unflushed {
            let new = &rng.choice(versions).unwrap().bytes;
            let old = part(&mut self.durable, block);
            match (rng.u8(..8) < kept, rng.u8(..3)) {
                (true, _) => old.copy_from_slice(&new[..old.len()]),
                (_, 0) => rng.fill(old),
                (_, 1) => (old.chunks_mut(SECTOR).zip(new.chunks(SECTOR)))
                    .filter(|_| rng.bool())
                    .for_each(|(old, new)| old.copy_from_slice(&new[..old.len()])),
                _ => {}
            }
        }
        *self = Self::stored(std::mem::take(&mut self.durable));
    }

    pub fn stored(bytes: Vec<u8>) -> Self {
        Self {
            visible: bytes.clone(),
            durable: bytes,
            ..Self::default()
        }
    }
}
