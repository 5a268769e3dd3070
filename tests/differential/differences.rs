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
    // A node's cores are brokers, and the shared rack tells outside tools that they fail together.
    Difference {
        steps: &["the rack of a node without broker.rack"],
        kafka: "None",
        bobbin: "Some",
    },
    // Kafka calls the topic unknown and has the client ask again.
    Difference {
        steps: &["the request that creates a topic"],
        kafka: "error_code: 3,",
        bobbin: "leader_id",
    },
    // Kafka's answer makes a Java producer retry until its delivery timeout.
    Difference {
        steps: &["first, forgotten"],
        kafka: "error_code: 45,",
        bobbin: "error_code: 46,",
    },
    // That quota is not offered.
    Difference {
        steps: &["controller_mutation_rate"],
        kafka: "error_code: 0,",
        bobbin: "error_code: 42,",
    },
    // Bobbin's own topic setting.
    Difference {
        steps: &["inherited settings that Kafka lacks"],
        kafka: "[]",
        bobbin: "write.behind",
    },
    // Kafka stores it, for a plug-in to read. Bobbin takes it for a misspelling.
    Difference {
        steps: &["a key that no broker knows"],
        kafka: "error_code: 0,",
        bobbin: "error_code: 42,",
    },
    // Without a listener's prefix it cannot be changed, on Kafka either.
    Difference {
        steps: &["whether a secret is read-only"],
        kafka: "false",
        bobbin: "true",
    },
    // Kafka's refusal at this step tells anybody which users exist.
    Difference {
        steps: &["the name of nobody"],
        kafka: "error_code: 58,",
        bobbin: "error_code: 0,",
    },
    Difference {
        steps: &["a salted password that no login could match"],
        kafka: "error_code: 0,",
        bobbin: "error_code: 93,",
    },
    // Kafka trips over the null name.
    Difference {
        steps: &["a null name where ids are allowed"],
        kafka: "error_code: -1,",
        bobbin: "error_code: 42,",
    },
    // Kafka trips over the limit, and Bobbin takes it for 0.
    Difference {
        steps: &["-1 bytes each"],
        kafka: "error_code: -1,",
        bobbin: "[0..=1 ",
    },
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
    // It would otherwise leave a released partition unread for up to a whole interval.
    Difference {
        steps: &["a member that waits for a partition"],
        kafka: "heartbeat_interval_ms: 5000,",
        bobbin: "heartbeat_interval_ms: 500,",
    },
    // Kafka trips over it, and fails the whole request.
    Difference {
        steps: &["a code for filters in an ACL"],
        kafka: "error_code: -1,",
        bobbin: "error_code: 42,",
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
