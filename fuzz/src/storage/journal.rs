//! A journal that is to be replayed: a superblock, then frames without their padding.

use std::path::Path;
use std::sync::LazyLock;

use bobbin::runtime::BLOCK;

use super::{Files, exercise, seal_envelope, seal_front, specimen};
use crate::batches::seal;

static SPECIMEN: LazyLock<Files> = LazyLock::new(|| specimen(false));

const JOURNAL: &str = "/core0.journal";
const SUPERBLOCK_BYTES: usize = 64;
const FRAME_HEADER: usize = 36;
const ENTRY_HEADER: usize = 45;

fn length_at(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (superblocks, mut ring) = SPECIMEN[Path::new(JOURNAL)].split_at(2 * BLOCK);
    let (mut seed, mut seeds) = (superblocks[..SUPERBLOCK_BYTES].to_vec(), Vec::new());
    while !ring.is_empty()
        && let length @ 1.. = length_at(ring, 4)
    {
        seed.extend(&ring[..length]);
        seeds.push(seed.clone());
        ring = &ring[length.next_multiple_of(BLOCK)..];
    }
    seeds
}

fn seal_entries(mut entries: &mut [u8]) -> Option<()> {
    loop {
        let header = entries.split_off_mut(..ENTRY_HEADER)?;
        seal_envelope(entries.split_off_mut(..length_at(header, ENTRY_HEADER - 8))?);
        seal(entries.split_off_mut(..length_at(header, ENTRY_HEADER - 4))?);
    }
}

pub fn run(input: &[u8]) {
    let Some((superblock, mut rest)) = input.split_at_checked(SUPERBLOCK_BYTES) else {
        return;
    };
    let mut journal = superblock.to_vec();
    seal_envelope(&mut journal);
    journal.resize(2 * BLOCK, 0);
    let mut previous = [0; 4];
    while rest.len() >= FRAME_HEADER {
        let length = length_at(rest, 4).clamp(FRAME_HEADER, rest.len());
        let mut frame = rest.split_off(..length).unwrap().to_vec();
        frame[4..8].copy_from_slice(&(length as u32).to_le_bytes());
        frame[FRAME_HEADER - 4..FRAME_HEADER].copy_from_slice(&previous);
        seal_entries(&mut frame[FRAME_HEADER..]);
        seal_front(&mut frame);
        previous.copy_from_slice(&frame[..4]);
        frame.resize(length.next_multiple_of(BLOCK), 0);
        journal.extend(frame);
    }
    let mut files = SPECIMEN.clone();
    journal.resize(files[Path::new(JOURNAL)].len(), 0);
    files.insert(JOURNAL.into(), journal);
    exercise(&files);
}
