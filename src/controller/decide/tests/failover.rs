//! Who leads, and who may, as nodes and disks come and go.

use super::rig::*;
use super::*;
use crate::metadata::METADATA_FORMAT;

fn topic() -> Target {
    Target::Topic("assigned".into())
}

#[test]
fn the_next_replica_in_sync_takes_over_from_a_fenced_leader() {
    let (mut cluster, id) = Cluster::with_partition(3, &[1, 2, 3]);
    cluster.fence(&[1]);
    assert_eq!(cluster.sets(id), (Some(2), vec![2, 3], vec![]));
    assert_eq!(cluster.partition(id).leader_epoch, LeaderEpoch(1));
    cluster.fence(&[3]);
    assert_eq!(cluster.partition(id).leader_epoch, LeaderEpoch(1));
    assert_eq!(cluster.image.elections().all, 1);
}

#[test]
fn only_a_replica_that_left_below_the_minimum_is_eligible() {
    let (mut cluster, id) = Cluster::with_partition(3, &[1, 2, 3]);
    cluster.fence(&[3, 2, 1]);
    assert_eq!(cluster.sets(id), (None, vec![], vec![2, 1]));
    cluster.restart(3);
    assert_eq!(cluster.image.offline_partitions(), 1);
    cluster.restart(2);
    assert_eq!(cluster.sets(id), (Some(2), vec![2], vec![1]));
    assert_eq!(cluster.image.offline_partitions(), 0);
    cluster.catch_up();
    assert_eq!(cluster.sets(id), (Some(2), vec![2, 3], vec![]));
    assert_eq!(cluster.image.elections().unclean, 0);
}

#[test]
fn the_last_leader_is_not_elected_with_a_wiped_disk_but_is_rebuilt() {
    let (mut cluster, id) = Cluster::with_partition(3, &[1, 2, 3]);
    cluster.fence(&[3, 2, 1]);
    cluster.restart_with(1, &[disk(1, 1)]);
    assert_eq!(cluster.sets(id), (None, vec![], vec![2]));
    assert_eq!(cluster.removals(1), []);
    cluster.restart(2);
    assert_eq!(cluster.partition(id).replicas[0].directory, disk(1, 1));
    cluster.catch_up();
    assert_eq!(cluster.sets(id), (Some(2), vec![1, 2], vec![]));
}

#[test]
fn a_forgotten_mount_of_the_last_replica_loses_nothing() {
    let (mut cluster, id) = Cluster::with_partition(2, &[1, 2]);
    cluster.fence(&[2, 1]);
    cluster.restart_with(1, &[disk(1, 1)]);
    cluster.restart(2);
    assert_eq!(cluster.sets(id), (None, vec![], vec![]));
    cluster.restart_with(1, &[disk(1, 0)]);
    assert_eq!(cluster.sets(id).0, Some(1));
    assert_eq!(cluster.removals(1), []);
}

#[test]
fn a_damaged_log_is_rebuilt_only_while_there_is_a_leader() {
    let (mut cluster, id) = Cluster::with_partition(2, &[1, 2]);
    cluster.lose(2, id);
    let partition = cluster.partition(id);
    assert_eq!(
        (partition.lost, partition.leader_epoch),
        (vec![], LeaderEpoch(1))
    );
    cluster.lose(1, id);
    assert_eq!(cluster.sets(id), (None, vec![], vec![]));
    assert_eq!(cluster.partition(id).lost, nodes([1]));
    cluster.restart(2);
    assert_eq!(cluster.sets(id).0, None);
    // It may have been repaired. If not, it is reported again before it serves.
    cluster.restart(1);
    assert_eq!(cluster.sets(id).0, Some(1));
}

#[test]
fn a_salvaged_replica_waits_for_one_that_is_whole() {
    let (mut cluster, id) = Cluster::with_partition(3, &[1, 2, 3]);
    cluster.fence(&[3, 2, 1]);
    let registration = crate::controller::Registration {
        node: cluster.node(2),
        stopped_cleanly: true,
        salvaged: [id].into(),
    };
    cluster
        .run(|decider| decider.register(registration))
        .unwrap();
    cluster.set_state(2, NodeState::Active);
    assert_eq!(cluster.sets(id).0, None);
    cluster.restart(1);
    assert_eq!(cluster.sets(id).0, Some(1));
}

#[test]
fn a_failed_directory_is_replaced_only_when_its_node_starts_without_it() {
    let (mut cluster, id) = Cluster::with_partition(2, &[1, 2]);
    cluster.restart_with(1, &[disk(1, 0), disk(1, 1)]);
    cluster.catch_up();
    cluster.fail_directory(NODE, disk(1, 0));
    cluster.propose_set(id, &nodes([1, 2]));
    assert_eq!(cluster.sets(id), (Some(2), vec![2], vec![]));
    cluster.restart(1);
    cluster.catch_up();
    assert_eq!(cluster.sets(id).1, [1, 2]);
    assert_eq!(cluster.removals(1), [disk(1, 0)]);
}

#[test]
fn a_crash_costs_a_replica_that_writes_behind_its_eligibility() {
    for (stopped_cleanly, leader) in [(true, Some(2)), (false, None)] {
        let (mut cluster, id) = Cluster::with_partition(3, &[1, 2, 3]);
        cluster.configure(topic(), "write.behind", "TRUE");
        cluster.fence(&[3, 2, 1]);
        cluster
            .try_register(cluster.node(2), stopped_cleanly)
            .unwrap();
        cluster.set_state(2, NodeState::Active);
        assert_eq!(cluster.sets(id).0, leader);
        cluster.restart(1);
        assert_eq!(cluster.sets(id).0, leader.or(Some(1)));
    }
}

#[test]
fn a_nodes_own_file_can_make_it_write_behind() {
    let (mut cluster, id) = Cluster::with_partition(3, &[1, 2, 3]);
    cluster.fence(&[3, 2, 1]);
    cluster.start(Node {
        write_behind: true,
        ..cluster.node(2)
    });
    assert_eq!(cluster.sets(id), (None, vec![], vec![1]));
}

#[test]
fn a_proposal_that_names_a_former_incarnation_only_ends_the_version() {
    let (mut cluster, id) = Cluster::with_partition(2, &[1, 2]);
    cluster.propose_set(id, &nodes([1]));
    let late = cluster.proposal(id, &nodes([1, 2]));
    cluster.restart(2);
    cluster.propose(late.clone());
    assert_eq!(cluster.sets(id).1, [1]);
    assert!(cluster.partition(id).version > late.version);

    let before = cluster.image.clone();
    let in_sync = cluster.proposal(id, &nodes([1, 2])).in_sync;
    cluster.propose(InSyncProposal { in_sync, ..late });
    assert_eq!(cluster.image, before);
}

#[test]
fn a_former_incarnation_changes_nothing() {
    let (mut cluster, id) = Cluster::with_partition(2, &[1, 2]);
    let former = cluster.caller(NodeId(2));
    cluster.restart(2);
    cluster.catch_up();
    let epoch = cluster.image.partition(id).unwrap().leader_epoch;
    for request in [
        Request::SetState(former, NodeState::Fenced),
        Request::ReplicaLost(former, id, epoch),
        Request::DirectoryFailed(former, disk(2, 0)),
    ] {
        let before = cluster.image.clone();
        cluster.run(|decider| decider.decide(request));
        assert_eq!(cluster.image, before);
    }
}

#[test]
fn a_late_copy_of_a_loss_report_leaves_the_rebuilt_replica_in_sync() {
    let (mut cluster, id) = Cluster::with_partition(2, &[1, 2]);
    let epoch = cluster.image.partition(id).unwrap().leader_epoch;
    cluster.lose(2, id);
    cluster.catch_up();
    let late = Request::ReplicaLost(cluster.caller(NodeId(2)), id, epoch);
    cluster.run(|decider| decider.decide(late));
    assert_eq!(cluster.sets(id).1, [1, 2]);
}

#[test]
fn a_stopping_node_hands_over_what_it_can_and_leads_the_rest_to_its_end() {
    let (mut cluster, id) = Cluster::with_partition(2, &[1, 2]);
    cluster.set_state(1, NodeState::Stopping);
    cluster.propose_set(id, &nodes([1, 2]));
    assert_eq!(cluster.sets(id), (Some(2), vec![2], vec![]));
    cluster.set_state(2, NodeState::Stopping);
    assert_eq!(cluster.sets(id).0, Some(2));
    cluster.fence(&[2]);
    assert_eq!(cluster.sets(id), (None, vec![], vec![2]));
}

#[test]
fn the_minimum_follows_the_settings_and_lowering_it_ends_eligibility() {
    let (mut cluster, id) = Cluster::with_partition(3, &[1, 2, 3]);
    assert_eq!(cluster.partition(id).min_in_sync, 2);
    cluster.configure(Target::Cluster, "min.insync.replicas", "5");
    assert_eq!(cluster.partition(id).min_in_sync, 3);
    cluster.fence(&[3]);
    assert_eq!(cluster.sets(id).2, [3]);
    cluster.configure(topic(), "min.insync.replicas", "2");
    assert_eq!(cluster.sets(id), (Some(1), vec![1, 2], vec![]));
}

#[test]
fn a_new_controller_applies_the_minimum_of_its_own_file() {
    let (mut cluster, id) = Cluster::with_partition(3, &[1, 2, 3]);
    cluster.config = Config::from_pairs([("min.insync.replicas", "1")]).unwrap();
    cluster.tick(0);
    assert_eq!(cluster.partition(id).min_in_sync, 1);
}

#[test]
fn an_unclean_election_needs_the_setting_or_a_request() {
    for by_setting in [true, false] {
        let (mut cluster, id) = Cluster::with_partition(3, &[1, 2, 3]);
        assert_eq!(
            cluster.elect(Election::Unclean, id),
            Err(ElectError::NotNeeded)
        );
        cluster.fence(&[3, 2, 1]);
        assert_eq!(
            cluster.elect(Election::Unclean, id),
            Err(ElectError::NoneAvailable)
        );
        cluster.restart(3);
        cluster.come_to_rest();
        assert_eq!(cluster.sets(id).0, None);
        match by_setting {
            true => cluster.configure(topic(), "unclean.leader.election.enable", "true"),
            false => cluster.elect(Election::Unclean, id).unwrap(),
        }
        assert_eq!(cluster.sets(id), (Some(3), vec![3], vec![]));
        assert_eq!(cluster.image.elections().unclean, 1);
    }
}

#[test]
fn the_preferred_replica_is_elected_only_when_it_is_in_sync() {
    let (mut cluster, id) = Cluster::with_partition(2, &[1, 2]);
    assert_eq!(
        cluster.elect(Election::Preferred, id),
        Err(ElectError::NotNeeded)
    );
    cluster.restart(1);
    assert_eq!(
        cluster.elect(Election::Preferred, id),
        Err(ElectError::PreferredUnavailable)
    );
    cluster.catch_up();
    cluster.elect(Election::Preferred, id).unwrap();
    assert_eq!(cluster.sets(id).0, Some(1));
}

#[test]
fn a_copied_directory_is_refused() {
    let mut cluster = Cluster::alike(1, 1);
    let copy = Node {
        id: NodeId(2),
        ..cluster.node(1)
    };
    let refusal = RegisterError::ForeignDirectory(disk(1, 0), NODE);
    assert_eq!(cluster.try_register(copy, true), Err(refusal));
}

#[test]
fn only_a_stopped_node_is_unregistered_and_its_incarnation_is_not_used_again() {
    let mut cluster = Cluster::alike(2, 1);
    let (id, last) = (NodeId(2), cluster.node(2).incarnation);
    let unregister = |cluster: &mut Cluster| cluster.run(|decider| decider.unregister_node(id));
    assert_eq!(unregister(&mut cluster), Err(UnregisterError::Running(id)));
    cluster.fence(&[2]);
    assert_eq!(unregister(&mut cluster), Ok(()));
    assert_eq!(unregister(&mut cluster), Err(UnregisterError::Unknown(id)));
    let records = std::mem::take(&mut cluster.image).to_records();
    records
        .into_iter()
        .for_each(|r| cluster.image.apply(r).unwrap());
    cluster.start(machine(2, 1, None));
    assert!(cluster.node(2).incarnation > last);
}

#[test]
fn a_level_waits_for_every_node_and_then_keeps_older_ones_out() {
    let mut cluster = Cluster::alike(2, 1);
    let level = cluster.image.feature(METADATA_FORMAT);
    let upgraded = |id| Node {
        features: [(METADATA_FORMAT.into(), (level, level + 1))].into(),
        ..machine(id, 1, None)
    };
    let set = |cluster: &mut Cluster, level| {
        let (name, allow_downgrade) = (METADATA_FORMAT.into(), true);
        let update = FeatureUpdate {
            name,
            level,
            allow_downgrade,
        };
        cluster.run(|decider| decider.update_features(&[update]))
    };
    cluster.start(upgraded(1));
    cluster.fence(&[2]);
    let refusal = set(&mut cluster, level + 1).unwrap_err();
    assert!(matches!(
        refusal,
        FeatureError::Unsupported {
            node: NodeId(2),
            ..
        }
    ));
    cluster.start(upgraded(2));
    assert_eq!(cluster.image.feature(METADATA_FORMAT), level);
    set(&mut cluster, level + 1).unwrap();
    assert_eq!(
        set(&mut cluster, level),
        Err(FeatureError::Irreversible(level + 1))
    );
    let older = cluster.try_register(machine(3, 1, None), true);
    assert!(matches!(older, Err(RegisterError::Feature { .. })));
}
