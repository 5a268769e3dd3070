//! A log's high watermark: it follows the commits on this node as far as a bound allows.

use std::cell::Cell;

use crate::model::Offset;

pub(super) struct Watermark {
    offset: Cell<Offset>,
    bound: Cell<Offset>,
    visible_bytes: Cell<u64>,
    /// About the bytes that are committed and not visible.
    hidden_bytes: Cell<u64>,
}

impl Watermark {
    pub fn new(offset: Offset, committed: Offset) -> Self {
        // Too many bytes only end a consumer's wait early.
        let unknown = if offset < committed { u32::MAX } else { 0 };
        Self {
            offset: Cell::new(offset),
            bound: Cell::new(offset),
            visible_bytes: Cell::new(0),
            hidden_bytes: Cell::new(unknown.into()),
        }
    }

    pub fn offset(&self) -> Offset {
        self.offset.get()
    }

    pub fn visible_bytes(&self) -> u64 {
        self.visible_bytes.get()
    }

    pub fn commit(&self, committed: Offset, bytes: u64) {
        self.hidden_bytes.set(self.hidden_bytes.get() + bytes);
        self.raise(self.bound.get(), committed);
    }

    /// Follows a cut that leaves these offsets. The old bound says nothing of later records.
    pub fn cut(&self, start: Offset, end: Offset) {
        self.offset.set(self.offset().clamp(start, end));
        self.bound.set(self.offset());
    }

    /// Returns whether it rose.
    pub fn bound(&self, bound: Offset, committed: Offset) -> bool {
        self.bound.set(bound);
        self.raise(bound, committed)
    }

    /// Returns whether it rose.
    pub fn raise(&self, to: Offset, committed: Offset) -> bool {
        let (from, to) = (self.offset(), to.min(committed));
        if to <= from {
            return false;
        }
        let hidden = self.hidden_bytes.get();
        let shown = if to == committed {
            hidden
        } else {
            let share = (to.0 - from.0) as f64 / (committed.0 - from.0) as f64;
            hidden.min((hidden as f64 * share) as u64)
        };
        self.hidden_bytes.set(hidden - shown);
        self.visible_bytes
            .set(self.visible_bytes().wrapping_add(shown.max(1)));
        self.offset.set(to);
        true
    }
}
