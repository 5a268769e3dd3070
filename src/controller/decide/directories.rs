//! Moving a replica between the directories of its node. The node makes the copy.

use serde::{Deserialize, Serialize};

use super::{Decider, Decision};
use crate::controller::Caller;
use crate::model::{DirectoryId, NodeId, PartitionId, PartitionVersion};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum DirectoryMoveError {
    #[error("The partition does not exist.")]
    UnknownPartition,
    #[error("Node {0} has no replica of the partition.")]
    NoReplica(NodeId),
    #[error("The replica is offline, so it cannot be copied.")]
    ReplicaOffline,
    #[error("The directory is offline.")]
    DirectoryOffline,
}

impl Decider<'_> {
    pub fn move_to_directory(
        &self,
        node: NodeId,
        moves: &[(PartitionId, DirectoryId)],
    ) -> Decision<Vec<Result<(), DirectoryMoveError>>> {
        let mut draft = self.draft();
        let start = |&(id, directory): &(PartitionId, DirectoryId)| {
            let partition = self.image.partition(id);
            let partition = partition.ok_or(DirectoryMoveError::UnknownPartition)?;
            let found = self.image.node(node).zip(partition.replica_on(node));
            let (known, replica) = found.ok_or(DirectoryMoveError::NoReplica(node))?;
            if !known.directories.contains(&directory) {
                return Err(DirectoryMoveError::DirectoryOffline);
            }
            if !self.image.is_online(replica) || partition.lost.contains(&node) {
                return Err(DirectoryMoveError::ReplicaOffline);
            }
            draft.change(id, |_, next| {
                if next.directory_move(node) != Some(directory) {
                    next.directory_moves.retain(|&(on, _)| on != node);
                    if directory != replica.directory {
                        next.directory_moves.push((node, directory));
                    }
                }
            });
            Ok(())
        };
        let reply = moves.iter().map(start).collect();
        draft.finish(reply)
    }

    /// The node appends nothing to the old copy while `version` lasts, so the new one is whole.
    pub fn finish_directory_move(
        &self,
        caller: Caller,
        id: PartitionId,
        directory: DirectoryId,
        version: PartitionVersion,
    ) -> Decision {
        let (mut draft, node) = (self.draft(), caller.node);
        let partition = self.current(caller).and(self.image.partition(id));
        if partition.is_some_and(|partition| partition.version == version) {
            draft.change(id, |_, next| {
                next.version.0 = version.0.wrapping_add(1);
                if next.directory_move(node) == Some(directory) {
                    next.directory_moves.retain(|&(on, _)| on != node);
                    let replica = next.replicas.iter_mut().find(|r| r.node == node);
                    replica.expect("only a replica moves").directory = directory;
                }
            });
        }
        draft.finish(())
    }
}
