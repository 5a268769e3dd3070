//! Record batches in Kafka's v2 format. No I/O.
//!
//! A batch is a [`Header`] followed by its records, which may be compressed as a whole. The broker
//! calls [`validate`] once on what a producer sent, stamps the header and stores the rest as it
//! came, unless the topic asks for a [`Recompression`].
//! [`verify`], [`find_by_time`] and [`for_each_record`] read stored batches, and
//! [`Builder`] and [`Filling`] write new ones.

mod builder;
mod codec;
mod control;
mod cursor;
mod decompress;
mod filling;
mod header;
mod recompress;
mod record;
mod refusal;
mod sieve;
mod spool;
mod stored;
mod validate;

pub use builder::{Builder, Entry, Producer, restamp, restamped};
pub use codec::{Codec, Compression};
pub use control::{Identity, Marker, Outcome};
pub use cursor::{Cursor, Headers, Located, decompress_into};
pub use decompress::{MAX_DECOMPRESSED_BYTES, free_decoders};
pub use filling::{Filling, NO_HEADERS, assign, halve, put_header, put_header_count};
pub use header::{HEADER_BYTES, Header};
pub use recompress::Recompression;
pub use refusal::{BadRecord, Damage, MAX_RECORD_ERRORS, RecordFault, Refusal};
pub use sieve::{Sieve, Sifted};
pub use spool::Spool;
pub use stored::{Record, find_by_time, for_each_record, split, verify};
pub use validate::{Rules, Valid, validate};

/// The checksum of batches: CRC-32 with the Castagnoli polynomial.
#[inline]
pub fn crc32c(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

#[cfg(test)]
mod tests;
