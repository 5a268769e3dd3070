//! Which of its partitions a connection writes to next. No I/O.

use fastrand::Rng;

/// Zipf's law, where partition 0 has the first rank.
pub fn weight(partition: i32, skew: f64) -> f64 {
    f64::from(partition + 1).powf(-skew)
}

pub struct Picker {
    /// The sums of the weights up to each partition. Without skew there are none.
    sums: Vec<f64>,
    turn: usize,
    /// Those that the request has already.
    is_picked: Vec<bool>,
}

impl Picker {
    pub fn new(partitions: &[i32], skew: f64) -> Self {
        let weighted = partitions.iter().filter(|_| skew > 0.0);
        let sums = weighted.scan(0.0, |sum, &partition| {
            *sum += weight(partition, skew);
            Some(*sum)
        });
        Self {
            sums: sums.collect(),
            turn: 0,
            is_picked: vec![false; partitions.len()],
        }
    }

    /// Replaces `places` with those of `count` different partitions, of which there are enough.
    pub fn pick(&mut self, count: usize, rng: &mut Rng, places: &mut Vec<usize>) {
        let len = self.is_picked.len();
        places.clear();
        for _ in 0..count {
            if let Some(total) = self.sums.last() {
                let point = rng.f64() * total;
                self.turn = self.sums.partition_point(|&sum| sum < point);
            }
            while self.is_picked[self.turn] {
                self.turn = (self.turn + 1) % len;
            }
            self.is_picked[self.turn] = true;
            places.push(self.turn);
            self.turn = (self.turn + 1) % len;
        }
        places
            .iter()
            .for_each(|&place| self.is_picked[place] = false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(skew: f64, per_request: usize) -> [usize; 3] {
        let (mut picker, mut rng) = (Picker::new(&[0, 1, 3], skew), Rng::with_seed(1));
        let (mut places, mut counts) = (Vec::new(), [0; 3]);
        for _ in 0..21_000 {
            picker.pick(per_request, &mut rng, &mut places);
            places.iter().for_each(|&place| counts[place] += 1);
        }
        counts
    }

    #[test]
    fn partitions_are_picked_by_their_weights_and_never_twice_for_a_request() {
        assert_eq!(counts(0.0, 1), [7000; 3]);
        for (count, expected) in counts(2.0, 1).into_iter().zip([16_000, 4000, 1000]) {
            assert!(count.abs_diff(expected) < 200, "{count}");
        }
        assert_eq!(counts(2.0, 3), [21_000; 3]);
    }
}
