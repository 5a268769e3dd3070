//! Where a log's recent readers are. This spares a reader that goes on from its last read the
//! search, and tells which part of the tail is worth keeping in memory.

use super::layout::Point;
use crate::model::Offset;

/// With more readers than this, the one that read longest ago is forgotten.
const MAX_READERS: usize = 16;

/// A reader that has not come back for this many ticks is forgotten.
const PATIENCE_TICKS: u64 = 3;

/// For readers, this much appended to their store is one more tick. Fresh memory is slow, and
/// producers would fill it for seconds after a consumer has left.
pub(super) const BYTES_PER_TICK: u64 = 32 << 20;

#[derive(Default)]
pub(super) struct Readers {
    all: Vec<Reader>,
    /// The log's end and the tick when a reader was last noted there.
    waiting: Option<(Offset, u64)>,
}

struct Reader {
    /// Where its last read began. It comes back here if that reply was not sent.
    from: Offset,
    next: Point,
    tick: u64,
}

impl Readers {
    /// The position of `offset` in `segment`, if a reader stopped there.
    pub fn position_of(&self, offset: Offset, segment: Offset) -> Option<u64> {
        let stops = self.all.iter().map(|reader| reader.next);
        let mut here = stops.filter(|next| next.offset == offset && next.cursor.segment == segment);
        here.next().map(|next| next.cursor.position)
    }

    pub fn note(&mut self, from: Offset, next: Point, tick: u64) {
        let same = |reader: &Reader| reader.next.offset == from || reader.from == from;
        let replaced = self.all.iter().position(same);
        if let Some(replaced) = replaced.or((self.all.len() == MAX_READERS).then_some(0)) {
            self.all.remove(replaced);
        }
        self.all.push(Reader { from, next, tick });
    }

    /// For a reader that has everything. A fetch may ask about thousands of such logs, again and again.
    pub fn note_waiting(&mut self, end: Point, tick: u64) {
        if self.waiting.replace((end.offset, tick)) != Some((end.offset, tick)) {
            self.note(end.offset, end, tick);
        }
    }

    /// The lowest offset that a reader may ask for next, of those that have got as far as `first`.
    pub fn slowest(&mut self, first: Offset, tick: u64) -> Option<Offset> {
        self.all
            .retain(|reader| reader.tick + PATIENCE_TICKS >= tick);
        let near = self.all.iter().filter(|reader| reader.next.offset >= first);
        near.map(|reader| reader.from).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_is_kept_neither_for_a_reader_far_behind_nor_for_one_that_has_left() {
        let at = |offset| Point {
            offset: Offset(offset),
            cursor: Default::default(),
        };
        let mut readers = Readers::default();
        readers.note(Offset(0), at(10), 0);
        assert_eq!(readers.slowest(Offset(100), 0), None);
        readers.note(Offset(10), at(100), 1);
        assert_eq!(readers.slowest(Offset(100), 4), Some(Offset(10)));
        assert_eq!(readers.slowest(Offset(100), 5), None);
    }
}
