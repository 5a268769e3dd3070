//! Rule 6's locks, and a directory's identity, on real directories.

use std::fs;
use std::sync::mpsc;
use std::time::Duration;

use crate::model::{ClusterId, DirectoryId, NodeId};
use crate::storage::{DataDirectory, DirectoryError, Identity, StorageError};

#[test]
fn rule_6_a_directory_has_one_process_at_a_time() {
    let temp = tempfile::tempdir().unwrap();
    let path = temp.path().join("not/there/yet");
    let first = DataDirectory::lock(&path).unwrap();
    let second = DataDirectory::lock(&path);
    assert!(matches!(second, Err(DirectoryError::Locked(named)) if named == path));
    drop(first);
    DataDirectory::lock(&path).unwrap();
}

#[test]
fn rule_6_a_start_waits_for_the_last_process_s_writes() {
    let temp = tempfile::tempdir().unwrap();
    let path = temp.path().to_owned();
    // A ring keeps the files that were registered with it until its last write has ended.
    let first = DataDirectory::lock(&path).unwrap();
    let ring = first.write_lock().unwrap().try_clone_to_owned().unwrap();
    drop(first);
    let (sender, locked) = mpsc::channel();
    std::thread::spawn(move || sender.send(DataDirectory::lock(&path).is_ok()));
    assert!(locked.recv_timeout(Duration::from_millis(200)).is_err());
    drop(ring);
    assert_eq!(locked.recv(), Ok(true));
}

#[test]
fn a_directory_of_kafka_is_refused_and_left_as_it_is() {
    let temp = tempfile::tempdir().unwrap();
    fs::write(temp.path().join("meta.properties"), "version=1").unwrap();
    let refusal = DataDirectory::lock(temp.path());
    assert!(matches!(refusal, Err(DirectoryError::Kafka(_))));
    assert_eq!(fs::read_dir(temp.path()).unwrap().count(), 1);
}

#[test]
fn a_used_directory_cannot_lose_its_identity_unnoticed() {
    let temp = tempfile::tempdir().unwrap();
    let directory = DataDirectory::lock(temp.path()).unwrap();
    assert_eq!(directory.identity().unwrap(), None);
    let identity = Identity {
        cluster: ClusterId::random(),
        node: NodeId(1),
        directory: DirectoryId::random(),
    };
    directory.claim(identity).unwrap();
    assert_eq!(directory.identity().unwrap(), Some(identity));
    fs::rename(temp.path().join("identity"), temp.path().join("journals")).unwrap();
    let missing = directory.identity();
    assert!(matches!(missing, Err(StorageError::Damaged { .. })));
}
