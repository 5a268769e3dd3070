//! Starts that are refused, each with its cause and remedy.

use std::fs;
use std::net::TcpListener;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::client::batch_of;
use crate::node::{METRICS_PORT, Node, PORT};

#[track_caller]
fn assert_refused(node: &mut Node, words: &[&str]) {
    let message = node.refusal();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn a_misspelt_setting_is_named_with_the_nearest_one() {
    assert_refused(
        Node::new(1).set("num.partition=3"),
        &["num.partition", "num.partitions"],
    );
}

#[test]
fn too_low_a_limit_on_open_files_is_named_with_the_remedy() {
    let mut node = Node::new(8);
    node.open_files = Some(256);
    assert_refused(&mut node, &["256 files", "ulimit -n"]);
}

#[test]
fn a_port_in_use_is_named_with_its_setting() {
    for (port, key) in [
        (PORT + 100, "core.port.stride"),
        (METRICS_PORT, "metrics.listener"),
    ] {
        let mut node = Node::new(2);
        let _taken = TcpListener::bind((node.host, port)).unwrap();
        assert_refused(&mut node, &[&port.to_string(), "in use", key]);
    }
}

#[test]
fn a_directory_in_use_is_refused_and_its_owner_goes_on() {
    let owner = Node::started(1);
    let setting = format!("log.dirs={}", owner.path("bobbin-data").display());
    assert_refused(Node::new(1).set(&setting), &["locked", "log.dirs"]);
    owner.client(0).create("t", 1, &[]);
}

#[test]
fn a_directory_that_cannot_be_made_is_refused() {
    let mut node = Node::new(1);
    fs::write(node.path("file"), "").unwrap();
    assert_refused(
        node.set("log.dirs=file/data"),
        &["cannot write", "file/data", "log.dirs"],
    );
}

#[test]
fn kafkas_own_directory_is_left_alone() {
    let mut node = Node::new(1);
    fs::create_dir(node.path("kafka")).unwrap();
    fs::write(node.path("kafka/meta.properties"), "version=1").unwrap();
    assert_refused(node.set("log.dirs=kafka"), &["Apache Kafka", "log.dirs"]);
    assert_eq!(fs::read_dir(node.path("kafka")).unwrap().count(), 1);
}

#[test]
fn forbidden_io_uring_is_named_with_the_remedy() {
    // The filter binds only this thread and its children.
    let sandboxed = std::thread::spawn(|| {
        let filter = SeccompFilter::new(
            [(libc::SYS_io_uring_setup, Vec::new())].into(),
            SeccompAction::Allow,
            SeccompAction::Errno(libc::EPERM as u32),
            std::env::consts::ARCH.try_into().unwrap(),
        );
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        assert_refused(
            &mut Node::new(1),
            &["io_uring is forbidden", "io_uring_disabled", "seccomp"],
        );
    });
    sandboxed.join().unwrap();
}

#[test]
fn data_is_never_adopted_by_another_cluster_or_node() {
    let mut node = Node::new(1);
    node.set("log.dirs=a,b").start().stop();
    assert_refused(node.set("log.dirs=b,a"), &["metadata.log.dir"]);
    node.set("log.dirs=c").start().stop();
    assert_refused(node.set("log.dirs=c,b"), &["belongs to", "log.dirs"]);
    assert_refused(node.set("log.dirs=a,b").set("node.id=2"), &["node.id"]);
}

#[test]
fn a_missing_journal_stops_the_start_until_its_loss_is_accepted() {
    let mut node = Node::started(1);
    node.client(0).create("t", 1, &[]);
    node.client(0)
        .produce("t", 0, batch_of(b"only in the journal"))
        .unwrap();
    fs::remove_file(node.kill().path("bobbin-data/core0.journal")).unwrap();
    assert_refused(
        &mut node,
        &["core0.journal", "missing", "journal.accept.loss"],
    );
    node.set("journal.accept.loss=true").start();
    assert_eq!(node.client(0).produce("t", 0, batch_of(b"new")), Ok(0));
}
