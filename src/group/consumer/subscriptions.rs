//! A group's distinct subscriptions, and the topics that each stands for.
//!
//! Patterns are matched again when the topics change, so their matches need no records.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use kafka_protocol::ResponseError;
use regex::bytes::{Regex, RegexBuilder};
use slab::Slab;

use crate::batch::crc32c;
use crate::group::record::Subscription;
use crate::group::{Memory, Refusal};
use crate::metadata::{Image, Topic};
use crate::model::{HashMap, TopicId};
use crate::runtime::Charge;

/// A pattern that is longer, or compiles to more, is refused.
pub const MAX_PATTERN_BYTES: usize = 8 << 10;
const MAX_COMPILED_BYTES: usize = 512 << 10;

/// A member that would bring one more subscription with a pattern is refused: each is matched
/// against every new topic.
const MAX_PATTERNS: usize = 64;

#[derive(Default)]
pub(super) struct Subscriptions {
    keys: HashMap<Rc<Subscription>, usize>,
    entries: Slab<Entry>,
    /// The image that the entries were resolved in.
    image: Weak<Image>,
    /// The same, while there are patterns: comparing it with the next is cheaper than matching.
    kept_image: Option<Arc<Image>>,
    /// All subscribed topics with their partition counts. `None` after a change.
    topics: Option<BTreeMap<TopicId, i32>>,
    hash: i64,
}

struct Entry {
    subscription: Rc<Subscription>,
    members: usize,
    /// Sorted.
    topics: Option<(Vec<TopicId>, Charge)>,
}

/// What can matter to a subscription between two images.
struct Changes<'a> {
    created: Vec<&'a Arc<Topic>>,
    deleted_or_grown: Vec<TopicId>,
}

impl<'a> Changes<'a> {
    fn between(older: &'a Image, image: &'a Image) -> Self {
        let size = |topic: Option<&Arc<Topic>>| topic.map(|topic| topic.partitions.len());
        let unknown = older
            .topics_outdated_in(image)
            .filter(|(_, old)| old.is_none());
        let outdated = image.topics_outdated_in(older);
        let resized = outdated.filter(|&(id, new)| size(new) != size(older.topic_by_id(id)));
        Self {
            created: unknown
                .filter_map(|(id, _)| image.topic_by_id(id))
                .collect(),
            deleted_or_grown: resized.map(|(id, _)| id).collect(),
        }
    }

    fn concern(&self, subscription: &Subscription, topics: &[TopicId]) -> bool {
        let is_named = |new: &&Arc<Topic>| {
            (subscription
                .topics
                .binary_search_by_key(&&*new.name, |name| name))
            .is_ok()
        };
        (self.deleted_or_grown.iter()).any(|id| topics.binary_search(id).is_ok())
            || self.created.iter().any(is_named)
            || !matching(&subscription.regex, self.created.iter().copied()).is_empty()
    }
}

/// Names are ASCII, and so are classes like `\w`, as in RE2.
fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    let mut builder = RegexBuilder::new(pattern);
    builder
        .unicode(false)
        .size_limit(MAX_COMPILED_BYTES)
        .build()
}

/// For a pattern that has not been checked. It must match a whole name.
pub fn compile_pattern(pattern: &str) -> Result<Regex, regex::Error> {
    // By itself first: `a)(b` would pass between the parentheses.
    compile(pattern)?;
    compile_for_whole_names(pattern)
}

fn compile_for_whole_names(pattern: &str) -> Result<Regex, regex::Error> {
    compile(&format!("^(?:{pattern})$"))
}

impl Subscriptions {
    pub fn check(&self, subscription: &Subscription) -> Result<(), Refusal> {
        let pattern = &subscription.regex;
        if pattern.is_empty() || self.keys.contains_key(subscription) {
            return Ok(());
        }
        let patterns = self.keys.keys().filter(|known| !known.regex.is_empty());
        // By itself too: `a)(b` would pass between the parentheses.
        let cause = if pattern.len() > MAX_PATTERN_BYTES {
            format!("it is longer than {MAX_PATTERN_BYTES} bytes")
        } else if patterns.count() >= MAX_PATTERNS {
            format!("the group has {MAX_PATTERNS} other subscriptions with a pattern")
        } else if let Err(error) = compile_pattern(pattern) {
            error.to_string()
        } else {
            return Ok(());
        };
        let message = format!("The subscription's regular expression is refused: {cause}");
        Err(Refusal::new(
            ResponseError::InvalidRegularExpression,
            message,
        ))
    }

    pub fn add(&mut self, subscription: &Subscription) -> usize {
        let key = self.keys.get(subscription).copied().unwrap_or_else(|| {
            let subscription = Rc::new(subscription.clone());
            let key = self.entries.insert(Entry {
                subscription: subscription.clone(),
                members: 0,
                topics: None,
            });
            self.keys.insert(subscription, key);
            self.topics = None;
            key
        });
        self.entries[key].members += 1;
        key
    }

    pub fn remove(&mut self, key: usize) {
        self.entries[key].members -= 1;
        if self.entries[key].members == 0 {
            self.keys.remove(&self.entries.remove(key).subscription);
            self.topics = None;
        }
    }

    /// Brings the topics up to date, and returns their hash. Without a change it costs nothing.
    pub fn resolve(&mut self, image: &Arc<Image>, memory: &Memory) -> i64 {
        if !std::ptr::eq(self.image.as_ptr(), Arc::as_ptr(image)) {
            self.move_to(image);
        }
        if self.topics.is_some() {
            return self.hash;
        }
        let has_patterns = self.keys.keys().any(|known| !known.regex.is_empty());
        self.kept_image = has_patterns.then(|| image.clone());
        let mut all = BTreeMap::new();
        for (_, entry) in &mut self.entries {
            let (topics, _) = entry.topics.get_or_insert_with(|| {
                let topics = matches(&entry.subscription, image);
                let charge = memory.charge(size_of_val(&topics[..]));
                (topics, charge)
            });
            let topics = topics.iter().filter_map(|&id| image.topic_by_id(id));
            all.extend(topics.map(|topic| (topic.id, topic.partitions.len() as i32)));
        }
        // Ids are random, so a sum of products tells any two sets apart but by rare chance.
        self.hash = all.iter().fold(0_i64, |sum, (id, count)| {
            let (high, low) = id.0.as_u64_pair();
            let factor = u64::from(crc32c(&count.to_be_bytes())) << 1 | 1;
            sum.wrapping_add((high ^ low).wrapping_mul(factor) as i64)
        });
        self.topics = Some(all);
        self.hash
    }

    /// Forgets the topics that may be others in `image`.
    fn move_to(&mut self, image: &Arc<Image>) {
        self.image = Arc::downgrade(image);
        let older = (self.kept_image.as_mut()).map(|kept| std::mem::replace(kept, image.clone()));
        let changes = older.as_ref().map(|older| Changes::between(older, image));
        for (_, entry) in &mut self.entries {
            let outdated = entry.topics.take_if(|(topics, _)| {
                (changes.as_ref()).is_none_or(|all| all.concern(&entry.subscription, topics))
            });
            self.topics.take_if(|_| outdated.is_some());
        }
    }

    /// As of [`Self::resolve`].
    pub fn topics(&self) -> &BTreeMap<TopicId, i32> {
        self.topics.as_ref().expect("resolved")
    }

    /// Each subscription's key and topics, as of [`Self::resolve`].
    pub fn each(&self) -> impl Iterator<Item = (usize, &[TopicId])> {
        let entries = self.entries.iter();
        entries.map(|(key, entry)| (key, &entry.topics.as_ref().expect("resolved").0[..]))
    }
}

fn matches(subscription: &Subscription, image: &Image) -> Vec<TopicId> {
    let named = subscription
        .topics
        .iter()
        .filter_map(|name| image.topic(name));
    let mut topics: Vec<_> = named.map(|topic| topic.id).collect();
    topics.extend(matching(&subscription.regex, image.topics()));
    topics.sort_unstable();
    topics.dedup();
    topics
}

fn matching<'a>(
    pattern: &str,
    topics: impl ExactSizeIterator<Item = &'a Arc<Topic>>,
) -> Vec<TopicId> {
    if !pattern.is_empty()
        && topics.len() > 0
        && let Ok(regex) = compile_for_whole_names(pattern)
    {
        let found = topics.filter(|topic| regex.is_match(topic.name.as_bytes()));
        return found.map(|topic| topic.id).collect();
    }
    Vec::new()
}
