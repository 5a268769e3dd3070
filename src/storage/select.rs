//! Choosing the whole batches that answer a read, wherever their bytes are.

use std::ops::Range;

use super::layout::Point;
use crate::batch::Header;
use crate::model::Offset;

#[derive(Clone, Copy, Debug)]
pub struct Want {
    /// The read starts with the batch that holds this offset.
    pub offset: Offset,
    /// Only batches that end before this offset are returned.
    pub before: Offset,
    pub max_bytes: usize,
    /// The first batch is returned even if it is larger than `max_bytes`.
    pub at_least_one: bool,
    /// Large parts may be returned as ranges of open files.
    pub files: bool,
}

/// The batches of one segment.
pub(super) trait Batches {
    type Error;

    fn header_at(&self, position: u64) -> Result<Header, Self::Error>;
    /// The position of a batch that is not after the one holding `offset`; the nearer the better.
    fn near_offset(&self, offset: Offset) -> u64;
    /// The position of a batch that starts no later than `position`; the nearer the better.
    fn near_position(&self, position: u64) -> u64;
}

pub(super) struct Selection {
    pub bytes: Range<u64>,
    /// The offset that follows them.
    pub next: Offset,
}

/// `want.offset` lies before `limit` and `want.before`, and `start`, if known, is where its batch
/// begins.
pub(super) fn select<B: Batches>(
    batches: &B,
    want: &Want,
    start: Option<u64>,
    limit: Point,
) -> Result<Selection, B::Error> {
    let selection = select_by_size(batches, want, start, limit)?;
    if selection.next <= want.before {
        return Ok(selection);
    }
    let start = selection.bytes.start;
    let (end, header) = batch_at(
        batches,
        want.before,
        batches.near_offset(want.before).max(start),
    )?;
    let (bytes, next) = (start..end, header.base_offset().min(want.before));
    Ok(Selection { bytes, next })
}

/// The first batch from `position` on that ends at or after `offset`, and its position.
fn batch_at<B: Batches>(
    batches: &B,
    offset: Offset,
    mut position: u64,
) -> Result<(u64, Header), B::Error> {
    loop {
        let header = batches.header_at(position)?;
        if header.last_offset() >= offset {
            return Ok((position, header));
        }
        position += header.size() as u64;
    }
}

fn select_by_size<B: Batches>(
    batches: &B,
    want: &Want,
    start: Option<u64>,
    limit: Point,
) -> Result<Selection, B::Error> {
    let near = start.unwrap_or_else(|| batches.near_offset(want.offset));
    let (start, header) = batch_at(batches, want.offset, near)?;
    let least = if want.at_least_one { header.size() } else { 0 };
    let most = start + want.max_bytes.max(least) as u64;
    if limit.cursor.position <= most {
        let (bytes, next) = (start..limit.cursor.position, limit.offset);
        return Ok(Selection { bytes, next });
    }
    let mut end = batches.near_position(most).max(start);
    loop {
        let header = batches.header_at(end)?;
        if end + header.size() as u64 > most {
            let (bytes, next) = (start..end, header.base_offset());
            return Ok(Selection { bytes, next });
        }
        end += header.size() as u64;
    }
}
