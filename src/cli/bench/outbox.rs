//! Requests on their way into a socket. Large batches are sent from where they lie.

use std::{collections::VecDeque, io::IoSlice};

use super::stock::Batch;
use crate::batch::HEADER_BYTES;

/// A smaller batch costs less to copy than to pass to the kernel as a slice of its own.
const MAX_COPIED_BYTES: usize = 2048;

/// The place in `bytes` before which the records of a batch in the stock belong.
struct Gap {
    at: usize,
    batch: usize,
    sent: usize,
}

#[derive(Default)]
pub struct Outbox {
    bytes: Vec<u8>,
    sent: usize,
    gaps: VecDeque<Gap>,
}

impl AsMut<Vec<u8>> for Outbox {
    fn as_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The header is always copied, so the batch may be stamped again at once.
    pub fn push_batch(&mut self, stock: &[Batch], batch: usize) {
        let bytes = &stock[batch].bytes;
        if bytes.len() <= MAX_COPIED_BYTES {
            return self.bytes.extend_from_slice(bytes);
        }
        self.bytes.extend_from_slice(&bytes[..HEADER_BYTES]);
        self.gaps.push_back(Gap {
            at: self.bytes.len(),
            batch,
            sent: HEADER_BYTES,
        });
    }

    /// The unsent bytes, in order.
    pub fn slices<'a>(&'a self, stock: &'a [Batch]) -> impl Iterator<Item = IoSlice<'a>> {
        let mut from = self.sent;
        let last = self.gaps.back().map_or(from, |gap| gap.at);
        let up_to_last = self.gaps.iter().flat_map(move |gap| {
            let before = &self.bytes[std::mem::replace(&mut from, gap.at)..gap.at];
            [before, &stock[gap.batch].bytes[gap.sent..]]
        });
        up_to_last.chain([&self.bytes[last..]]).map(IoSlice::new)
    }

    /// Drops the first `count` unsent bytes.
    pub fn advance(&mut self, mut count: usize, stock: &[Batch]) {
        while let Some(gap) = self.gaps.front_mut() {
            let before = count.min(gap.at - self.sent);
            let left = stock[gap.batch].bytes.len() - gap.sent;
            self.sent += before;
            count -= before;
            if count < left {
                gap.sent += count;
                return;
            }
            count -= left;
            self.gaps.pop_front();
        }
        self.sent += count;
        if self.sent == self.bytes.len() {
            self.bytes.clear();
            self.sent = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_leave_in_order_however_the_writes_are_cut() {
        let mut rng = fastrand::Rng::with_seed(1);
        let stock = [100, 3000, 9000].map(|len| Batch {
            bytes: (0..len).map(|_| rng.u8(..)).collect(),
            fingerprint: 0,
        });
        let mut outbox = Outbox::default();
        for _ in 0..200 {
            let mut expected = Vec::<u8>::new();
            for _ in 0..rng.usize(1..6) {
                let (framing, batch) = (vec![7; rng.usize(..3)], rng.usize(..stock.len()));
                outbox.as_mut().extend(&framing);
                outbox.push_batch(&stock, batch);
                expected.extend(framing.iter().chain(&stock[batch].bytes));
            }
            let mut sent = Vec::<u8>::new();
            while !outbox.is_empty() {
                let unsent: Vec<u8> = outbox.slices(&stock).flat_map(|s| s.to_vec()).collect();
                let most = [1, HEADER_BYTES, 3000, 20_000][rng.usize(..4)];
                let count = rng.usize(1..=most).min(unsent.len());
                sent.extend(&unsent[..count]);
                outbox.advance(count, &stock);
            }
            assert!(sent == expected);
        }
    }
}
