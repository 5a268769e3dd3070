//! The walk over a batch's records. It runs for every record that is produced.
//!
//! There is one parser, compiled once for records in a slice and once for a decoder's stream.

use super::{Codec, Damage, Header, decompress};

/// The uncompressed bytes of a batch's records.
pub(super) trait Input {
    /// What is left of a key or value once it has been passed.
    type Bytes;

    fn byte(&mut self) -> Result<u8, Damage>;
    fn bytes(&mut self, count: usize) -> Result<Self::Bytes, Damage>;
    /// Rises by one with each byte that is passed; only differences mean anything.
    fn position(&self) -> usize;
    fn at_end(&mut self) -> Result<bool, Damage>;
}

impl<'a> Input for &'a [u8] {
    type Bytes = &'a [u8];

    #[inline(always)]
    fn byte(&mut self) -> Result<u8, Damage> {
        self.split_off_first()
            .copied()
            .ok_or(Damage::MissingRecords)
    }

    #[inline(always)]
    fn bytes(&mut self, count: usize) -> Result<&'a [u8], Damage> {
        self.split_off(..count).ok_or(Damage::MissingRecords)
    }

    #[inline(always)]
    fn position(&self) -> usize {
        self.as_ptr().addr()
    }

    fn at_end(&mut self) -> Result<bool, Damage> {
        Ok(self.is_empty())
    }
}

/// A record, whose headers are only located.
pub(super) struct Fields<B> {
    pub timestamp_delta: i64,
    pub offset_delta: i32,
    pub key: Option<B>,
    pub value: Option<B>,
    /// The [`Input::position`] of the headers' count.
    pub headers_at: usize,
}

/// Looks at records without their contents, which need then never be in memory as a whole.
pub(super) trait Inspect {
    fn inspect<B>(&mut self, index: i32, record: Fields<B>);
}

/// Shows `inspector` each record in a batch's `body`, compressed or not.
#[inline]
pub(super) fn scan(
    header: &Header,
    body: &[u8],
    max_decompressed: usize,
    inspector: &mut impl Inspect,
) -> Result<(), Damage> {
    let count = header.record_count();
    match header.codec() {
        Codec::None => walk(body, count, |index, record| {
            inspector.inspect(index, record);
        }),
        codec => decompress::with_stream(codec, body, |stream| {
            walk(
                stream.capped_at(max_decompressed),
                count,
                |index, record| {
                    inspector.inspect(index, record);
                },
            )
        }),
    }
}

/// Visits `count` records, which must be all of `input`.
#[inline]
pub(super) fn walk<I: Input>(
    mut input: I,
    count: i32,
    mut visit: impl FnMut(i32, Fields<I::Bytes>),
) -> Result<(), Damage> {
    for index in 0..count {
        visit(index, record(&mut input)?);
    }
    if input.at_end()? {
        Ok(())
    } else {
        Err(Damage::ExtraRecords)
    }
}

#[inline(always)]
pub(super) fn record<I: Input>(input: &mut I) -> Result<Fields<I::Bytes>, Damage> {
    let length = length(input)?;
    let start = input.position();
    let _attributes = input.byte()?;
    let fields = Fields {
        timestamp_delta: varlong(input)?,
        offset_delta: varint(input)?,
        key: nullable(input)?,
        value: nullable(input)?,
        headers_at: input.position(),
    };
    for _header in 0..self::length(input)? {
        let name_length = self::length(input)?;
        input.bytes(name_length)?;
        nullable(input)?;
    }
    if input.position() - start != length {
        return Err(Damage::RecordFraming);
    }
    Ok(fields)
}

#[inline(always)]
pub(super) fn length(input: &mut impl Input) -> Result<usize, Damage> {
    usize::try_from(varint(input)?).map_err(|_| Damage::RecordFraming)
}

/// Kafka takes every negative length for null.
#[inline(always)]
pub(super) fn nullable<I: Input>(input: &mut I) -> Result<Option<I::Bytes>, Damage> {
    match usize::try_from(varint(input)?) {
        Ok(length) => input.bytes(length).map(Some),
        Err(_) => Ok(None),
    }
}

#[inline(always)]
fn varint(input: &mut impl Input) -> Result<i32, Damage> {
    let zigzag = unsigned::<5>(input)? as u32;
    Ok((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
}

#[inline(always)]
pub(super) fn varlong(input: &mut impl Input) -> Result<i64, Damage> {
    let zigzag = unsigned::<10>(input)?;
    Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

#[inline(always)]
fn unsigned<const MAX_BYTES: u32>(input: &mut impl Input) -> Result<u64, Damage> {
    let mut value = 0;
    for place in 0..MAX_BYTES {
        let byte = input.byte()?;
        value |= u64::from(byte & 0x7f) << (7 * place);
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Damage::RecordFraming)
}
