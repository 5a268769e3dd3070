//! A compressed batch's records as a stream, decoded a chunk at a time into a per-thread buffer.

mod lz4;
mod snappy;

use std::{cell::RefCell, io::Read};

use flate2::bufread::MultiGzDecoder;
use zstd::zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer, ResetDirective};

pub(super) use self::snappy::XERIAL_MAGIC;
use super::{Codec, Damage, record::Input};

/// A batch whose records decompress to more is refused as too large, which bounds the time that
/// it costs. A batch of Kafka's default largest size would have to shrink 256 times.
pub const MAX_DECOMPRESSED_BYTES: usize = 256 << 20;

/// A zstd frame that asks for a window above 128 MiB cannot be decoded. That is what the highest
/// level asks for, and what Kafka accepts; only the part that is written to takes up memory.
const MAX_ZSTD_WINDOW_LOG: u32 = 27;

/// A buffer or zstd context that a batch has made larger than this is freed after that batch.
const MAX_KEPT_BYTES: usize = 10 << 20;

/// How much gzip and zstd decode at once. The other codecs decode a block of the producer's.
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Default)]
struct Scratch {
    chunk: Vec<u8>,
    zstd: Option<DCtx<'static>>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// For a thread that is one of many, and may not decompress again for long.
pub fn free_decoders() {
    SCRATCH.take();
}

/// Runs `read` on the decompressed form of `body`.
pub(super) fn with_stream<T>(
    codec: Codec,
    body: &[u8],
    read: impl FnOnce(Stream<'_>) -> Result<T, Damage>,
) -> Result<T, Damage> {
    SCRATCH.with_borrow_mut(|Scratch { chunk, zstd }| {
        let result = read(Stream {
            codec,
            decoder: Decoder::new(codec, body, zstd).ok_or(Damage::Compression(codec))?,
            chunk,
            next: 0,
            end: 0,
            before_chunk: 0,
            max_bytes: MAX_DECOMPRESSED_BYTES,
        });
        if chunk.capacity() > MAX_KEPT_BYTES {
            *chunk = Vec::new();
        }
        zstd.take_if(|context| context.sizeof() > MAX_KEPT_BYTES);
        result
    })
}

pub(super) struct Stream<'a> {
    codec: Codec,
    decoder: Decoder<'a>,
    /// `next..end` is decoded and not yet passed.
    chunk: &'a mut Vec<u8>,
    next: usize,
    end: usize,
    before_chunk: usize,
    max_bytes: usize,
}

impl Stream<'_> {
    pub fn capped_at(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    pub fn into_vec(mut self) -> Result<Vec<u8>, Damage> {
        let mut all = Vec::new();
        while let Some(chunk) = self.next_chunk()? {
            all.extend_from_slice(chunk);
        }
        Ok(all)
    }

    pub fn next_chunk(&mut self) -> Result<Option<&[u8]>, Damage> {
        Ok(self.refill()?.then(|| &self.chunk[..self.end]))
    }

    /// Replaces the chunk with the next one that is not empty, if there is one.
    #[inline(never)]
    fn refill(&mut self) -> Result<bool, Damage> {
        self.before_chunk += self.end;
        (self.next, self.end) = (0, 0);
        while self.end == 0 {
            match self.decoder.decode(self.chunk, self.max_bytes) {
                Some(Step::Decoded(count)) => self.end = count,
                Some(Step::End) => return Ok(false),
                Some(Step::TooLarge) => return Err(Damage::Expansion),
                None => return Err(Damage::Compression(self.codec)),
            }
        }
        if self.before_chunk + self.end > self.max_bytes {
            return Err(Damage::Expansion);
        }
        Ok(true)
    }
}

impl Input for Stream<'_> {
    type Bytes = ();

    #[inline(always)]
    fn byte(&mut self) -> Result<u8, Damage> {
        if self.at_end()? {
            return Err(Damage::MissingRecords);
        }
        self.next += 1;
        Ok(self.chunk[self.next - 1])
    }

    #[inline(always)]
    fn bytes(&mut self, mut count: usize) -> Result<(), Damage> {
        while count > self.end - self.next {
            count -= self.end - self.next;
            if !self.refill()? {
                return Err(Damage::MissingRecords);
            }
        }
        self.next += count;
        Ok(())
    }

    #[inline(always)]
    fn position(&self) -> usize {
        self.before_chunk + self.next
    }

    #[inline(always)]
    fn at_end(&mut self) -> Result<bool, Damage> {
        Ok(self.next == self.end && !self.refill()?)
    }
}

/// What a decoder did. It returns `None` for data that is not in its format.
enum Step {
    /// This many bytes, maybe none, are at the start of the chunk.
    Decoded(usize),
    /// The next block alone claims more than the cap.
    TooLarge,
    End,
}

enum Decoder<'a> {
    Gzip(Box<MultiGzDecoder<&'a [u8]>>),
    Snappy(snappy::Blocks<'a>),
    Lz4(lz4::Frame<'a>),
    Zstd {
        context: &'a mut DCtx<'static>,
        input: InBuffer<'a>,
        between_frames: bool,
    },
}

impl<'a> Decoder<'a> {
    fn new(codec: Codec, body: &'a [u8], zstd: &'a mut Option<DCtx<'static>>) -> Option<Self> {
        Some(match codec {
            Codec::None => unreachable!("uncompressed records are read in place"),
            Codec::Gzip => Self::Gzip(Box::new(MultiGzDecoder::new(body))),
            Codec::Snappy => Self::Snappy(snappy::Blocks::new(body)?),
            Codec::Lz4 => Self::Lz4(lz4::Frame::new(body)?),
            Codec::Zstd => {
                let context = zstd.get_or_insert_with(DCtx::create);
                context.reset(ResetDirective::SessionOnly).ok()?;
                let window = DParameter::WindowLogMax(MAX_ZSTD_WINDOW_LOG);
                context.set_parameter(window).ok()?;
                Self::Zstd {
                    context,
                    input: InBuffer::around(body),
                    between_frames: true,
                }
            }
        })
    }

    fn decode(&mut self, chunk: &mut Vec<u8>, max_bytes: usize) -> Option<Step> {
        match self {
            Self::Gzip(decoder) => match decoder.read(room(chunk, CHUNK_BYTES)).ok()? {
                0 => Some(Step::End),
                count => Some(Step::Decoded(count)),
            },
            Self::Snappy(blocks) => blocks.decode(chunk, max_bytes),
            Self::Lz4(frame) => frame.decode(chunk),
            Self::Zstd {
                context,
                input,
                between_frames,
            } => {
                let drained = input.pos() == input.src.len();
                if drained && *between_frames {
                    return Some(Step::End);
                }
                let mut output = OutBuffer::around(room(chunk, CHUNK_BYTES));
                *between_frames = context.decompress_stream(&mut output, input).ok()? == 0;
                let cut_short = drained && output.pos() == 0 && !*between_frames;
                (!cut_short).then_some(Step::Decoded(output.pos()))
            }
        }
    }
}

/// The chunk never shrinks, so that it is zeroed once and not for every batch.
fn room(chunk: &mut Vec<u8>, size: usize) -> &mut [u8] {
    if chunk.len() < size {
        *chunk = vec![0; size];
    }
    &mut chunk[..size]
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
