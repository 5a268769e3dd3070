//! Reading records, at every version that Kafka has written.

use bytes::Bytes;
use uuid::Uuid;

use super::PRINCIPAL_TAG;
use super::{
    Change, ClassicProfile, Commit, GroupEpoch, Held, Holding, Profile, Progress, Snapshot,
    SnapshotMember, Subscription, key,
};
use crate::group::{Client, Name};
use crate::model::{LeaderEpoch, Offset, PartitionId, Timestamp, TopicId};
use crate::protocol::{Malformed, Reader};
use crate::security::Principal;

type Result<T> = std::result::Result<T, Malformed>;

impl Change {
    /// With the group's id. `None` for a type of record that holds nothing of use here.
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<(Name, Self)>> {
        let key = &mut Reader {
            rest: key,
            flexible: false,
        };
        let (kind, group) = (key.i16()?, name(key)?);
        let change = match kind {
            key::LEGACY_OFFSET | key::OFFSET => {
                Self::Offset(name(key)?, key.i32()?, versioned(value, 4, commit)?)
            }
            key::CLASSIC => Self::Classic(versioned(value, 4, snapshot)?),
            key::EPOCH => Self::Epoch(versioned(value, 0, |input, _| epoch(input))?),
            key::MEMBER => Self::Member(name(key)?, versioned(value, 0, |i, _| profile(i))?),
            key::TARGET_EPOCH => Self::TargetEpoch(versioned(value, 0, |input, _| input.i32())?),
            key::TARGET => {
                let target = versioned(value, 0, |i, _| Ok(held(i, 0)?.into_keys().collect()))?;
                Self::Target(name(key)?, target)
            }
            key::HOLDING => Self::Holding(name(key)?, versioned(value, 0, |i, _| holding(i))?),
            _ => return Ok(None),
        };
        Ok(Some((group, change)))
    }
}

/// Of each type, the latest version is the only flexible one.
fn versioned<T>(
    value: Option<&[u8]>,
    latest: i16,
    read: impl FnOnce(&mut Reader, i16) -> Result<T>,
) -> Result<Option<T>> {
    let Some(rest) = value else { return Ok(None) };
    let mut input = Reader {
        rest,
        flexible: false,
    };
    let version = input.i16()?;
    if !(0..=latest).contains(&version) {
        return Err(Malformed::Version(version));
    }
    input.flexible = version == latest;
    read(&mut input, version).map(Some)
}

fn commit(input: &mut Reader, version: i16) -> Result<Commit> {
    Ok(Commit {
        offset: Offset(long(input)?),
        leader_epoch: LeaderEpoch(if version >= 3 { input.i32()? } else { -1 }),
        metadata: name(input)?,
        time: Timestamp(long(input)?),
        expires: Some(Timestamp(if version == 1 { long(input)? } else { -1 }))
            .filter(|&time| time != Timestamp::NONE),
        topic: first_tag(input, topic_id)?,
    })
}

fn snapshot(input: &mut Reader, version: i16) -> Result<Snapshot> {
    let member = |input: &mut Reader| {
        let member = SnapshotMember {
            id: name(input)?,
            instance: if version >= 3 { nullable(input)? } else { None },
            client: client(input)?,
            rebalance_timeout_ms: if version >= 1 { input.i32()? } else { -1 },
            session_timeout_ms: input.i32()?,
            subscription: bytes(input)?,
            assignment: bytes(input)?,
        };
        input.skip_tagged_fields()?;
        Ok(member)
    };
    Ok(Snapshot {
        protocol_type: name(input)?,
        generation: input.i32()?,
        protocol: nullable(input)?,
        leader: nullable(input)?,
        since: Timestamp(if version >= 2 { long(input)? } else { -1 }),
        members: list(input, member)?,
    })
}

fn epoch(input: &mut Reader) -> Result<GroupEpoch> {
    Ok(GroupEpoch {
        epoch: input.i32()?,
        topics_hash: first_tag(input, long)?.unwrap_or(0),
    })
}

fn profile(input: &mut Reader) -> Result<Profile> {
    let mut profile = Profile {
        instance: nullable(input)?,
        rack: nullable(input)?,
        client: client(input)?,
        subscription: Subscription {
            topics: list(input, name)?,
            regex: name(input)?,
        },
        rebalance_timeout_ms: input.i32()?,
        assignor: nullable(input)?,
        classic: first_tag(&mut input.clone(), classic_profile)?.flatten(),
    };
    if let Some(mut field) = input.tagged_field(PRINCIPAL_TAG)? {
        profile.client.principal = Some(Principal::user(&name(&mut field)?));
    }
    Ok(profile)
}

fn classic_profile(input: &mut Reader) -> Result<Option<ClassicProfile>> {
    if input.fixed()? != [1] {
        return Ok(None);
    }
    let protocol = |input: &mut Reader| {
        let protocol = (name(input)?, bytes(input)?);
        input.skip_tagged_fields()?;
        Ok(protocol)
    };
    Ok(Some(ClassicProfile {
        session_timeout_ms: input.i32()?,
        protocols: list(input, protocol)?,
    }))
}

fn holding(input: &mut Reader) -> Result<Holding> {
    let epoch = input.i32()?;
    Ok(Holding {
        epoch,
        previous_epoch: input.i32()?,
        progress: match input.fixed()? {
            [0] => Progress::Stable,
            [1] => Progress::Revoking,
            _ => Progress::Waiting,
        },
        assigned: held(input, epoch)?,
        revoking: held(input, epoch)?,
    })
}

/// Partitions without an epoch of their own get `epoch`.
fn held(input: &mut Reader, epoch: i32) -> Result<Held> {
    let numbers = |input: &mut Reader| list(input, |input| input.i32());
    let mut held = Held::new();
    for _ in 0..input.count()? {
        let (topic, indexes) = (topic_id(input)?, numbers(input)?);
        let epochs = first_tag(input, numbers)?.into_iter().flatten();
        let ids = indexes
            .into_iter()
            .map(|index| PartitionId { topic, index });
        held.extend(ids.zip(epochs.chain(std::iter::repeat(epoch))));
    }
    Ok(held)
}

/// Reads the end of a structure, for its field with tag 0.
fn first_tag<T>(input: &mut Reader, read: impl Fn(&mut Reader) -> Result<T>) -> Result<Option<T>> {
    let field = input.tagged_field(0)?;
    field.map(|mut field| read(&mut field)).transpose()
}

fn list<T>(input: &mut Reader, item: impl Fn(&mut Reader) -> Result<T>) -> Result<Vec<T>> {
    (0..input.count()?).map(|_| item(input)).collect()
}

fn client(input: &mut Reader) -> Result<Client> {
    let (id, host) = (name(input)?, name(input)?);
    Ok(Client {
        id,
        host,
        principal: None,
    })
}

fn nullable(input: &mut Reader) -> Result<Option<Name>> {
    Ok(input.string()?.map(|text| text.to_owned().into()))
}

fn name(input: &mut Reader) -> Result<Name> {
    nullable(input).map(Option::unwrap_or_default)
}

fn bytes(input: &mut Reader) -> Result<Bytes> {
    Ok(Bytes::copy_from_slice(input.bytes()?.unwrap_or_default()))
}

fn long(input: &mut Reader) -> Result<i64> {
    input.fixed().map(i64::from_be_bytes)
}

fn topic_id(input: &mut Reader) -> Result<TopicId> {
    Ok(TopicId(Uuid::from_bytes(input.fixed()?)))
}
