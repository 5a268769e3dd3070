//! The stores against Raft's contract, and the bytes that they must go on reading.

use std::path::Path;

use openraft::StorageError;
use openraft::storage::RaftLogStorage;
use openraft::testing::log::{StoreBuilder, Suite};
use tempfile::TempDir;
use uuid::Uuid;

use super::file::FrameFile;
use super::log::{Item, Log};
use super::*;
use crate::controller::Controller;
use crate::metadata::{Address, Image, Record};
use crate::metadata::{Node, Partition, Removal, RemovedReplica, Replica, Topic};
use crate::model::{
    ClusterId, CoreIndex, DirectoryId, LeaderEpoch, PartitionId, ProducerId, TopicId,
};
use crate::runtime::RealFileSystem;

pub fn place(path: &Path) -> Place {
    let fs = Arc::new(RealFileSystem::new(path.parent().unwrap()).unwrap());
    let path = path.to_owned();
    Place { fs, path }
}

pub fn frames(path: &Path) -> Vec<Item> {
    FrameFile::open(&place(path)).unwrap().unwrap().1
}

pub fn write_frames(path: &Path, frames: &[Item]) {
    FrameFile::replace(&place(path), frames).unwrap();
}

struct Stores;

impl StoreBuilder<Types, Log, Machine, TempDir> for Stores {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let dir = TempDir::new().unwrap();
        let (log, machine) = read(&place(dir.path()), Owner::default(), Feed::default()).unwrap();
        Ok((dir, log.start(), machine))
    }
}

#[tokio::test]
async fn the_stores_pass_the_librarys_suite() {
    Suite::test_all(Stores).await.unwrap();
}

#[tokio::test]
async fn nothing_is_written_after_a_failed_write() {
    let (dir, mut log, _) = Stores.build().await.unwrap();
    let obstacle = dir.path().join("log.tmp");
    std::fs::create_dir(&obstacle).unwrap();
    log.truncate_after(None).await.unwrap_err();
    std::fs::remove_dir(&obstacle).unwrap();
    let error = log.save_vote(&openraft::Vote::new(1, 1)).await.unwrap_err();
    assert!(error.to_string().contains("an earlier write"));
}

/// One record of each kind.
fn sample_records() -> Vec<Record> {
    let (node, core) = (NodeId(1), CoreIndex(0));
    let directory = DirectoryId(Uuid::from_u128(2));
    let [kept, gone] = [3, 4].map(|id| TopicId(Uuid::from_u128(id)));
    let address = Address {
        host: "host".into(),
        port: 9000,
    };
    let partition = |epoch| {
        Arc::new(Partition {
            leader_epoch: LeaderEpoch(epoch),
            ..Partition::new(
                vec![Replica {
                    node,
                    core,
                    directory,
                }],
                1,
            )
        })
    };
    let topic = |id, name: &str| {
        Record::TopicCreated(Arc::new(Topic {
            id,
            name: name.into(),
            configs: [("segment.ms".into(), "5".into())].into(),
            partitions: vec![partition(0)],
        }))
    };
    let removal = Removal {
        topic: gone,
        name: "gone".into(),
        replicas: vec![RemovedReplica {
            index: 0,
            core,
            directory,
            version: Default::default(),
        }],
    };
    vec![
        Record::ClusterFormed(ClusterId(Uuid::from_u128(1))),
        Record::Node(Arc::new(Node {
            id: node,
            core_count: 1,
            listeners: [("PLAINTEXT".into(), vec![address])].into(),
            rack: Some("rack".into()),
            directories: vec![directory],
            ..Node::default()
        })),
        topic(kept, "kept"),
        topic(gone, "gone"),
        Record::Partition(
            PartitionId {
                topic: kept,
                index: 0,
            },
            partition(7),
        ),
        Record::TopicDeleted(gone),
        Record::Removal(node, Arc::new(removal)),
        Record::NextProducerId(ProducerId(1000)),
    ]
}

/// The files hold the library's types as well as ours, so its next release could break this too.
#[test]
fn files_of_version_1_are_still_read() {
    let mut expected = Image::default();
    for record in sample_records() {
        expected.apply(record).unwrap();
    }
    let log_alone: &[(_, &[u8])] = &[(LOG_FILE, include_bytes!("v1/whole.log"))];
    let with_snapshot: &[(_, &[u8])] = &[
        (LOG_FILE, include_bytes!("v1/purged.log")),
        (SNAPSHOT_FILE, include_bytes!("v1/snapshot")),
    ];
    for files in [log_alone, with_snapshot] {
        let dir = TempDir::new().unwrap();
        let directory = dir.path().join(DIRECTORY);
        std::fs::create_dir(&directory).unwrap();
        for (name, bytes) in files {
            std::fs::write(directory.join(name), bytes).unwrap();
        }
        let config = Config::from_pairs([("log.dirs", dir.path().to_str().unwrap())]).unwrap();
        let controller = Controller::start(&Arc::new(config)).unwrap();
        assert_eq!(*controller.handle().image(), expected);
    }
}
