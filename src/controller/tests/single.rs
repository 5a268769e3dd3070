//! The controller on its own thread and real files, asked from an executor that is not Tokio.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use futures_lite::future::block_on;
use futures_util::future::join_all;
use tempfile::TempDir;

use crate::config::Config;
use crate::controller::*;
use crate::metadata::{Image, Topic};
use crate::model::{DirectoryId, LeaderEpoch, NodeId};

struct Disk {
    dir: TempDir,
    id: DirectoryId,
}

impl Disk {
    fn new() -> Self {
        Self {
            dir: TempDir::new().unwrap(),
            id: DirectoryId::random(),
        }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(METADATA_DIRECTORY).join(name)
    }

    fn open_as(&self, node: &str) -> Result<Controller, ControllerError> {
        let path = self.dir.path().to_str().unwrap();
        let config = Config::from_pairs([("log.dirs", path), ("node.id", node), ("cores", "0,0")]);
        Controller::start(&Arc::new(config.unwrap()))
    }

    fn start(&self) -> (Controller, ControllerHandle) {
        let controller = self.open_as("1").unwrap();
        let handle = controller.handle();
        block_on(handle.register_node(vec![self.id])).unwrap();
        (controller, handle)
    }

    fn stored_image(&self) -> Arc<Image> {
        self.open_as("1").unwrap().handle().image()
    }

    fn refusal(&self, node: &str) -> String {
        self.open_as(node).err().expect("a refusal").to_string()
    }
}

fn create(handle: &ControllerHandle, topic: NewTopic) -> Result<Arc<Topic>, Unanswered> {
    let mut results = block_on(handle.create_topics(vec![topic], false))?.unwrap();
    Ok(results.remove(0).unwrap())
}

/// One change of more than a mebibyte, which calls for a snapshot.
fn outgrow_the_log(handle: &ControllerHandle) {
    let topics = (0..40).map(|n| NewTopic {
        configs: vec![("segment.ms".into(), Some(format!("{:0>32000}", 5)))],
        ..NewTopic::named(format!("large-{n}"))
    });
    let results = block_on(handle.create_topics(topics.collect(), false));
    for result in results.unwrap().unwrap() {
        result.unwrap();
    }
}

fn wait_for_purge(disk: &Disk) {
    for _ in 0..30_000 {
        if fs::metadata(disk.file("log")).unwrap().len() < 64 << 10 {
            return;
        }
        thread::sleep(std::time::Duration::from_millis(2));
    }
    panic!("the log was never purged");
}

#[test]
fn a_restart_finds_the_image_that_was_acknowledged() {
    let disk = Disk::new();
    let (controller, handle) = disk.start();
    create(&handle, NewTopic::named("kept")).unwrap();
    let gone = create(&handle, NewTopic::named("gone")).unwrap();
    block_on(handle.delete_topics(vec![gone.id])).unwrap();
    let before = handle.image();
    assert!(before.topic("kept").is_some() && before.topic("gone").is_none());
    assert_eq!(before.removals(NodeId(1)).count(), 1);
    controller.stop();

    assert_eq!(disk.stored_image(), before);
}

#[test]
fn every_start_raises_the_leader_epoch() {
    let disk = Disk::new();
    let (controller, handle) = disk.start();
    create(&handle, NewTopic::named("orders")).unwrap();
    controller.stop();
    for epoch in 1..4 {
        let image = disk.start().1.image();
        let partition = &image.topic("orders").unwrap().partitions[0];
        assert_eq!(partition.leader_epoch, LeaderEpoch(2 * epoch));
    }
}

#[test]
fn producer_ids_are_not_reused_after_a_restart() {
    let disk = Disk::new();
    for start in [0, 1000, 2000] {
        let (_controller, handle) = disk.start();
        assert_eq!(
            block_on(handle.allocate_producer_ids()),
            Ok(start..start + 1000)
        );
    }
}

#[test]
fn requests_that_wait_together_see_each_other() {
    let disk = Disk::new();
    let (_controller, handle) = disk.start();
    let asks = (0..600).map(|_| handle.create_topics(vec![NewTopic::named("once")], false));
    let answers = block_on(join_all(asks)).into_iter();
    let created = answers
        .flat_map(|answer| answer.unwrap().unwrap())
        .flatten();
    assert_eq!(created.count(), 1);
}

#[test]
fn validation_stores_nothing() {
    let disk = Disk::new();
    let (_controller, handle) = disk.start();
    let log = fs::read(disk.file("log")).unwrap();
    let results = block_on(handle.create_topics(vec![NewTopic::named("t")], true));
    assert!(results.unwrap().unwrap()[0].is_ok());
    assert!(handle.image().topic("t").is_none());
    assert_eq!(fs::read(disk.file("log")).unwrap(), log);
}

#[test]
fn a_snapshot_and_the_log_after_it_give_the_same_image() {
    let disk = Disk::new();
    let (controller, handle) = disk.start();
    block_on(handle.allocate_producer_ids()).unwrap();
    let gone = create(&handle, NewTopic::named("gone.soon")).unwrap();
    block_on(handle.delete_topics(vec![gone.id])).unwrap();
    outgrow_the_log(&handle);
    wait_for_purge(&disk);
    create(&handle, NewTopic::named("later")).unwrap();
    let before = handle.image();
    controller.stop();
    assert_eq!(disk.stored_image(), before);
}

#[test]
fn a_crash_between_the_snapshot_and_the_purge_loses_nothing() {
    let disk = Disk::new();
    let (controller, handle) = disk.start();
    // The purge replaces the file, so this name keeps the log as it was just before.
    fs::hard_link(disk.file("log"), disk.file("unpurged")).unwrap();
    outgrow_the_log(&handle);
    wait_for_purge(&disk);
    let before = handle.image();
    controller.stop();
    fs::rename(disk.file("unpurged"), disk.file("log")).unwrap();
    assert_eq!(disk.stored_image(), before);
}

#[test]
fn a_missing_file_stops_the_start_and_is_named() {
    let disk = Disk::new();
    let (controller, handle) = disk.start();
    outgrow_the_log(&handle);
    wait_for_purge(&disk);
    controller.stop();
    for name in ["log", "snapshot"] {
        fs::rename(disk.file(name), disk.file("away")).unwrap();
        let message = disk.refusal("1");
        assert!(
            message.contains(&format!("{name}\" is missing")),
            "{message}"
        );
        fs::rename(disk.file("away"), disk.file(name)).unwrap();
    }
    assert_eq!(disk.stored_image().topics().len(), 40);
}

#[test]
fn a_crash_after_any_write_of_the_first_start_is_recovered() {
    let disk = Disk::new();
    drop(disk.start());
    let frames = quorum::tests::frames(&disk.file("log"));
    assert!(frames.len() > 5);
    for written in 1..=frames.len() {
        quorum::tests::write_frames(&disk.file("log"), &frames[..written]);
        let (_controller, handle) = disk.start();
        assert!(handle.image().is_formed());
        create(&handle, NewTopic::named("works")).unwrap();
    }
}

#[test]
fn damage_in_the_last_acknowledged_entry_stops_the_start() {
    let disk = Disk::new();
    drop(disk.start());
    let mut bytes = fs::read(disk.file("log")).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(disk.file("log"), &bytes).unwrap();
    assert!(disk.refusal("1").contains("is damaged at byte"));
    assert_eq!(fs::read(disk.file("log")).unwrap(), bytes);
}

#[test]
fn another_nodes_metadata_is_refused_with_the_remedy() {
    let disk = Disk::new();
    drop(disk.start());
    let message = disk.refusal("2");
    assert!(message.contains("node.id is 2; set node.id=1"), "{message}");
}

#[test]
fn a_failed_write_closes_the_images_and_loses_nothing() {
    let disk = Disk::new();
    let (controller, handle) = disk.start();
    fs::create_dir(disk.file("snapshot.tmp")).unwrap();
    outgrow_the_log(&handle);

    let mut images = handle.images();
    while block_on(images.changed()).is_ok() {}
    assert_eq!(create(&handle, NewTopic::named("late")), Err(Unanswered));
    controller.stop();
    fs::remove_dir(disk.file("snapshot.tmp")).unwrap();
    assert_eq!(disk.stored_image().topics().len(), 40);
}

#[test]
fn a_stopped_controller_says_so() {
    let disk = Disk::new();
    let (controller, handle) = disk.start();
    controller.stop();
    assert!(handle.images().has_changed().is_err());
    assert_eq!(block_on(handle.allocate_producer_ids()), Err(Unanswered));
}
