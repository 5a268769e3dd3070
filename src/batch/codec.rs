//! The ways in which a batch's records can be compressed, and their encoders.

use std::{fmt, io, io::Write, str::FromStr};

use flate2::write::GzEncoder;
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};

/// The discriminant is the id in a batch's attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Codec {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// As in a producer's `compression.type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }

    #[inline]
    pub(super) fn from_id(id: u8) -> Option<Self> {
        Self::ALL.get(usize::from(id)).copied()
    }

    /// Appends the compressed form of `records`, at the codec's default level.
    pub(super) fn compress(self, records: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        Compression::from(self).compress(records, out)
    }
}

/// How a producer sends its batches, or a topic stores them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compression {
    pub codec: Codec,
    /// For gzip, where -1 is the default, and zstd.
    pub level: i32,
}

impl From<Codec> for Compression {
    fn from(codec: Codec) -> Self {
        let level = match codec {
            Codec::Zstd => zstd::DEFAULT_COMPRESSION_LEVEL,
            _ => -1,
        };
        Self { codec, level }
    }
}

impl Compression {
    /// Appends the compressed form of `records`.
    pub(super) fn compress(self, records: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self.codec {
            Codec::None => out.extend_from_slice(records),
            Codec::Gzip => {
                let mut encoder = gzip_encoder(out, self.level);
                encoder.write_all(records)?;
                encoder.finish()?;
            }
            Codec::Snappy => out.extend(snap::raw::Encoder::new().compress_vec(records)?),
            Codec::Lz4 => {
                let mut encoder = lz4_encoder(out);
                encoder.write_all(records)?;
                encoder.finish()?;
            }
            Codec::Zstd => out.extend(zstd::bulk::compress(records, self.level)?),
        }
        Ok(())
    }
}

pub(super) fn gzip_encoder<W: Write>(out: W, level: i32) -> GzEncoder<W> {
    let level = u32::try_from(level).map(flate2::Compression::new);
    GzEncoder::new(out, level.unwrap_or_default())
}

pub(super) fn lz4_encoder<W: Write>(out: W) -> FrameEncoder<W> {
    FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), out)
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Codec {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|codec| codec.name().eq_ignore_ascii_case(name.trim()))
            .ok_or("expected none, gzip, snappy, lz4 or zstd")
    }
}
