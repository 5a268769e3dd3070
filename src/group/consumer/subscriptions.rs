//! A group's distinct subscriptions, and the topics that each stands for.
//!
//! Patterns are matched again when the topics change, so their matches need no records. A pattern
//! finds only the topics that its member's principal may describe.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use kafka_protocol::ResponseError;
use regex::bytes::{Regex, RegexBuilder};
use slab::Slab;

use crate::batch::crc32c;
use crate::group::record::{Profile, Subscription};
use crate::group::{Memory, Refusal, World};
use crate::metadata::{Image, Topic};
use crate::model::{HashMap, TopicId};
use crate::runtime::Charge;
use crate::security::acl::{self, Operation, Resource};
use crate::security::{Identity, Principal};

/// A pattern that is longer, or compiles to more, is refused.
pub const MAX_PATTERN_BYTES: usize = 8 << 10;
const MAX_COMPILED_BYTES: usize = 512 << 10;

/// A member that would bring one more subscription with a pattern is refused: each is matched
/// against every new topic.
const MAX_PATTERNS: usize = 64;

/// With [`Profile::viewer`].
type Key = (Subscription, Option<Principal>);

fn key_of(profile: &Profile) -> Key {
    (profile.subscription.clone(), profile.viewer().cloned())
}

#[derive(Default)]
pub(super) struct Subscriptions {
    keys: HashMap<Rc<Key>, usize>,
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
    key: Rc<Key>,
    /// The key's principal, at the address of the member that came last: members on any number of
    /// hosts share one entry.
    viewer: Option<Identity>,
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
    pub fn check(&self, profile: &Profile) -> Result<(), Refusal> {
        let pattern = &profile.subscription.regex;
        if pattern.is_empty() || self.keys.contains_key(&key_of(profile)) {
            return Ok(());
        }
        let patterns = self.keys.keys().filter(|known| !known.0.regex.is_empty());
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

    pub fn add(&mut self, profile: &Profile) -> usize {
        let key = Rc::new(key_of(profile));
        let place = *self.keys.entry(key.clone()).or_insert_with(|| {
            self.entries.insert(Entry {
                key,
                viewer: None,
                members: 0,
                topics: None,
            })
        });
        let viewer = profile.viewer().cloned().map(|principal| {
            let host = profile.client.host.trim_start_matches('/').parse();
            let host = host.unwrap_or(Ipv4Addr::UNSPECIFIED.into());
            Identity { principal, host }
        });
        let entry = &mut self.entries[place];
        if entry.members == 0 || entry.viewer != viewer {
            (entry.viewer, entry.topics, self.topics) = (viewer, None, None);
        }
        entry.members += 1;
        place
    }

    pub fn remove(&mut self, key: usize) {
        self.entries[key].members -= 1;
        if self.entries[key].members == 0 {
            self.keys.remove(&self.entries.remove(key).key);
            self.topics = None;
        }
    }

    /// Brings the topics up to date, and returns their hash. Without a change it costs nothing.
    pub fn resolve(&mut self, world: World, memory: &Memory) -> i64 {
        let image = world.image;
        if !std::ptr::eq(self.image.as_ptr(), Arc::as_ptr(image)) {
            self.move_to(image);
        }
        if self.topics.is_some() {
            return self.hash;
        }
        let has_patterns = self.keys.keys().any(|known| !known.0.regex.is_empty());
        self.kept_image = has_patterns.then(|| image.clone());
        let (mut all, mut views) = (BTreeMap::new(), 0_i64);
        for (_, entry) in &mut self.entries {
            let (topics, _) = entry.topics.get_or_insert_with(|| {
                let topics = matches(&entry.key.0, entry.viewer.as_ref(), world);
                let charge = memory.charge(size_of_val(&topics[..]));
                (topics, charge)
            });
            // One viewer can gain or lose a topic that another has all along.
            if let Some(viewer) = &entry.viewer {
                let name = viewer.principal.as_str().as_bytes();
                views = (topics.iter()).fold(views, |sum, &id| add_hash(sum, id, name));
            }
            let topics = topics.iter().filter_map(|&id| image.topic_by_id(id));
            all.extend(topics.map(|topic| (topic.id, topic.partitions.len() as i32)));
        }
        self.hash = (all.iter()).fold(views, |sum, (&id, count)| {
            add_hash(sum, id, &count.to_be_bytes())
        });
        self.topics = Some(all);
        self.hash
    }

    /// Forgets the topics that may be others in `image`.
    fn move_to(&mut self, image: &Arc<Image>) {
        self.image = Arc::downgrade(image);
        let older = (self.kept_image.as_mut()).map(|kept| std::mem::replace(kept, image.clone()));
        let changes = older.as_ref().map(|older| Changes::between(older, image));
        let same_acls = (older.as_ref()).is_some_and(|old| Arc::ptr_eq(old.acls(), image.acls()));
        for (_, entry) in &mut self.entries {
            let outdated = entry.topics.take_if(|(topics, _)| {
                (entry.viewer.is_some() && !same_acls)
                    || (changes.as_ref()).is_none_or(|all| all.concern(&entry.key.0, topics))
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

/// Ids are random, so a sum of products tells any two sets apart but by rare chance.
fn add_hash(sum: i64, id: TopicId, detail: &[u8]) -> i64 {
    let (high, low) = id.0.as_u64_pair();
    let factor = u64::from(crc32c(detail)) << 1 | 1;
    sum.wrapping_add((high ^ low).wrapping_mul(factor) as i64)
}

fn matches(subscription: &Subscription, viewer: Option<&Identity>, world: World) -> Vec<TopicId> {
    let image = world.image;
    let is_visible = |topic: &&Arc<Topic>| {
        let topic = Resource::Topic(&topic.name);
        viewer.is_none_or(|who| acl::allows(world.config, image, who, Operation::Describe, topic))
    };
    let named = subscription
        .topics
        .iter()
        .filter_map(|name| image.topic(name));
    let mut topics: Vec<_> = named.map(|topic| topic.id).collect();
    let found = matching(&subscription.regex, image.topics()).into_iter();
    topics.extend(found.filter(is_visible).map(|topic| topic.id));
    topics.sort_unstable();
    topics.dedup();
    topics
}

fn matching<'a>(
    pattern: &str,
    topics: impl ExactSizeIterator<Item = &'a Arc<Topic>>,
) -> Vec<&'a Arc<Topic>> {
    if !pattern.is_empty()
        && topics.len() > 0
        && let Ok(regex) = compile_for_whole_names(pattern)
    {
        let found = topics.filter(|topic| regex.is_match(topic.name.as_bytes()));
        return found.collect();
    }
    Vec::new()
}
