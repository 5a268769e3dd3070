//! What the leader of a classic group does: it shares the partitions out. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::{
    ConsumerProtocolSubscription, consumer_protocol_assignment::TopicPartition,
    join_group_response::JoinGroupResponseMember, sync_group_request::SyncGroupRequestAssignment,
};

use crate::{
    client::consumer::offsets::topic_name,
    protocol::{
        assign::{Candidate, Problem, Slot, assign},
        embedded,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assignor {
    Range,
    RoundRobin,
    CooperativeSticky,
}

impl Assignor {
    /// Each with its name in the protocol, and its class in Java.
    const ALL: [(Self, &str, &str); 3] = [
        (Self::Range, "range", "RangeAssignor"),
        (Self::RoundRobin, "roundrobin", "RoundRobinAssignor"),
        (
            Self::CooperativeSticky,
            "cooperative-sticky",
            "CooperativeStickyAssignor",
        ),
    ];

    pub fn named(text: &str) -> Option<Self> {
        let class = text.strip_prefix("org.apache.kafka.clients.consumer.");
        let mut all = Self::ALL.into_iter();
        let found = all.find(|it| it.1.eq_ignore_ascii_case(text) || Some(it.2) == class);
        found.map(|it| it.0)
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

/// The members of one generation, in the order in which Java's assignors serve them.
#[derive(Debug)]
pub struct Roster(Vec<(JoinGroupResponseMember, ConsumerProtocolSubscription)>);

impl Roster {
    /// A member whose subscription cannot be read gets nothing.
    pub fn new(mut members: Vec<JoinGroupResponseMember>) -> Self {
        // Static members come first, by the id that lasts, so that a restart moves nothing.
        members.sort_by_cached_key(|it| {
            let instance = it.group_instance_id.clone();
            (instance.is_none(), instance, it.member_id.clone())
        });
        let read = |member: JoinGroupResponseMember| {
            let subscription = embedded::subscription(&member.metadata).unwrap_or_default();
            (member, subscription)
        };
        Self(members.into_iter().map(read).collect())
    }

    pub fn topics(&self) -> Vec<String> {
        let all = self.0.iter().flat_map(|(_, it)| &it.topics);
        Vec::from_iter(BTreeSet::from_iter(all.map(|name| name.to_string())))
    }

    /// `sizes` has the number of partitions of each of [`Self::topics`].
    pub fn share(
        &self,
        assignor: Assignor,
        sizes: &BTreeMap<String, usize>,
    ) -> Vec<SyncGroupRequestAssignment> {
        let names = Vec::from_iter(sizes.keys().map(String::as_str));
        let claims = match assignor {
            Assignor::CooperativeSticky => self.claims(&names),
            Assignor::Range | Assignor::RoundRobin => BTreeMap::new(),
        };
        let mut problem = Problem {
            topics: sizes.values().map(|&size| size as i32).collect(),
            subscriptions: Vec::new(),
            members: Vec::new(),
        };
        let mut distinct = BTreeMap::new();
        for (_, given) in &self.0 {
            let topics = given.topics.iter();
            let topics = topics.filter_map(|name| names.binary_search(&name.as_str()).ok());
            let entry = distinct.entry(BTreeSet::from_iter(topics));
            let subscription = *entry.or_insert_with_key(|topics| {
                problem.subscriptions.push(topics.iter().copied().collect());
                problem.subscriptions.len() - 1
            });
            problem.members.push(Candidate {
                subscription,
                previous: Vec::new(),
            });
        }
        for (&slot, owner) in &claims {
            if let Some(owner) = *owner {
                problem.members[owner].previous.push(slot);
            }
        }

        let shares = assign(assignor.name(), &problem).into_iter().enumerate();
        let write = |(taker, mut slots): (usize, Vec<Slot>)| {
            // A partition that changes hands goes to nobody, until its owner has let go and rejoined.
            slots.retain(|slot| claims.get(slot).is_none_or(|&owner| owner == Some(taker)));
            slots.sort_unstable();
            let topics = slots.chunk_by(|a, b| a.0 == b.0).map(|run| {
                let topic = TopicPartition::default().with_topic(topic_name(names[run[0].0]));
                topic.with_partitions(run.iter().map(|slot| slot.1).collect())
            });
            let member = &self.0[taker].0;
            SyncGroupRequestAssignment::default()
                .with_member_id(member.member_id.clone())
                .with_assignment(embedded::write_assignment(
                    topics.collect(),
                    &member.metadata,
                ))
        };
        shares.map(write).collect()
    }

    /// The owner of each partition that is claimed: the member of the latest generation, or nobody
    /// if two of that generation claim it.
    fn claims(&self, names: &[&str]) -> BTreeMap<Slot, Option<usize>> {
        let mut claims = BTreeMap::new();
        for (member, (_, given)) in self.0.iter().enumerate() {
            let generation = generation_of(given);
            for owned in &given.owned_partitions {
                let Ok(topic) = names.binary_search(&owned.topic.as_str()) else {
                    continue;
                };
                for &index in &owned.partitions {
                    let own = (generation, Some(member));
                    let best = claims.entry((topic, index)).or_insert(own);
                    if generation > best.0 {
                        *best = own;
                    } else if generation == best.0 && *best != own {
                        best.1 = None;
                    }
                }
            }
        }
        claims.into_iter().map(|(slot, it)| (slot, it.1)).collect()
    }
}

/// Before the subscription had a field for it, Java's assignor put it in its own data.
fn generation_of(subscription: &ConsumerProtocolSubscription) -> i32 {
    let own_data = subscription.user_data.as_deref().unwrap_or_default();
    match own_data.try_into() {
        Ok(bytes) if subscription.generation_id < 0 => i32::from_be_bytes(bytes),
        _ => subscription.generation_id,
    }
}
