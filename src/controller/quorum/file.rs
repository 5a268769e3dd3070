//! The file format of the metadata log and its snapshot: two headers, then checksummed frames.
//!
//! A header holds the length up to which the file has been acknowledged, and is advanced only
//! after the frames are flushed. That is what tells a torn tail (past the length: cut) from
//! damage (before it: reported), even in the last frame. A power loss may ruin any block that is
//! being written, so the headers take turns and each append begins a block. Every call here blocks.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, BufMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::runtime::{Access, BLOCK, File, FileSystem};

const MAGIC: [u8; 8] = *b"BOBBINMD";
const VERSION: u32 = 2;
/// Magic, version, acknowledged length, checksum. Version 1 has one, and its frames follow at once.
const HEADER_BYTES: usize = 8 + 4 + 8 + 4;
const HEADERS: [usize; 2] = [0, BLOCK];
const BODY: usize = 2 * BLOCK;
/// Set in the length of a frame that only fills its block.
const FILLER: u32 = 1 << 31;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(
        "cannot use {path:?}: {cause}; check the disk, its free space and the permissions, or \
         set metadata.log.dir to another directory"
    )]
    Io { path: PathBuf, cause: io::Error },
    #[error(
        "{path:?} is damaged at byte {position}: {what}. It was left as it is; restore its \
         directory from a backup"
    )]
    Damaged {
        path: PathBuf,
        position: usize,
        what: &'static str,
    },
    #[error(
        "{path:?} has format version {version} and this Bobbin reads up to {VERSION}; run the \
         release that wrote it, or a later one"
    )]
    Version { path: PathBuf, version: u32 },
    #[error(
        "{path:?} is missing or older than the file beside it; restore its directory from a backup"
    )]
    Missing { path: PathBuf },
}

impl FileError {
    pub fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io {
            path: path.to_owned(),
            cause,
        }
    }
}

/// An open file. Writing consumes it and a failure does not give it back: after a failed flush
/// the kernel calls the pages clean, so a second flush would succeed and prove nothing.
pub struct FrameFile {
    file: Arc<dyn File>,
    length: u64,
    /// The header that is behind, as a place in [`HEADERS`].
    spare: usize,
}

/// Where a file is.
#[derive(Clone)]
pub struct Place {
    pub fs: Arc<dyn FileSystem>,
    pub path: PathBuf,
}

impl Place {
    pub fn exists(&self) -> Result<bool, FileError> {
        match self.fs.open(&self.path, Access::Read) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            opened => opened.map(|_| true).map_err(FileError::io(&self.path)),
        }
    }

    /// Creates a directory here, so that it survives a power loss.
    pub fn create_directory(&self) -> Result<(), FileError> {
        let created = self.fs.create_dir(&self.path);
        (created.and_then(|()| self.flush_name())).map_err(FileError::io(&self.path))
    }

    pub fn join(&self, name: &str) -> Self {
        Self {
            fs: self.fs.clone(),
            path: self.path.join(name),
        }
    }

    /// Puts a file with these bytes here. A crash leaves the old file or the new one.
    pub fn replace(&self, bytes: &[u8]) -> Result<Arc<dyn File>, FileError> {
        let replace = || {
            let temporary = self.path.with_extension("tmp");
            let file = self.fs.open(&temporary, Access::Write)?;
            file.set_size(0)?;
            file.write_all_at(bytes, 0)?;
            file.flush()?;
            self.fs.rename(&temporary, &self.path)?;
            self.flush_name()?;
            Ok(file)
        };
        replace().map_err(FileError::io(&self.path))
    }

    fn flush_name(&self) -> io::Result<()> {
        self.fs.flush_dir(self.path.parent().unwrap_or(&self.path))
    }
}

impl FrameFile {
    /// Puts a file with these frames at `place`. A crash leaves the old file or the new one.
    pub fn replace<T: Serialize>(place: &Place, frames: &[T]) -> Result<Self, FileError> {
        let body = encode(frames).map_err(FileError::io(&place.path))?;
        Self::create(place, body)
    }

    fn create(place: &Place, frames: Vec<u8>) -> Result<Self, FileError> {
        let body = fill_block(frames);
        let length = (BODY + body.len()) as u64;
        let file = place.replace(&[header(length), header(length), body].concat())?;
        Ok(Self {
            file,
            length,
            spare: 0,
        })
    }

    /// Reads the acknowledged frames and cuts what follows them. `None` if there is no file.
    pub fn open<T: DeserializeOwned>(place: &Place) -> Result<Option<(Self, Vec<T>)>, FileError> {
        if !place.exists()? {
            return Ok(None);
        }
        let path = &place.path;
        let read = || {
            let file = place.fs.open(path, Access::Write)?;
            let mut bytes = vec![0; file.size()? as usize];
            file.read_exact_at(&mut bytes, 0)?;
            Ok((file, bytes))
        };
        let (file, bytes) = read().map_err(FileError::io(path))?;
        let (body, spare) = acknowledged(path, &bytes)?;
        let (length, frames) = (body.end, decode(path, &bytes[..body.end], body.start)?);
        let Some(spare) = spare else {
            return Ok(Some((Self::create(place, bytes[body].to_vec())?, frames)));
        };
        if length < bytes.len() {
            let bytes = bytes.len() - length;
            tracing::info!(?path, bytes, "cutting a write that was never acknowledged");
        }

        // Readable is not durable: the last process may have died before its flush.
        let length = length as u64;
        (file.set_size(length))
            .and_then(|()| file.flush())
            .and_then(|()| place.flush_name())
            .map_err(FileError::io(path))?;
        Ok(Some((
            Self {
                file,
                length,
                spare,
            },
            frames,
        )))
    }

    /// Adds all of the frames durably, or none.
    pub fn append<T: Serialize>(mut self, frames: &[T]) -> io::Result<Self> {
        let body = fill_block(encode(frames)?);
        self.file.write_all_at(&body, self.length)?;
        self.file.flush()?;
        self.length += body.len() as u64;
        self.file
            .write_all_at(&header(self.length), HEADERS[self.spare] as u64)?;
        self.file.flush()?;
        self.spare ^= 1;
        Ok(self)
    }

    pub fn length(&self) -> u64 {
        self.length
    }
}

fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

fn header(length: u64) -> Vec<u8> {
    let mut header = MAGIC.to_vec();
    header.put_u32(VERSION);
    header.put_u64(length);
    header.put_u32(checksum(&header));
    header.resize(BLOCK, 0);
    header
}

fn fill_block(mut frames: Vec<u8>) -> Vec<u8> {
    let start = frames.len();
    let zeroes = (start + 8).next_multiple_of(BLOCK) - (start + 8);
    frames.put_u32(FILLER | zeroes as u32);
    frames.put_bytes(0, zeroes);
    frames.put_u32(checksum(&frames[start..]));
    frames
}

fn encode<T: Serialize>(frames: &[T]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for frame in frames {
        let start = bytes.len();
        let payload = postcard::to_stdvec(frame).map_err(io::Error::other)?;
        bytes.put_i32(payload.len().try_into().map_err(io::Error::other)?);
        bytes.put_slice(&payload);
        bytes.put_u32(checksum(&bytes[start..]));
    }
    Ok(bytes)
}

fn damaged(path: &Path, position: usize, what: &'static str) -> FileError {
    FileError::Damaged {
        path: path.to_owned(),
        position,
        what,
    }
}

/// The first `length` bytes, if their checksum follows them.
fn checked(bytes: &[u8], length: usize) -> Option<&[u8]> {
    let (content, mut rest) = bytes.split_at_checked(length)?;
    (rest.try_get_u32().ok()? == checksum(content)).then_some(content)
}

/// Where the acknowledged frames are, and the header to write next. Without one, the file must be
/// written anew.
fn acknowledged(path: &Path, bytes: &[u8]) -> Result<(Range<usize>, Option<usize>), FileError> {
    let read = |at| {
        let mut fields = checked(bytes.get(at..)?, HEADER_BYTES - 4)?.strip_prefix(&MAGIC)?;
        Some((fields.get_u32(), fields.get_u64() as usize))
    };
    let (body, spare) = match HEADERS.map(read) {
        [Some((1, length)), _] => (HEADER_BYTES..length, None),
        [Some((version, _)), _] | [_, Some((version, _))] if version != VERSION => {
            let path = path.to_owned();
            return Err(FileError::Version { path, version });
        }
        [Some((_, first)), Some((_, second))] => {
            (BODY..first.max(second), Some(usize::from(second < first)))
        }
        // The other may have been the later one. All frames were flushed before it was written.
        [Some((_, length)), None] | [None, Some((_, length))] => {
            (BODY..length.max(bytes.len()), None)
        }
        [None, None] => return Err(damaged(path, 0, "no header is valid")),
    };
    match bytes.get(body.clone()) {
        Some(_) => Ok((body, spare)),
        None => Err(damaged(
            path,
            bytes.len(),
            "it ends inside acknowledged data",
        )),
    }
}

fn decode<T: DeserializeOwned>(
    path: &Path,
    bytes: &[u8],
    mut position: usize,
) -> Result<Vec<T>, FileError> {
    let mut frames = Vec::new();
    while position < bytes.len() {
        let rest = &bytes[position..];
        let length = rest
            .first_chunk()
            .map_or(0, |&field| u32::from_be_bytes(field));
        let frame = checked(rest, 4 + (length & !FILLER) as usize)
            .ok_or_else(|| damaged(path, position, "an acknowledged entry fails its checksum"))?;
        if length & FILLER == 0 {
            let unknown = "an entry is of a kind that this release of Bobbin does not know";
            let entry = postcard::from_bytes(&frame[4..]);
            frames.push(entry.map_err(|_| damaged(path, position, unknown))?);
        }
        position += frame.len() + 4;
    }
    Ok(frames)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::TempDir;

    use super::super::tests::place;
    use super::*;

    fn read(path: &Path) -> Result<Vec<String>, FileError> {
        Ok(FrameFile::open(&place(path))?.expect("the file exists").1)
    }

    /// A file's path, and its bytes before and after its last append.
    fn small_file() -> (TempDir, PathBuf, Vec<u8>, Vec<u8>) {
        let dir = TempDir::new().unwrap();
        let path = dir.path().join("log");
        let file = FrameFile::replace(&place(&path), &["one"]).unwrap();
        let file = file.append(&["two"]).unwrap();
        let before = fs::read(&path).unwrap();
        file.append(&["three", "four"]).unwrap();
        let after = fs::read(&path).unwrap();
        (dir, path, before, after)
    }

    /// Leaves out the middle of each block, which has only zeroes.
    fn places(all: Range<usize>) -> impl Iterator<Item = usize> {
        all.filter(|at| !(40..BLOCK - 8).contains(&(at % BLOCK)))
    }

    fn assert_reported_and_kept(path: &Path, bytes: &[u8]) {
        fs::write(path, bytes).unwrap();
        let outcome = read(path);
        assert!(
            matches!(outcome, Err(FileError::Damaged { .. })),
            "{outcome:?}"
        );
        assert_eq!(fs::read(path).unwrap(), bytes);
    }

    #[test]
    fn appended_frames_are_read_back() {
        let (_dir, path, ..) = small_file();
        assert_eq!(read(&path).unwrap(), ["one", "two", "three", "four"]);
    }

    #[test]
    fn an_append_torn_at_any_byte_is_cut_and_the_file_goes_on() {
        let (_dir, path, before, after) = small_file();
        for end in places(before.len()..after.len() + 1) {
            for filler in [0, after.len() - end] {
                let torn = [&before, &after[before.len()..end], &vec![0; filler]].concat();
                fs::write(&path, torn).unwrap();
                let (file, _) = FrameFile::open::<String>(&place(&path)).unwrap().unwrap();
                assert_eq!(fs::read(&path).unwrap(), before);
                file.append(&["next"]).unwrap();
                assert_eq!(read(&path).unwrap(), ["one", "two", "next"]);
            }
        }
    }

    #[test]
    fn acknowledged_data_truncated_at_any_byte_is_reported() {
        let (_dir, path, _, bytes) = small_file();
        for end in places(0..bytes.len()) {
            assert_reported_and_kept(&path, &bytes[..end]);
        }
    }

    #[test]
    fn any_flipped_bit_in_acknowledged_data_is_reported() {
        let (_dir, path, _, bytes) = small_file();
        for bit in places(BODY..bytes.len()).flat_map(|at| 8 * at..8 * at + 8) {
            let mut bytes = bytes.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert_reported_and_kept(&path, &bytes);
        }
    }

    #[test]
    fn one_ruined_header_loses_nothing_and_two_are_reported() {
        let (_dir, path, _, mut both) = small_file();
        let whole = both.clone();
        for at in HEADERS {
            let mut bytes = whole.clone();
            bytes[at..at + BLOCK].fill(7);
            both[at..at + BLOCK].fill(7);
            fs::write(&path, bytes).unwrap();
            let (file, _) = FrameFile::open::<String>(&place(&path)).unwrap().unwrap();
            file.append(&["next"]).unwrap();
            assert_eq!(
                read(&path).unwrap(),
                ["one", "two", "three", "four", "next"]
            );
        }
        assert_reported_and_kept(&path, &both);
    }

    #[test]
    fn an_append_rewrites_only_the_header_that_is_behind() {
        let (_dir, _, before, after) = small_file();
        assert_eq!(before.len() % BLOCK, 0);
        let blocks = before.chunks(BLOCK).zip(after.chunks(BLOCK));
        let is_kept = Vec::from_iter(blocks.map(|(old, new)| old == new));
        assert_eq!(is_kept, [true, false, true, true]);
    }

    #[test]
    fn a_later_format_is_refused_by_its_version() {
        let (_dir, path, _, mut bytes) = small_file();
        bytes[8..12].copy_from_slice(&3u32.to_be_bytes());
        let sum = checksum(&bytes[..20]);
        bytes[20..24].copy_from_slice(&sum.to_be_bytes());
        fs::write(&path, bytes).unwrap();
        assert!(matches!(
            read(&path),
            Err(FileError::Version { version: 3, .. })
        ));
    }

    #[test]
    fn a_replacement_that_was_cut_short_leaves_the_old_file() {
        let (_dir, path, ..) = small_file();
        fs::write(path.with_extension("tmp"), [7; 500]).unwrap();
        assert_eq!(read(&path).unwrap().len(), 4);
        FrameFile::replace(&place(&path), &["new"]).unwrap();
        assert_eq!(read(&path).unwrap(), ["new"]);
    }
}
