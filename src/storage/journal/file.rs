//! A journal's file: two copies of the superblock, then the ring. These calls block.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::frame::Place;
use crate::model::CoreIndex;
use crate::runtime::{Access, Aligned, BLOCK, File, FileSystem, Space};
use crate::storage::error::{Context, Result, StorageError};
use crate::storage::format::{Format, MAX_NUMBER, draft_path, publish_draft};
use crate::storage::layout::BLOCK_BYTES;

/// Where the copies are. One is written after the other, so that a crash leaves a whole one.
pub const SUPERBLOCKS: [u64; 2] = [0, BLOCK_BYTES];

pub const RING_START: u64 = 2 * BLOCK_BYTES;

/// The default size of a journal, where `journals` of them share a file system.
pub fn journal_bytes_for(space: Space, journals: usize) -> u64 {
    (space.total / 16 / journals as u64).clamp(8 << 20, 256 << 20)
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Superblock {
    /// The size of the ring.
    pub capacity: u64,
    /// The ring is written up to here, so the file system has nothing to update when it is again.
    pub prepared: u64,
    /// The salt of the frames that count. Without one the journal is retired, and none does.
    pub salt: Option<u64>,
    /// The oldest frame that is needed.
    pub head: Place,
}

impl Format for Superblock {
    const MAGIC: [u8; 4] = *b"BOBJ";
    const VERSION: u16 = 1;

    fn is_sound(&self) -> bool {
        let places = [self.capacity, self.prepared, self.head.position];
        (places.iter()).all(|place| place.is_multiple_of(BLOCK_BYTES) && *place < MAX_NUMBER)
            && self.capacity >= self.prepared.max(1)
            && self.head.seq < MAX_NUMBER
    }
}

#[derive(Clone)]
pub struct JournalFile {
    pub(in crate::storage) file: Arc<dyn File>,
    pub(in crate::storage) path: PathBuf,
    pub(in crate::storage) superblock: Superblock,
}

impl JournalFile {
    pub(in crate::storage) fn path(root: &Path, core: CoreIndex) -> PathBuf {
        // No partition's directory has such a name: theirs end in a dash and a number.
        root.join(format!("core{core}.journal"))
    }

    pub(in crate::storage) fn open(fs: &dyn FileSystem, path: &Path) -> Result<Self> {
        // Opening for writing would create a file that is missing.
        fs.open(path, Access::Read).to("open", path)?;
        let file = fs
            .open(path, Access::WriteDirect)
            .to("open for direct I/O", path)?;
        // What a killed process wrote can be read, but may yet be lost. Nothing may rest on it,
        // not even the superblock's word that there is nothing to do, before it is flushed.
        file.flush().to("flush", path)?;
        let (journal, copies) = Self::read(file, path)?;
        // The next update may tear the first copy, and the second must then stand in.
        if !copies[BLOCK..].starts_with(&journal.superblock.encode()) {
            journal.write_copy(&journal.superblock, SUPERBLOCKS[1])?;
        }
        Ok(journal)
    }

    /// Opens it only to read.
    pub(in crate::storage) fn inspect(fs: &dyn FileSystem, path: &Path) -> Result<Self> {
        let file = fs.open(path, Access::Read).to("open", path)?;
        Ok(Self::read(file, path)?.0)
    }

    /// Also returns both copies of the superblock.
    fn read(file: Arc<dyn File>, path: &Path) -> Result<(Self, Aligned)> {
        let mut copies = Aligned::new(2 * BLOCK);
        file.read_exact_at(&mut copies, 0).to("read", path)?;
        // The first copy is never older than the second, and nothing rests on it before both are.
        let superblock = Superblock::decode(&copies[..BLOCK], path)
            .or_else(|error| Superblock::decode(&copies[BLOCK..], path).or(Err(error)))?;
        if file.size().to("read", path)? < RING_START + superblock.capacity {
            return Err(StorageError::damaged(path, "it ends too early"));
        }
        let journal = Self {
            file,
            path: path.into(),
            superblock,
        };
        Ok((journal, copies))
    }

    /// Puts a retired journal of `bytes` in place of any at `path`. The name is not flushed yet.
    pub(in crate::storage) fn create(fs: &dyn FileSystem, path: &Path, bytes: u64) -> Result<Self> {
        let draft = draft_path(path);
        fs.remove_file(&draft).if_present("remove", &draft)?;
        let file = fs
            .open(&draft, Access::WriteDirect)
            .to("create for direct I/O", &draft)?;
        let superblock = Superblock {
            capacity: Self::capacity_of(bytes),
            prepared: 0,
            salt: None,
            head: Place::default(),
        };
        file.allocate(RING_START + superblock.capacity)
            .to("reserve space for", path)?;
        let path = path.to_owned();
        let mut journal = Self {
            file,
            path,
            superblock,
        };
        journal.update(superblock)?;
        publish_draft(fs, &journal.path)?;
        Ok(journal)
    }

    pub(in crate::storage) fn capacity_of(bytes: u64) -> u64 {
        bytes - bytes % BLOCK_BYTES
    }

    fn update(&mut self, superblock: Superblock) -> Result<()> {
        for position in SUPERBLOCKS {
            self.write_copy(&superblock, position)?;
        }
        self.superblock = superblock;
        Ok(())
    }

    fn write_copy(&self, superblock: &Superblock, position: u64) -> Result<()> {
        let bytes = superblock.encode();
        let mut block = Aligned::new(BLOCK);
        block[..bytes.len()].copy_from_slice(&bytes);
        self.file
            .write_all_at(&block, position)
            .to("write", &self.path)?;
        self.file.flush().to("flush", &self.path)
    }

    /// Voids every frame. With a salt, the journal then takes new ones.
    pub(in crate::storage) fn restart(&mut self, salt: Option<u64>) -> Result<()> {
        let head = Place::default();
        self.update(Superblock {
            salt,
            head,
            ..self.superblock
        })
    }
}
