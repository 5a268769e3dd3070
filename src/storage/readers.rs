//! Where a log's recent readers are. This spares a reader that goes on from its last read the
//! search, and tells which part of the tail is worth keeping in memory.

use super::layout::Point;
use crate::model::Offset;

/// With more readers than this, the one that read longest ago is forgotten.
const MAX_READERS: usize = 16;

/// A reader that has not come back for this many ticks is forgotten.
const PATIENCE_TICKS: u64 = 3;

#[derive(Default)]
pub(super) struct Readers(Vec<Reader>);

struct Reader {
    /// Where its last read began. It comes back here if that reply was not sent.
    from: Offset,
    next: Point,
    tick: u64,
}

impl Readers {
    /// The position of `offset` in `segment`, if a reader stopped there.
    pub fn position_of(&self, offset: Offset, segment: Offset) -> Option<u64> {
        let stops = self.0.iter().map(|reader| reader.next);
        let mut here = stops.filter(|next| next.offset == offset && next.cursor.segment == segment);
        here.next().map(|next| next.cursor.position)
    }

    pub fn note(&mut self, from: Offset, next: Point, tick: u64) {
        let same = |reader: &Reader| reader.next.offset == from || reader.from == from;
        let replaced = self.0.iter().position(same);
        if let Some(replaced) = replaced.or((self.0.len() == MAX_READERS).then_some(0)) {
            self.0.remove(replaced);
        }
        self.0.push(Reader { from, next, tick });
    }

    /// The lowest offset that a reader may ask for next.
    pub fn slowest(&mut self, tick: u64) -> Option<Offset> {
        self.0.retain(|reader| reader.tick + PATIENCE_TICKS >= tick);
        self.0.iter().map(|reader| reader.from).min()
    }
}
