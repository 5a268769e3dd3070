//! Storing a batch in another codec than its producer's. The records pass through a chunk at a
//! time, so the memory that it takes does not depend on how far they expand.

use std::io::{self, Write};

use zstd::zstd_safe::CParameter;

use super::codec::{gzip_encoder, lz4_encoder};
use super::decompress::{XERIAL_MAGIC, with_stream};
use super::{Codec, Compression, Damage, HEADER_BYTES, Header, Refusal};

/// As in Kafka's own snappy streams.
const SNAPPY_BLOCK_BYTES: usize = 32 << 10;

/// The encoder's tables grow with its window: the highest level takes some 35 MiB at this size.
const ZSTD_WINDOW_LOG: u32 = 21;

/// More bytes of records, or a higher zstd level, take too long for a core's turn.
const MAX_QUICK_BYTES: usize = 32 << 10;
const MAX_QUICK_LEVEL: i32 = 9;

/// The work of recompressing one valid batch.
#[derive(Clone, Copy, Debug)]
pub struct Recompression {
    header: Header,
    target: Compression,
    /// `max.message.bytes`, which holds for the outcome too.
    max_bytes: usize,
    /// The size of the records, if it is small.
    plain_bytes: Option<usize>,
}

impl Recompression {
    pub fn new(
        header: Header,
        body: &[u8],
        target: Compression,
        max_bytes: usize,
    ) -> Result<Self, Damage> {
        let counted = count_past(header.codec(), body, MAX_QUICK_BYTES)?;
        let plain_bytes = (counted <= MAX_QUICK_BYTES).then_some(counted);
        Ok(Self {
            header,
            target,
            max_bytes,
            plain_bytes,
        })
    }

    /// Whether [`Self::run`] takes less than about a millisecond.
    pub fn is_quick(&self) -> bool {
        self.plain_bytes.is_some() && self.target.level <= MAX_QUICK_LEVEL
    }

    /// The new header and body.
    pub fn run(self, body: &[u8]) -> Result<(Header, Vec<u8>), Refusal> {
        let mut out = Capped {
            bytes: Vec::new(),
            max: self.max_bytes.saturating_sub(HEADER_BYTES),
        };
        // The body was read before, so only the cap can stop this.
        self.encode(body, &mut out)
            .map_err(|_| Refusal::TooLargeRecompressed {
                codec: self.target.codec,
                max: self.max_bytes,
            })?;
        let mut header = self.header;
        header.replace_body(self.target.codec, &out.bytes);
        Ok((header, out.bytes))
    }

    fn encode(&self, body: &[u8], out: &mut Capped) -> io::Result<()> {
        let copy = |to: &mut dyn Write| {
            let mut written = Ok(());
            let write = |chunk: &[u8]| {
                written = to.write_all(chunk);
                written.is_ok()
            };
            for_each_chunk(self.header.codec(), body, write).map_err(io::Error::other)?;
            written
        };
        let level = self.target.level;
        match self.target.codec {
            Codec::None => copy(out)?,
            Codec::Gzip => {
                let mut encoder = gzip_encoder(out, level);
                copy(&mut encoder)?;
                encoder.finish()?;
            }
            Codec::Snappy => {
                // The magic, the format's version, and the oldest version that can read it.
                out.write_all(&[XERIAL_MAGIC, &[0, 0, 0, 1, 0, 0, 0, 1]].concat())?;
                copy(&mut SnappyBlocks(snap::raw::Encoder::new(), out))?;
            }
            Codec::Lz4 => {
                let mut encoder = lz4_encoder(out);
                copy(&mut encoder)?;
                encoder.finish()?;
            }
            Codec::Zstd => {
                let mut encoder = zstd::Encoder::new(out, level)?;
                encoder.set_parameter(CParameter::WindowLog(ZSTD_WINDOW_LOG))?;
                // Only with the size does zstd fit its tables to the window and the input.
                let count = || count_past(self.header.codec(), body, usize::MAX);
                let size = self.plain_bytes.map_or_else(count, Ok);
                encoder.set_pledged_src_size(Some(size.map_err(io::Error::other)? as u64))?;
                copy(&mut encoder)?;
                encoder.finish()?;
            }
        }
        Ok(())
    }
}

/// Counts the decompressed bytes, but stops once there are more than `enough`.
fn count_past(codec: Codec, body: &[u8], enough: usize) -> Result<usize, Damage> {
    let mut bytes = 0;
    for_each_chunk(codec, body, |chunk| {
        bytes += chunk.len();
        bytes <= enough
    })?;
    Ok(bytes)
}

/// Shows `visit` the decompressed records, for as long as it returns `true`.
fn for_each_chunk(
    codec: Codec,
    body: &[u8],
    mut visit: impl FnMut(&[u8]) -> bool,
) -> Result<(), Damage> {
    if codec == Codec::None {
        visit(body);
        return Ok(());
    }
    with_stream(codec, body, |mut stream| {
        while stream.next_chunk()?.is_some_and(&mut visit) {}
        Ok(())
    })
}

struct Capped {
    bytes: Vec<u8>,
    max: usize,
}

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.max {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The blocks of xerial's framing, each after its length.
struct SnappyBlocks<'a>(snap::raw::Encoder, &'a mut Capped);

impl Write for SnappyBlocks<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(SNAPPY_BLOCK_BYTES);
        let block = self.0.compress_vec(&bytes[..taken])?;
        self.1.write_all(&(block.len() as u32).to_be_bytes())?;
        self.1.write_all(&block)?;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::{Builder, Producer, verify};
    use crate::model::{ProducerId, Timestamp};

    /// About 300 KB of records, which span several chunks and blocks.
    fn batch(codec: Codec) -> Vec<u8> {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut builder = Builder::new(codec);
        builder.producer(Producer {
            id: ProducerId(3),
            epoch: 1,
            base_sequence: 9,
        });
        for ms in 0..1000 {
            let value = format!("word {} ", rng.u8(..)).repeat(rng.usize(..70));
            builder.record(Timestamp(ms), Some(b"key"), Some(value.as_bytes()));
        }
        builder.finish()
    }

    fn recompressed(
        batch: &[u8],
        codec: Codec,
        level: i32,
        max: usize,
    ) -> Result<Vec<u8>, Refusal> {
        let (header, body) = (Header::parse(batch).unwrap(), &batch[HEADER_BYTES..]);
        let work = Recompression::new(header, body, Compression { codec, level }, max)?;
        let (header, body) = work.run(body)?;
        Ok([header.as_bytes(), &body[..]].concat())
    }

    #[test]
    fn every_pair_of_codecs_keeps_the_records_and_the_producer() {
        let plain = batch(Codec::None);
        for (from, to) in Codec::ALL
            .into_iter()
            .flat_map(|a| Codec::ALL.map(|b| (a, b)))
        {
            let stored = recompressed(&batch(from), to, -1, 1 << 20).unwrap();
            assert_eq!(verify(&stored).unwrap().codec(), to);
            let back = recompressed(&stored, Codec::None, 0, 1 << 20).unwrap();
            assert!(back == plain, "{from} to {to}");
        }
    }

    #[test]
    fn the_limit_holds_for_the_outcome_to_the_byte() {
        let source = batch(Codec::Zstd);
        for codec in Codec::ALL {
            let size = recompressed(&source, codec, 1, 1 << 20).unwrap().len();
            assert!(recompressed(&source, codec, 1, size).is_ok());
            let max = size - 1;
            let refused = recompressed(&source, codec, 1, max);
            assert_eq!(refused, Err(Refusal::TooLargeRecompressed { codec, max }));
        }
    }

    #[test]
    fn a_higher_level_gives_a_smaller_batch() {
        let source = batch(Codec::None);
        let size = |codec, level| recompressed(&source, codec, level, 1 << 20).unwrap().len();
        assert!(size(Codec::Gzip, 9) < size(Codec::Gzip, 1));
        assert!(size(Codec::Zstd, 9) < size(Codec::Zstd, -100));
    }
}
