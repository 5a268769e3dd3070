//! The envelope of Bobbin's own small files, and the blocking calls that read and replace them.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Buf;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{Context, Result, StorageError};
use super::layout::BLOCK_BYTES;
use crate::batch::crc32c;
use crate::runtime::{Access, Aligned, BLOCK, File, FileSystem};

/// Checksum, length, magic and version.
const ENVELOPE_BYTES: usize = 14;

/// No stored count or offset is greater, so sums of them do not overflow.
pub(super) const MAX_NUMBER: u64 = 1 << 62;

/// Likewise for a count of 32 bits, which has room to rise for as long as a process lives.
pub(super) const MAX_COUNT: u32 = u32::MAX - (1 << 28);

pub(super) trait Format: Serialize + DeserializeOwned {
    const MAGIC: [u8; 4];
    const VERSION: u16;

    /// What an older version's fields lack at their end, encoded. `None` refuses the version.
    fn added_since(_version: u16) -> Option<Vec<u8>> {
        None
    }

    /// Whether the fields agree with each other, as far as the code that uses them counts on that.
    fn is_sound(&self) -> bool {
        true
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![0; 8];
        bytes.extend(Self::MAGIC);
        bytes.extend(Self::VERSION.to_le_bytes());
        let mut bytes = postcard::to_extend(self, bytes).expect("plain data");
        let length = u32::try_from(bytes.len()).expect("a small file");
        bytes[4..8].copy_from_slice(&length.to_le_bytes());
        let checksum = crc32c(&bytes[4..]);
        bytes[..4].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// Ignores what follows the envelope's length. `path` is for the error.
    fn decode(bytes: &[u8], path: &Path) -> Result<Self> {
        let damaged = || StorageError::damaged(path, "its checksum does not match");
        let mut envelope = bytes.get(..ENVELOPE_BYTES).ok_or_else(damaged)?;
        let (checksum, length) = (envelope.get_u32_le(), envelope.get_u32_le() as usize);
        let body = bytes.get(ENVELOPE_BYTES..length).ok_or_else(damaged)?;
        if checksum != crc32c(&bytes[4..length]) {
            return Err(damaged());
        }
        if envelope.get_u32().to_be_bytes() != Self::MAGIC {
            return Err(StorageError::damaged(path, "it is another kind of file"));
        }
        let version = envelope.get_u16_le();
        let completed;
        let body = if version == Self::VERSION {
            body
        } else if let Some(added) = Self::added_since(version) {
            completed = [body, &added].concat();
            &completed
        } else {
            let path = path.into();
            return Err(StorageError::Version { path, version });
        };
        let decoded =
            postcard::from_bytes(body).map_err(|error| StorageError::damaged(path, error));
        let unsound = || StorageError::damaged(path, "its fields contradict each other");
        Some(decoded?).filter(Self::is_sound).ok_or_else(unsound)
    }

    fn load(fs: &dyn FileSystem, path: &Path) -> Result<Option<Self>> {
        let Some(file) = fs.open(path, Access::Read).if_present("open", path)? else {
            return Ok(None);
        };
        let mut bytes = vec![0; file.size().to("read", path)? as usize];
        file.read_exact_at(&mut bytes, 0).to("read", path)?;
        Self::decode(&bytes, path).map(Some)
    }

    /// Replaces the file atomically and durably.
    fn save(&self, fs: &dyn FileSystem, path: &Path) -> Result<()> {
        let draft = write_draft(fs, path, &self.encode())?;
        draft.flush().to("flush", path)?;
        publish_draft(fs, path)?;
        let dir = path.parent().expect("a file in a directory");
        fs.flush_dir(dir).to("flush", dir)
    }
}

pub(super) fn draft_path(path: &Path) -> PathBuf {
    path.with_added_extension("new")
}

/// Writes the next content of `path` beside it. Flush that, then call [`publish_draft`].
pub(super) fn write_draft(
    fs: &dyn FileSystem,
    path: &Path,
    bytes: &[u8],
) -> Result<std::sync::Arc<dyn File>> {
    let path = draft_path(path);
    let file = fs.open(&path, Access::Write).to("create", &path)?;
    file.write_all_at(bytes, 0).to("write", &path)?;
    Ok(file)
}

pub(super) fn publish_draft(fs: &dyn FileSystem, path: &Path) -> Result<()> {
    fs.rename(&draft_path(path), path).to("replace", path)
}

/// Reads from the start of the block that holds `end` up to `end`, past the page cache.
pub(super) fn read_partial_block(fs: &dyn FileSystem, path: &Path, end: u64) -> Result<Vec<u8>> {
    let wanted = end % BLOCK_BYTES;
    if wanted == 0 {
        return Ok(Vec::new());
    }
    let file = fs.open(path, Access::ReadDirect).to("open", path)?;
    let mut block = Aligned::new(BLOCK);
    let read = file.read_at(&mut block, end - wanted).to("read", path)?;
    let bytes = block[..read].get(..wanted as usize).map(<[u8]>::to_vec);
    let bytes = bytes.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof));
    bytes.to("read", path)
}
