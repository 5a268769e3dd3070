//! Each topic's traffic on one core.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Counter;

/// The traffic of a core's further topics is counted together, under [`OTHERS`].
const MAX_TOPICS: usize = 1000;

/// No topic can have this name.
const OTHERS: &str = "(others)";

#[derive(Debug, Default)]
pub struct Traffic {
    pub bytes_in: Counter,
    pub bytes_out: Counter,
    pub messages_in: Counter,
    pub messages_out: Counter,
}

/// The names and help texts of [`Traffic::values`].
pub(super) const SERIES: [(&str, &str); 4] = [
    (
        "topic_bytes_in",
        "Bytes of record batches appended for producers.",
    ),
    (
        "topic_bytes_out",
        "Bytes of record batches sent to consumers.",
    ),
    ("topic_messages_in", "Records appended for producers."),
    ("topic_messages_out", "Records sent to consumers."),
];

impl Traffic {
    fn values(&self) -> [u64; 4] {
        [
            &self.bytes_in,
            &self.bytes_out,
            &self.messages_in,
            &self.messages_out,
        ]
        .map(Counter::get)
    }
}

/// The lock is held only to add a topic, or to copy the list.
#[derive(Debug, Default)]
pub struct Topics {
    listed: Mutex<Vec<(Arc<str>, Weak<Traffic>)>>,
    others: Arc<Traffic>,
}

impl Topics {
    /// The topic is listed for as long as the result is held.
    pub fn add(&self, name: &str) -> Arc<Traffic> {
        let mut listed = self.listed.lock();
        if listed.len() == MAX_TOPICS {
            listed.retain(|(_, traffic)| traffic.strong_count() > 0);
        }
        if listed.len() == MAX_TOPICS {
            return self.others.clone();
        }
        let traffic = Arc::default();
        listed.push((name.into(), Arc::downgrade(&traffic)));
        traffic
    }

    pub(super) fn add_to(&self, sums: &mut BTreeMap<Arc<str>, [u64; 4]>) {
        let listed = self.listed.lock().clone().into_iter();
        let listed = listed.filter_map(|(name, traffic)| Some((name, traffic.upgrade()?.values())));
        let others = Some((OTHERS.into(), self.others.values()));
        for (name, values) in listed.chain(others.filter(|(_, values)| *values != [0; 4])) {
            let sums = sums.entry(name).or_default();
            (sums.iter_mut().zip(values)).for_each(|(sum, value)| *sum += value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topics_beyond_the_limit_share_a_label_and_a_deleted_one_makes_room() {
        let topics = Topics::default();
        let mut held = Vec::from_iter((0..MAX_TOPICS + 2).map(|n| topics.add(&n.to_string())));
        held.swap_remove(0);
        held.push(topics.add("late"));
        held.iter().for_each(|traffic| traffic.bytes_in.add(1));
        let mut sums = BTreeMap::new();
        topics.add_to(&mut sums);
        assert_eq!(sums.len(), MAX_TOPICS + 1);
        assert_eq!(
            (sums[OTHERS][0], sums["late"][0], sums.get("0")),
            (2, 1, None)
        );
    }
}
