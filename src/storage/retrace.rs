//! Working out a log's transactions from its batches, where its state cannot tell. These calls
//! block.

use std::path::Path;

use super::aborts::Aborts;
use super::error::{Context, Result};
use super::layout::{Cursor, Point};
use super::segment_file::Scan;
use super::state::LogState;
use super::transactions::Transactions;
use crate::model::Offset;
use crate::runtime::FileSystem;

/// Aborts are written out once this many are in memory.
const MAX_PENDING: usize = 16_384;

/// Like [`retrace`], which it needs only for a cut below markers that the high watermark has passed.
pub(super) fn before_cut(
    fs: &dyn FileSystem,
    dir: &Path,
    state: LogState,
    end: Offset,
) -> Result<Transactions> {
    if !state.transactions.can_cut(end) {
        return retrace(fs, dir, &state, end);
    }
    let mut transactions = state.transactions;
    transactions.cut(end);
    transactions.aborts.cut(fs, dir, end)?;
    Ok(transactions)
}

/// The transactions as they were at `end`, a border between the batches of a settled log. Their
/// stored aborts are in new files, which are durable.
pub(super) fn retrace(
    fs: &dyn FileSystem,
    dir: &Path,
    state: &LogState,
    end: Offset,
) -> Result<Transactions> {
    tracing::info!("Reading {} for its transactions", dir.display());
    let mut transactions = state.transactions.successor();
    let store = |aborts: &mut Aborts| {
        aborts.write(fs, dir, |file, path| file.flush().to("flush", path))?;
        aborts.mark_stored(aborts.writable());
        Ok(())
    };
    for segment in state.segments.iter().filter(|segment| segment.size > 0) {
        let (offset, cursor) = (segment.base, Cursor::new(segment.base, 0));
        let mut scan = Scan::open(fs, dir, Point { offset, cursor })?;
        scan.allow_gaps();
        while scan.at().cursor.position < segment.size && scan.at().offset < end {
            let header = scan.next_batch()?;
            if header.is_transactional() {
                transactions.apply(&header, scan.body(), segment.modified);
                transactions.confirm(state.high_watermark);
            }
            if transactions.aborts.pending().len() >= MAX_PENDING {
                store(&mut transactions.aborts)?;
            }
        }
    }
    store(&mut transactions.aborts)?;
    fs.flush_dir(dir).to("flush", dir)?;
    Ok(transactions)
}
