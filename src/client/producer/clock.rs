//! The time of sending, for records that have none.

use std::{
    ops::Range,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use crate::model::Timestamp;

/// Remembers the last millisecond. To convert a time costs half as much as to read it, and to
/// compare it next to nothing.
pub(super) struct Clock {
    span: Range<SystemTime>,
    timestamp: Timestamp,
}

impl Default for Clock {
    fn default() -> Self {
        Self::at(UNIX_EPOCH)
    }
}

impl Clock {
    #[inline]
    pub fn timestamp(&mut self, now: SystemTime) -> Timestamp {
        if !self.span.contains(&now) {
            *self = Self::at(now);
        }
        self.timestamp
    }

    fn at(time: SystemTime) -> Self {
        let elapsed = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let millis = elapsed.as_millis() as u64;
        let start = UNIX_EPOCH + Duration::from_millis(millis);
        Self {
            span: start..start + Duration::from_millis(1),
            timestamp: Timestamp(millis as i64),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_time_gets_its_own_millisecond_also_when_the_clock_is_set_back() {
        let mut clock = Clock::default();
        for micros in [0, 999, 1_000, 7_500, 7_999, 8_000, 7_999, 2_000] {
            let time = UNIX_EPOCH + Duration::from_micros(micros);
            assert_eq!(clock.timestamp(time), Timestamp(micros as i64 / 1_000));
        }
    }
}
