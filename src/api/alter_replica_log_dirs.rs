//! AlterReplicaLogDirs, v1 and v2, for the replicas of this core's node. The reply comes once the
//! moves have begun.
//!
//! A replica that a reassignment has yet to bring gets `REPLICA_NOT_AVAILABLE`, on which tools ask
//! again. Kafka also remembers the wish; here the replica is moved once it exists.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use kafka_protocol::messages::{AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse};

use super::Context;
use super::access::Refuse;
use super::cluster::{Cluster, Refusal, find_partition};
use super::outcomes::Outcomes;
use crate::controller::DirectoryMoveError;
use crate::model::DirectoryId;

pub async fn handle(
    context: &Context,
    request: AlterReplicaLogDirsRequest,
    _version: i16,
) -> AlterReplicaLogDirsResponse {
    let (cluster, directories) = (context.cluster.clone(), context.shard.directory_paths());
    let alter = async move { alter(&cluster, &directories, request).await };
    context.off_core.run(alter).await
}

async fn alter(
    cluster: &Cluster,
    directories: &[(DirectoryId, PathBuf)],
    request: AlterReplicaLogDirsRequest,
) -> AlterReplicaLogDirsResponse {
    // As in Kafka, the last directory that names a partition counts.
    let mut asked = IndexMap::<_, IndexMap<_, _>>::new();
    for directory in &request.dirs {
        let path = Path::new(directory.path.as_str());
        let known = directories.iter().find(|(_, known)| known == path);
        for topic in &directory.topics {
            let wishes = topic.partitions.iter().map(|&index| (index, known));
            asked.entry(&topic.name).or_default().extend(wishes);
        }
    }
    asked.retain(|_, wishes| !wishes.is_empty());

    let image = cluster.controller.image();
    let moves = asked.iter().flat_map(|(topic, wishes)| {
        wishes.iter().map(|(&index, known)| {
            let unknown = || Refusal::new(ResponseError::LogDirNotFound, "It is not in log.dirs.");
            let (directory, _) = known.ok_or_else(unknown)?;
            Ok((find_partition(&image, topic, index)?, *directory))
        })
    });
    let (moves, outcomes) = Outcomes::split(moves);
    let count = moves.len();
    let answers = match cluster.controller.move_to_directory(moves).await {
        Ok(answers) => (answers
            .into_iter()
            .map(|answer| answer.map_err(Refusal::from)))
        .collect(),
        Err(_) => vec![Err(Refusal::timed_out()); count],
    };
    let mut outcomes = outcomes.join(answers);
    let topics = asked.into_iter().map(|(topic, wishes)| {
        let results = wishes
            .into_keys()
            .zip(&mut outcomes)
            .map(|(index, outcome)| {
                AlterReplicaLogDirPartitionResult::default()
                    .with_partition_index(index)
                    .with_error_code(Refusal::fields(outcome).0)
            });
        AlterReplicaLogDirTopicResult::default()
            .with_topic_name(topic.clone())
            .with_partitions(results.collect())
    });
    AlterReplicaLogDirsResponse::default().with_results(topics.collect())
}

impl From<DirectoryMoveError> for Refusal {
    fn from(error: DirectoryMoveError) -> Self {
        let code = match error {
            DirectoryMoveError::UnknownPartition => ResponseError::UnknownTopicOrPartition,
            DirectoryMoveError::NoReplica(_) => ResponseError::ReplicaNotAvailable,
            DirectoryMoveError::ReplicaOffline | DirectoryMoveError::DirectoryOffline => {
                ResponseError::KafkaStorageError
            }
        };
        Self::new(code, error)
    }
}

impl Refuse for AlterReplicaLogDirsRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> AlterReplicaLogDirsResponse {
        let result = |index| {
            AlterReplicaLogDirPartitionResult::default()
                .with_partition_index(index)
                .with_error_code(refusal.code)
        };
        let topics = self.dirs.into_iter().flat_map(|directory| directory.topics);
        let topics = topics.map(|topic| {
            AlterReplicaLogDirTopicResult::default()
                .with_topic_name(topic.name)
                .with_partitions(topic.partitions.into_iter().map(result).collect())
        });
        AlterReplicaLogDirsResponse::default().with_results(topics.collect())
    }
}
