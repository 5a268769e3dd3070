//! Reassignments and moves between directories, as an operator asks for them.

use super::rig::*;
use super::*;

#[test]
fn old_replicas_leave_once_the_whole_target_is_in_sync() {
    let (mut cluster, id) = Cluster::with_partition(4, &[1, 2]);
    cluster.reassign(id, &[3, 4]).unwrap();
    let moving = cluster.partition(id);
    assert_eq!(cluster.brokers(id), [3, 4, 1, 2]);
    assert_eq!(
        [moving.adding(), moving.removing()],
        [nodes([3, 4]), nodes([1, 2])]
    );
    cluster.propose_set(id, &nodes([1, 2, 4]));
    assert_eq!((cluster.sets(id).0, cluster.removals(1)), (Some(1), vec![]));
    cluster.catch_up();
    assert_eq!(cluster.sets(id), (Some(3), vec![3, 4], vec![]));
    assert_eq!((cluster.brokers(id), cluster.moving()), (vec![3, 4], 0));
    assert_eq!([1, 2].map(|node| cluster.removals(node).len()), [1, 1]);
}

#[test]
fn the_minimum_changes_only_when_the_new_replicas_count() {
    let (mut cluster, id) = Cluster::with_partition(3, &[1]);
    cluster.reassign(id, &[1, 2, 3]).unwrap();
    assert_eq!(cluster.partition(id).min_in_sync, 1);
    cluster.catch_up();
    assert_eq!(cluster.partition(id).min_in_sync, 2);
    cluster.reassign(id, &[3]).unwrap();
    assert_eq!(cluster.sets(id), (Some(3), vec![3], vec![]));
    assert_eq!(cluster.partition(id).min_in_sync, 1);
}

#[test]
fn another_core_of_the_same_node_copies_and_removes_nothing() {
    let (mut cluster, id) = Cluster::with_partition(2, &[1, 2]);
    cluster.reassign(id, &[1, 10_002]).unwrap();
    assert_eq!(
        (cluster.brokers(id), cluster.moving()),
        (vec![1, 10_002], 0)
    );
    assert_eq!(
        (cluster.sets(id).1, cluster.removals(2)),
        (vec![1, 2], vec![])
    );
    assert_eq!(cluster.partition(id).leader_epoch, LeaderEpoch(1));
}

#[test]
fn a_cancellation_restores_the_replicas_as_they_were() {
    let mut cluster = Cluster::alike(3, 1);
    cluster.create(replicated("t", 1, 2)).unwrap();
    let (id, _) = cluster.image.partitions().next().unwrap();
    assert_eq!(cluster.cancel(id), Err(ReassignError::NotInProgress));
    cluster.reassign(id, &[3, 2]).unwrap();
    assert!(cluster.partition(id).pinned);
    cluster.cancel(id).unwrap();
    assert_eq!(
        (cluster.brokers(id), cluster.partition(id).pinned),
        (vec![1, 2], false)
    );
    assert_eq!(cluster.removals(3), [disk(3, 0)]);
}

#[test]
fn a_second_reassignment_keeps_only_the_copies_that_it_wants() {
    let (mut cluster, id) = Cluster::with_partition(5, &[1, 2]);
    cluster.reassign(id, &[3, 4]).unwrap();
    cluster.propose_set(id, &nodes([1, 2, 3]));
    cluster.reassign(id, &[3, 5]).unwrap();
    assert_eq!(cluster.brokers(id), [3, 5, 1, 2]);
    assert_eq!(
        (cluster.sets(id).1, cluster.removals(4).len()),
        (vec![3, 1, 2], 1)
    );
}

#[test]
fn the_only_replica_with_every_record_is_not_given_up() {
    let (mut cluster, id) = Cluster::with_partition(4, &[1]);
    cluster.reassign(id, &[2, 3]).unwrap();
    cluster.propose_set(id, &nodes([1, 2]));
    cluster.fence(&[1]);
    assert_eq!(cluster.cancel(id), Err(ReassignError::WouldLoseRecords));
    assert_eq!(
        cluster.reassign(id, &[4]),
        Err(ReassignError::WouldLoseRecords)
    );
}

#[test]
fn an_impossible_reassignment_is_refused_with_its_fault() {
    use InvalidAssignment::*;
    let (mut cluster, id) = Cluster::with_partition(2, &[1]);
    let before = cluster.image.clone();
    for (brokers, fault) in [
        (&[][..], NoReplica(0)),
        (&[9], UnknownBroker(BrokerId(9))),
        (&[2, 10_002], SameNode(0, NodeId(2))),
    ] {
        assert_eq!(cluster.reassign(id, brokers), Err(fault.into()));
    }
    let wider = [(id, Some(vec![BrokerId(1), BrokerId(2)]))];
    let outcomes = cluster.run(|decider| decider.reassign(&wider, false));
    assert_eq!(
        outcomes,
        [Err(ReassignError::ReplicationFactor { from: 1, to: 2 })]
    );
    assert_eq!(cluster.image, before);
}

#[test]
fn a_late_confirmation_does_not_cover_a_later_removal() {
    let (mut cluster, id) = Cluster::with_partition(2, &[1]);
    cluster.reassign(id, &[2]).unwrap();
    cluster.cancel(id).unwrap();
    let first = cluster.image.removal(NodeId(2), id.topic).unwrap().replicas[0];
    cluster.confirm_removals(NodeId(2));
    cluster.reassign(id, &[2]).unwrap();
    cluster.cancel(id).unwrap();
    let caller = cluster.caller(NodeId(2));
    cluster.run(|decider| decider.confirm_removal(caller, &[(id.topic, first)]));
    assert_eq!(cluster.removals(2).len(), 1);
}

fn copying() -> (Cluster, crate::model::PartitionId) {
    let (mut cluster, id) = Cluster::with_partition(1, &[1]);
    cluster.restart_with(1, &[disk(1, 0), disk(1, 1)]);
    let moves = [(id, disk(1, 2)), (id, disk(1, 1))];
    let outcomes = cluster.run(|decider| decider.move_to_directory(NODE, &moves));
    assert_eq!(
        outcomes,
        [Err(DirectoryMoveError::DirectoryOffline), Ok(())]
    );
    (cluster, id)
}

#[test]
fn a_copy_replaces_its_replica_only_at_the_version_that_it_names() {
    let (mut cluster, id) = copying();
    let (caller, stale) = (cluster.caller(NODE), cluster.partition(id).version);
    cluster.propose_set(id, &[NODE]);
    let before = cluster.partition(id);
    for (version, directory) in [(stale, disk(1, 0)), (before.version, disk(1, 1))] {
        cluster.run(|decider| decider.finish_directory_move(caller, id, disk(1, 1), version));
        assert_eq!(cluster.partition(id).replicas[0].directory, directory);
    }
    assert!(cluster.partition(id).leader_epoch > before.leader_epoch);
    assert_eq!(cluster.removals(1), [disk(1, 0)]);
}

#[test]
fn an_unfinished_copy_is_removed() {
    let (mut cluster, id) = copying();
    cluster.run(|decider| decider.move_to_directory(NODE, &[(id, disk(1, 0))]));
    assert_eq!(cluster.removals(1), [disk(1, 1)]);

    let (mut cluster, id) = copying();
    cluster.fail_directory(NODE, disk(1, 1));
    assert_eq!(
        (cluster.sets(id).0, cluster.removals(1)),
        (Some(1), vec![disk(1, 1)])
    );

    let (mut cluster, id) = copying();
    cluster.run(|decider| decider.delete_topics(&[id.topic]));
    assert_eq!(cluster.removals(1), [disk(1, 0), disk(1, 1)]);
}
