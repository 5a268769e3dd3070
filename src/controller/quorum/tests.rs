//! The stores against Raft's contract, and the bytes that they must go on reading.

use openraft::StorageError;
use openraft::storage::RaftLogStorage;
use openraft::testing::log::{StoreBuilder, Suite};
use tempfile::TempDir;

use super::file::FrameFile;
use super::log::Item;
use super::*;

pub fn frames(path: &Path) -> Vec<Item> {
    FrameFile::open(path).unwrap().unwrap().1
}

pub fn write_frames(path: &Path, frames: &[Item]) {
    FrameFile::replace(path, frames).unwrap();
}

struct Stores;

impl StoreBuilder<Types, Log, Machine, TempDir> for Stores {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let dir = TempDir::new().unwrap();
        let (log, machine) = open(dir.path(), NodeId(1)).unwrap();
        Ok((dir, log, machine))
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
