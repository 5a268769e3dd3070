//! Writing records, at the versions that Kafka 4.4 writes.

use super::PRINCIPAL_TAG;
use super::{Change, Commit, Held, Holding, Partitions, Profile, Snapshot, by_topic, key};
use crate::protocol::Writer;

impl Change {
    /// A tombstone leaves `value` empty.
    pub fn encode(&self, group: &str, key: &mut Vec<u8>, value: &mut Vec<u8>) {
        let (kind, name) = match self {
            Self::Offset(topic, ..) => (key::OFFSET, Some(topic)),
            Self::Classic(_) => (key::CLASSIC, None),
            Self::Epoch(_) => (key::EPOCH, None),
            Self::Member(id, _) => (key::MEMBER, Some(id)),
            Self::TargetEpoch(_) => (key::TARGET_EPOCH, None),
            Self::Target(id, _) => (key::TARGET, Some(id)),
            Self::Holding(id, _) => (key::HOLDING, Some(id)),
        };
        let mut key = Writer::new(key, false);
        key.i16(kind);
        key.string(Some(group));
        if let Some(name) = name {
            key.string(Some(name));
        }
        if let Self::Offset(_, partition, _) = self {
            key.i32(*partition);
        }

        match self {
            Self::Offset(_, _, Some(value_of)) => commit(value, value_of),
            Self::Classic(Some(group)) => snapshot(&mut begin(value, 3, false), group),
            Self::Epoch(Some(group)) => {
                let mut out = begin(value, 0, true);
                out.i32(group.epoch);
                out.tagged_fields(1);
                out.tagged_field(0, |out| out.i64(group.topics_hash));
            }
            Self::Member(_, Some(member)) => profile(&mut begin(value, 0, true), member),
            Self::TargetEpoch(Some(epoch)) => {
                let mut out = begin(value, 0, true);
                out.i32(*epoch);
                out.tagged_fields(0);
            }
            Self::Target(_, Some(partitions)) => target(&mut begin(value, 0, true), partitions),
            Self::Holding(_, Some(member)) => holding(&mut begin(value, 0, true), member),
            _ => {}
        }
    }
}

fn begin(value: &mut Vec<u8>, version: i16, flexible: bool) -> Writer<'_> {
    let mut out = Writer::new(value, flexible);
    out.i16(version);
    out
}

fn commit(value: &mut Vec<u8>, commit: &Commit) {
    if let Some(expires) = commit.expires {
        let mut out = begin(value, 1, false);
        out.i64(commit.offset.0);
        out.string(Some(&commit.metadata));
        out.i64(commit.time.0);
        out.i64(expires.0);
        return;
    }
    let mut out = begin(value, 4, true);
    out.i64(commit.offset.0);
    out.i32(commit.leader_epoch.0);
    out.string(Some(&commit.metadata));
    out.i64(commit.time.0);
    out.tagged_fields(commit.topic.iter().len());
    if let Some(topic) = commit.topic {
        out.tagged_field(0, |out| out.buffer().extend(topic.0.as_bytes()));
    }
}

fn snapshot(out: &mut Writer, group: &Snapshot) {
    out.string(Some(&group.protocol_type));
    out.i32(group.generation);
    out.string(group.protocol.as_deref());
    out.string(group.leader.as_deref());
    out.i64(group.since.0);
    out.length(Some(group.members.len()));
    for member in &group.members {
        out.string(Some(&member.id));
        out.string(member.instance.as_deref());
        out.string(Some(&member.client.id));
        out.string(Some(&member.client.host));
        out.i32(member.rebalance_timeout_ms);
        out.i32(member.session_timeout_ms);
        bytes(out, &member.subscription);
        bytes(out, &member.assignment);
    }
}

fn profile(out: &mut Writer, member: &Profile) {
    out.string(member.instance.as_deref());
    out.string(member.rack.as_deref());
    out.string(Some(&member.client.id));
    out.string(Some(&member.client.host));
    out.length(Some(member.subscription.topics.len()));
    for topic in &member.subscription.topics {
        out.string(Some(topic));
    }
    out.string(Some(&member.subscription.regex));
    out.i32(member.rebalance_timeout_ms);
    out.string(member.assignor.as_deref());
    out.tagged_fields(member.classic.iter().len() + member.client.principal.iter().len());
    if let Some(classic) = &member.classic {
        out.tagged_field(0, |out| {
            // The structure is nullable, and present.
            out.buffer().push(1);
            out.i32(classic.session_timeout_ms);
            out.length(Some(classic.protocols.len()));
            for (name, metadata) in &classic.protocols {
                out.string(Some(name));
                bytes(out, metadata);
                out.tagged_fields(0);
            }
            out.tagged_fields(0);
        });
    }
    if let Some(principal) = &member.client.principal {
        out.tagged_field(PRINCIPAL_TAG as usize, |out| {
            out.string(Some(principal.name()))
        });
    }
}

fn target(out: &mut Writer, partitions: &Partitions) {
    let topics = by_topic(partitions);
    out.length(Some(topics.len()));
    for (topic, indexes) in topics {
        out.buffer().extend(topic.0.as_bytes());
        numbers(out, indexes.into_iter());
        out.tagged_fields(0);
    }
    out.tagged_fields(0);
}

fn holding(out: &mut Writer, member: &Holding) {
    out.i32(member.epoch);
    out.i32(member.previous_epoch);
    out.buffer().push(member.progress as u8);
    held(out, &member.assigned);
    held(out, &member.revoking);
    out.tagged_fields(0);
}

fn held(out: &mut Writer, partitions: &Held) {
    let topics = by_topic(partitions.keys());
    let mut epochs = partitions.values().copied();
    out.length(Some(topics.len()));
    for (topic, indexes) in topics {
        let epochs = epochs.by_ref().take(indexes.len());
        out.buffer().extend(topic.0.as_bytes());
        numbers(out, indexes.into_iter());
        out.tagged_fields(1);
        out.tagged_field(0, |out| numbers(out, epochs));
    }
}

fn numbers(out: &mut Writer, numbers: impl ExactSizeIterator<Item = i32>) {
    out.length(Some(numbers.len()));
    numbers.for_each(|number| out.i32(number));
}

fn bytes(out: &mut Writer, bytes: &[u8]) {
    out.length(Some(bytes.len()));
    out.buffer().extend_from_slice(bytes);
}
