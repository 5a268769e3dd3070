//! Logs that change cores, are removed and added again, or are lost.

use super::for_seeds;
use super::load::Load;
use super::node::{NoStart, Node, POLICY, path};
use crate::model::Offset;
use crate::runtime::{Access, FileSystem};
use crate::storage::Unavailable;
use crate::storage::sim::Fault;

fn is_lost(node: &mut Node) -> bool {
    match node.open(0) {
        Ok(_) => false,
        Err(NoStart::Log(Unavailable::Lost)) => true,
        Err(other) => panic!("{other:?}"),
    }
}

fn set_aside(node: &Node) -> Result<Result<(), Unavailable>, NoStart> {
    let (store, partition) = (node.stores[0].clone(), node.partitions[0].clone());
    node.run(async move { store.set_aside(&partition.name, partition.id).await })
}

#[test]
fn rule_4_no_core_s_journal_replays_into_a_replica_that_was_added_again() {
    for_seeds(30, |seed| {
        let mut node = Node::with(seed, 1, POLICY);
        node.cores = 3;
        node.start();
        for _ in 0..3 {
            (0..4).for_each(|_| node.produce(0, 500).unwrap());
            node.move_to_any_core(0).unwrap();
        }
        node.produce(0, 500).unwrap();
        node.remove_and_add(0).unwrap();
        (0..seed % 3).for_each(|_| node.produce(0, 300).unwrap());
        node.lose_power();
        node.start();
        assert_eq!(node.clients[0].ledger().batches.len() as u64, seed % 3);
    });
}

#[test]
fn a_log_changes_cores_under_load_and_loses_nothing() {
    for_seeds(20, |seed| {
        let mut node = Node::with(seed, 1, POLICY).with_peers();
        node.cores = 2;
        node.start();
        for _ in 0..3 {
            let traffic = node.traffic(&Load::MIXED);
            node.produce(0, 100).unwrap();
            node.clients[0].bound(node.clients[0].log.committed_offset());
            node.move_to_any_core(0).unwrap();
            let mut refusals = node.run(traffic).unwrap();
            refusals.dedup();
            assert_eq!(refusals, [Unavailable::Released]);
        }
        node.lose_power();
        node.start();
    });
}

#[test]
fn a_removed_directory_is_lost_however_the_log_was_last_settled() {
    let endings: [fn(&mut Node); 4] = [
        Node::close,
        // The journal still has all of it, and knows nothing of later generations.
        |node| {
            node.wait(36);
            node.lose_power();
        },
        |node| {
            node.lose_power();
            node.recover().unwrap();
            node.lose_power();
        },
        // A directory from before there was a roster.
        |node| {
            node.close();
            node.fs.remove_dir_all(&path("roster")).unwrap();
            node.recover().unwrap();
            node.lose_power();
        },
    ];
    for ending in endings {
        let mut node = Node::with(0, 2, POLICY);
        node.start();
        node.produce(0, 100).unwrap();
        ending(&mut node);
        node.fs.remove_dir_all(&path("t-0")).unwrap();
        node.recover().unwrap();
        assert!(is_lost(&mut node));
        node.serve(1).unwrap();
    }
}

#[test]
fn a_lost_log_stays_lost_until_it_is_wholly_set_aside_and_then_is_new() {
    for calls in 0.. {
        let mut node = Node::with(calls, 1, POLICY);
        node.start();
        node.produce(0, 100).unwrap();
        node.close();
        node.fs
            .damage(&path("t-0/partition.state"), |state| state[20] ^= 1);
        node.fs.create_dir(&path("t-0.damaged")).unwrap();
        node.fs
            .open(&path("t-0.damaged/older"), Access::Write)
            .unwrap();
        node.recover().unwrap();
        node.fs.plan(Fault::Crash, calls);
        let done = matches!(set_aside(&node), Ok(Ok(())));
        node.lose_power();
        node.recover().unwrap();
        if is_lost(&mut node) {
            assert!(!done);
            set_aside(&node).unwrap().unwrap();
        }
        node.partitions[0].ledger.take();
        node.serve(0).unwrap();
        assert_eq!(node.clients[0].log.end_offset(), Offset(0));
        let kept = node.fs.list(&path("t-0.damaged")).unwrap();
        assert!(
            kept.len() == 4 && !kept.contains(&"older".into()),
            "{kept:?}"
        );
        node.delete(0).unwrap();
        assert!(node.fs.list(&path("t-0.damaged")).is_err());
        if done {
            break;
        }
    }
}

#[test]
fn a_log_that_cannot_be_read_just_now_is_not_lost() {
    let mut node = Node::with(0, 1, POLICY);
    node.start();
    node.produce(0, 100).unwrap();
    node.close();
    node.recover().unwrap();
    node.fs.plan(Fault::Error, 0);
    assert!(matches!(
        node.open(0),
        Err(NoStart::Log(Unavailable::Unreadable))
    ));
}

#[test]
fn salvage_accepts_the_loss_of_a_whole_directory() {
    let mut node = Node::with(0, 1, POLICY);
    node.start();
    node.produce(0, 100).unwrap();
    node.close();
    node.fs.remove_dir_all(&path("t-0")).unwrap();
    node.fs.create_dir(&path("t-0")).unwrap();
    node.fs.open(&path("t-0/salvage"), Access::Write).unwrap();
    node.partitions[0].ledger.borrow_mut().accept_loss();
    node.start();
    assert_eq!(node.clients[0].log.end_offset(), Offset(0));
}
