//! Turning a classic group with members into a consumer group, and back.

use kafka_protocol::ResponseError;

use super::ConsumerGroup;
use super::classic::profile;
use crate::group::Refusal;
use crate::group::classic::{ClassicGroup, Join, common_protocols};
use crate::group::embedded::{self, CONSUMER};
use crate::group::record::{
    Change, GroupEpoch, Held, Holding, Partitions, Progress, Snapshot, SnapshotMember,
};
use crate::group::step::Step;

impl ConsumerGroup {
    /// The records that say of a consumer group what is true of `classic`. It writes nothing.
    pub fn upgrade_records(step: &Step, classic: &ClassicGroup) -> Result<Vec<Change>, Refusal> {
        let refuse = |cause: &str| {
            let message = format!("The classic group cannot take this consumer: {cause}.");
            Refusal::new(ResponseError::GroupIdNotFound, message)
        };
        if !step.world.config.groups.upgrades {
            return Err(refuse("group.consumer.migration.policy allows no upgrade"));
        } else if classic.protocol_type.as_str() != CONSUMER {
            return Err(refuse("its members are not consumers"));
        }
        let custom = || refuse("its members use an assignor with a format of its own");
        let (snapshot, image) = (classic.snapshot(), step.world.image);
        let epoch = snapshot.generation;
        let mut members = Vec::new();
        for member in snapshot.members {
            let assigned = embedded::assignment(&member.assignment, image).ok_or_else(custom)?;
            let join = Join {
                protocols: classic.protocols_of(&member.id).clone(),
                instance: member.instance,
                client: member.client,
                session_timeout_ms: member.session_timeout_ms,
                rebalance_timeout_ms: member.rebalance_timeout_ms,
                ..Join::default()
            };
            let (profile, given) = profile(join).ok_or_else(custom)?;
            members.push((member.id, profile, assigned, embedded::owned(&given, image)));
        }

        let mut taken: Partitions = members.iter().flat_map(|m| &m.2).copied().collect();
        let topics_hash = 0;
        let mut records = vec![
            Change::Epoch(Some(GroupEpoch { epoch, topics_hash })),
            Change::TargetEpoch(Some(epoch)),
        ];
        for (id, profile, assigned, owned) in members {
            // A cooperative member may still be giving up what its last assignment left out.
            let leftovers = owned.into_iter().filter(|&id| taken.insert(id));
            let revoking: Held = leftovers.map(|id| (id, epoch)).collect();
            let holding = Holding {
                epoch,
                previous_epoch: epoch,
                progress: match revoking.is_empty() {
                    true => Progress::Stable,
                    false => Progress::Revoking,
                },
                assigned: assigned.iter().map(|&id| (id, epoch)).collect(),
                revoking,
            };
            records.push(Change::Member(id.clone(), Some(profile)));
            records.push(Change::Target(id.clone(), Some(assigned)));
            records.push(Change::Holding(id, Some(holding)));
        }
        Ok(records)
    }

    /// The classic group that this one becomes now, if it does. That has no leader, and so it
    /// rebalances, also if it is loaded first.
    pub fn downgrade(&self, step: &Step) -> Option<Snapshot> {
        let settings = &step.world.config.groups;
        let size = self.members.len();
        if self.classic_members < size || size > settings.max_size || !settings.downgrades {
            return None;
        }
        let offers = || self.classic_protocols();
        let protocol = *common_protocols(offers().next()?, offers()).first()?;
        let members = self.members.iter().map(|(id, member)| {
            let classic = member.profile.classic.as_ref()?;
            let (_, subscription) = classic.protocols.iter().find(|p| p.0 == *protocol)?;
            let held: Partitions = member.holding.partitions().copied().collect();
            Some(SnapshotMember {
                id: id.clone(),
                instance: member.profile.instance.clone(),
                client: member.profile.client.clone(),
                rebalance_timeout_ms: member.profile.rebalance_timeout_ms,
                session_timeout_ms: classic.session_timeout_ms,
                subscription: subscription.clone(),
                assignment: embedded::encode_assignment(&held, subscription, step.world.image),
            })
        });
        Some(Snapshot {
            protocol_type: CONSUMER.into(),
            // The epoch that members have who are up to date, so that they can still commit.
            generation: self.target_epoch,
            protocol: Some(protocol.clone()),
            leader: None,
            since: step.world.wall,
            members: members.collect::<Option<_>>()?,
        })
    }
}
