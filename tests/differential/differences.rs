//! The steps at which Bobbin means to differ from Kafka.
//!
//! Both sides are pinned, so an entry fails when either broker changes.

#[derive(Debug)]
pub struct Difference {
    /// The steps' labels.
    steps: &'static [&'static str],
    /// Text that each broker's outcome contains.
    kafka: &'static str,
    bobbin: &'static str,
}

const DIFFERENCES: &[Difference] = &[
    // Kafka drops the extra bytes without a word, and stores offsets that consumers trip over.
    Difference {
        steps: &[
            "a byte after the batch",
            "half a second batch",
            "offset deltas that skip",
        ],
        kafka: "error_code: 0,",
        bobbin: "error_code: 87,",
    },
    // Kafka ignores them, and leaves it to each consumer's decoder to do the same.
    Difference {
        steps: &["bytes after the gzip stream"],
        kafka: "error_code: 0,",
        bobbin: "error_code: -1,",
    },
    // Kafka trips over these where it calls their like an invalid record.
    Difference {
        steps: &["an endless varint", "compressed offset deltas that skip"],
        kafka: "error_code: -1,",
        bobbin: "error_code: 87,",
    },
    // Kafka clears the flag.
    Difference {
        steps: &["a producer's claim of log-append time"],
        kafka: "error_code: 0,",
        bobbin: "error_code: 32,",
    },
];

pub fn find(label: &str) -> Option<&'static Difference> {
    DIFFERENCES
        .iter()
        .find(|entry| entry.steps.contains(&label))
}

impl Difference {
    pub fn holds(&self, kafka: &str, bobbin: &str) -> bool {
        kafka != bobbin && kafka.contains(self.kafka) && bobbin.contains(self.bobbin)
    }
}
