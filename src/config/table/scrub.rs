//! The settings of the search for damaged segments.

use super::Fallback::Value;
use super::Kind::Long;
use super::Setting;

#[rustfmt::skip]
pub const SCRUB: &[Setting] = &[
    Setting::active("log.scrub.bytes.per.second", Long(0), Value("8388608"),
        "How fast a node reads its closed segments to [find damage](storage.md#scrubbing). \
         0 turns that off."),
    Setting::active("log.scrub.interval.ms", Long(1), Value("86400000"),
        "The pause between two rounds over them. The first begins after at most ten minutes."),
];
