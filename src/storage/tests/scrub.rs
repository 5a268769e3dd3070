//! Finding damage in finished segments, and patching it.

use std::path::PathBuf;

use super::compaction::{EAGER, compact, filled};
use super::for_seeds;
use super::load::Client;
use super::node::{Node, path};
use crate::batch::{self, HEADER_BYTES};
use crate::model::Offset;
use crate::runtime::{BLOCK, FileSystem};
use crate::storage::layout::{LOG, segment_path};
use crate::storage::sim::Fault;
use crate::storage::{Fit, Scrub, SegmentReader, StorageError, Unavailable};

impl Client {
    /// The first damage in any finished segment.
    pub async fn scrub(&self) -> Result<Option<(Scrub, StorageError)>, Unavailable> {
        let mut offset = Offset(0);
        while let Some(mut scrub) = Scrub::of(&self.log, offset) {
            while scrub.has_work(&self.log) {
                if let Some(damage) = self.store.scrub(&self.log, &mut scrub).await? {
                    return Ok(Some((scrub, damage)));
                }
            }
            offset = scrub.end();
        }
        Ok(None)
    }

    /// Patches the first damage from `whole`, one batch more at a time.
    async fn heal(self, whole: Vec<u8>) -> Result<Fit, Unavailable> {
        let (mut scrub, _) = self.scrub().await?.expect("there is damage");
        let (mut given, from) = (Vec::new(), scrub.offset());
        let all = batch::split(&whole).map(Result::unwrap);
        for (_, batch) in all.filter(|(header, _)| header.last_offset() >= from) {
            given.extend_from_slice(batch);
            match self
                .store
                .patch(&self.log, &mut scrub, given.clone())
                .await?
            {
                Fit::Short(_) => {}
                fit => return Ok(fit),
            }
        }
        panic!("the whole segment is too short");
    }
}

fn first_segment() -> PathBuf {
    segment_path(&path("t-0"), Offset(0), LOG)
}

fn heal(node: &Node, whole: &[u8]) -> Fit {
    let whole = whole.to_vec();
    node.first(async |client| client.heal(whole).await).unwrap()
}

fn sizes(segment: &[u8]) -> Vec<usize> {
    Vec::from_iter(batch::split(segment).map(|batch| batch.unwrap().1.len()))
}

#[test]
fn a_flipped_bit_in_any_field_is_found_and_patched() {
    let node = filled(0, EAGER, 1 << 20);
    let whole = node.fs.bytes(&first_segment());
    let sizes = sizes(&whole);
    for start in [0, sizes[0], whole.len() - sizes.last().unwrap()] {
        for byte in start..start + HEADER_BYTES + 2 {
            let flip = |bytes: &mut Vec<u8>| bytes[byte] ^= 1 << (byte % 8);
            node.fs.damage(&first_segment(), flip);
            assert_eq!(heal(&node, &whole), Fit::Exact, "byte {byte}");
            assert!(node.fs.bytes(&first_segment()) == whole, "byte {byte}");
        }
    }
    assert!(node.first(async |client| client.scrub().await.unwrap().is_none()));
}

#[test]
fn a_ruined_block_is_patched_also_among_the_gaps_of_compaction() {
    for_seeds(4, |seed| {
        let node = filled(seed, EAGER, 1 << 20);
        if seed % 2 == 1 {
            compact(&node);
        }
        let whole = node.fs.bytes(&first_segment());
        for start in (0..whole.len()).step_by(BLOCK) {
            let block = start..whole.len().min(start + BLOCK);
            node.fs.damage(&first_segment(), |all| all[block].fill(0));
            assert_eq!(heal(&node, &whole), Fit::Exact);
            assert!(node.fs.bytes(&first_segment()) == whole);
        }
    });
}

#[test]
fn batches_that_compaction_has_left_otherwise_are_no_patch() {
    let node = filled(0, EAGER, 1 << 20);
    let other = filled(0, EAGER, 1 << 20);
    compact(&other);
    let compacted = other.fs.bytes(&first_segment());
    node.fs.damage(&first_segment(), |bytes| bytes[70] ^= 1);
    let damaged = node.fs.bytes(&first_segment());
    assert_eq!(heal(&node, &compacted), Fit::None);
    assert!(node.fs.bytes(&first_segment()) == damaged);
}

#[test]
fn rule_3_a_power_loss_during_a_patch_ruins_no_other_batch() {
    for_seeds(160, |seed| {
        let mut node = filled(seed, EAGER, 1 << 20);
        node.close();
        node.start();
        let whole = node.fs.bytes(&first_segment());
        node.fs.damage(&first_segment(), |bytes| bytes[70] ^= 1);
        let damaged = node.fs.bytes(&first_segment());
        node.fs.plan(Fault::Crash, 5 + seed % 12);
        let _ = node.run(node.clients[0].clone().heal(whole.clone()));
        node.lose_power();
        node.recover().unwrap();
        node.open(0).unwrap();
        assert!([whole, damaged].contains(&node.fs.bytes(&first_segment())));
        assert!(
            !node
                .fs
                .list(&path("t-0"))
                .unwrap()
                .contains(&"patch".into())
        );
    });
}

#[test]
fn the_cleaner_names_the_segment_in_which_it_meets_damage_and_goes_on_after_a_patch() {
    let node = filled(0, EAGER, 1 << 20);
    let whole = node.fs.bytes(&first_segment());
    node.fs.damage(&first_segment(), |bytes| bytes[70] ^= 1);
    node.first(async |client| client.compact().await).unwrap();
    assert_eq!(node.clients[0].log.take_suspect(), Some(Offset(0)));
    heal(&node, &whole);
    compact(&node);
    assert_eq!(node.metrics.compaction_passes.get(), 1);
}

#[test]
fn a_file_is_read_without_a_broker_up_to_its_damage() {
    let mut bytes = filled(0, EAGER, 1 << 20).fs.bytes(&first_segment());
    let (sizes, dir) = (sizes(&bytes), tempfile::tempdir().unwrap());
    let file = segment_path(dir.path(), Offset(0), LOG);
    let walk = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        let (mut reader, mut sizes) = (SegmentReader::open(&file)?, Vec::new());
        while let Some(batch) = reader.next_batch()? {
            sizes.push(batch.bytes.len());
        }
        Ok::<_, StorageError>(sizes)
    };
    assert_eq!(walk(&bytes).unwrap(), sizes);
    bytes[sizes[0] + 70] ^= 1;
    let error = walk(&bytes).unwrap_err().to_string();
    assert!(error.contains(&format!("at byte {}:", sizes[0])), "{error}");
}
