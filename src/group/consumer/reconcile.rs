//! Moves one member towards its target. It first gives up what it must; only then does it enter
//! the target's epoch, and gets each partition once nobody else holds it.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::OffsetCommitRequest;

use super::{ConsumerGroup, Member};
use crate::group::Name;
use crate::group::record::{Change, Held, Holding, Partitions, Progress};
use crate::group::step::Step;
use crate::model::PartitionId;

/// Earlier versions of OffsetCommit know only generations.
const FIRST_COMMIT_VERSION_WITH_EPOCHS: i16 = 9;

impl ConsumerGroup {
    /// `owned` is what the member says that it has, if it says so. Returns whether its assigned
    /// partitions changed.
    pub(super) fn reconcile(
        &mut self,
        step: &mut Step,
        id: &Name,
        owned: Option<&Partitions>,
    ) -> bool {
        let member = &self.members[id];
        let Some(next) = self.next_holding(member, owned) else {
            return false;
        };
        let changed = !next.assigned.keys().eq(member.holding.assigned.keys());
        let member = self.member_mut(id);
        match next.progress {
            Progress::Revoking => member.must_act(step),
            _ => member.must_act_by = None,
        }
        self.apply(step, Change::Holding(id.clone(), Some(next)));
        changed
    }

    fn next_holding(&self, member: &Member, owned: Option<&Partitions>) -> Option<Holding> {
        let (now, epoch) = (&member.holding, self.target_epoch);
        let still_owns = |held: &Held| {
            (held.keys()).any(|partition| owned.is_none_or(|owned| owned.contains(partition)))
        };
        let is_blocked = match now.progress {
            Progress::Stable => now.epoch == epoch,
            Progress::Revoking => still_owns(&now.revoking),
            Progress::Waiting => now.epoch == epoch && !self.can_advance(member),
        };
        if is_blocked {
            return None;
        }

        let held = now.assigned.iter().map(|(&id, &since)| (id, since));
        let (assigned, revoking): (Held, Held) =
            held.partition(|(id, _)| member.target.contains(id));
        let mut next = Holding {
            epoch: now.epoch,
            previous_epoch: now.epoch,
            progress: Progress::Revoking,
            assigned,
            revoking,
        };
        if still_owns(&next.revoking) {
            return Some(next);
        }
        next.revoking.clear();
        next.epoch = epoch;
        for &partition in &member.target {
            if !self.holders.contains_key(&partition) || now.revoking.contains_key(&partition) {
                next.assigned.insert(partition, epoch);
            }
        }
        next.progress = match next.assigned.len() == member.target.len() {
            true => Progress::Stable,
            false => Progress::Waiting,
        };
        Some(next)
    }

    /// A partition of its target has been released.
    pub(super) fn can_advance(&self, member: &Member) -> bool {
        (member.target.iter()).any(|partition| !self.holders.contains_key(partition))
    }

    /// A commit with an earlier epoch counts for partitions that the member has held since then.
    pub fn admit_commit(
        &self,
        request: &OffsetCommitRequest,
        version: i16,
        mut partitions: impl Iterator<Item = PartitionId>,
    ) -> Result<(), ResponseError> {
        let epoch = request.generation_id_or_member_epoch;
        if epoch < 0 && self.is_empty() {
            return Ok(());
        }
        let member = self.member(&request.member_id, None)?;
        if member.profile.classic.is_none() && version < FIRST_COMMIT_VERSION_WITH_EPOCHS {
            return Err(ResponseError::UnsupportedVersion);
        }
        let now = &member.holding;
        let has_held = |partition| {
            let since = now
                .assigned
                .get(&partition)
                .or(now.revoking.get(&partition));
            since.is_some_and(|&since| since <= epoch)
        };
        if epoch < now.epoch && partitions.all(has_held) {
            return Ok(());
        }
        member.check_epoch(epoch)
    }

    pub fn admit_fetch(&self, id: Option<&Name>, epoch: i32) -> Result<(), ResponseError> {
        match id {
            None if epoch < 0 => Ok(()),
            None => Err(ResponseError::UnknownMemberId),
            Some(id) => self.member(id, None)?.check_epoch(epoch),
        }
    }
}

impl Member {
    pub(super) fn check_epoch(&self, epoch: i32) -> Result<(), ResponseError> {
        match self.profile.classic {
            _ if epoch == self.holding.epoch => Ok(()),
            Some(_) => Err(ResponseError::IllegalGeneration),
            None => Err(ResponseError::StaleMemberEpoch),
        }
    }
}
