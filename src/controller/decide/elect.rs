//! Elections that an operator asks for.

use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::settle::is_serving;
use super::{Decider, Decision};
use crate::model::PartitionId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Election {
    /// The first replica leads, if it is in sync.
    Preferred,
    /// A partition without a leader gets any replica that is online. Records may be lost.
    Unclean,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum ElectError {
    #[error("The partition does not exist.")]
    UnknownPartition,
    #[error("The partition already has the leader that this election would give it.")]
    NotNeeded,
    #[error("The preferred replica is not online and in sync.")]
    PreferredUnavailable,
    #[error("No replica of the partition is online.")]
    NoneAvailable,
}

impl Decider<'_> {
    pub fn elect_leaders(
        &self,
        election: Election,
        partitions: &[PartitionId],
    ) -> Decision<Vec<Result<(), ElectError>>> {
        let mut draft = self.draft();
        let elect = |&id| draft.hold(election, id);
        let reply = partitions.iter().map(elect).collect();
        draft.finish(reply)
    }
}

impl Draft<'_> {
    pub(super) fn hold(&mut self, election: Election, id: PartitionId) -> Result<(), ElectError> {
        let partition = self.image.partition(id);
        let partition = partition.ok_or(ElectError::UnknownPartition)?;
        let serves = |node| is_serving(&self.image, partition, node);
        let preferred = partition.replicas[0].node;
        match election {
            Election::Preferred if partition.leader == Some(preferred) => {
                return Err(ElectError::NotNeeded);
            }
            Election::Preferred if partition.in_sync.contains(&preferred) && serves(preferred) => {
                self.change(id, |_, next| next.leader = Some(preferred));
            }
            Election::Preferred => return Err(ElectError::PreferredUnavailable),
            Election::Unclean if partition.leader.is_some() => return Err(ElectError::NotNeeded),
            Election::Unclean if partition.nodes().any(serves) => {
                self.change(id, Self::elect_unclean);
            }
            Election::Unclean => return Err(ElectError::NoneAvailable),
        }
        Ok(())
    }
}
