//! What upkeep moves, and what it leaves alone.

use super::rig::*;
use super::*;
use crate::controller::decide::upkeep::MAX_MOVES;

fn three_nodes(partitions: i32) -> Cluster {
    let mut cluster = Cluster::alike(3, 2);
    cluster.create(replicated("t", partitions, 3)).unwrap();
    cluster
}

fn begin_balancing(cluster: &mut Cluster) {
    cluster.start(machine(4, 2, None));
    cluster.tick(0);
    cluster.tick(9);
    assert_eq!(cluster.moving(), 0);
    cluster.tick(1);
}

#[test]
fn a_new_node_gets_its_share_of_each_topic_in_as_few_moves_as_it_takes() {
    let mut cluster = three_nodes(120);
    cluster.create(replicated("small", 8, 3)).unwrap();
    cluster.start(machine(4, 2, None));
    assert_eq!(cluster.come_to_rest(), 96);
    assert_eq!((cluster.held(), cluster.led()), (vec![96; 4], vec![32; 4]));
    let small = &cluster.image.topic("small").unwrap().partitions;
    let on_new = small.iter().filter(|p| p.replica_on(NodeId(4)).is_some());
    assert_eq!(on_new.count(), 6);
    let cores = cluster.image.load().filter(|(place, _)| place.node.0 == 4);
    assert_eq!(Vec::from_iter(cores.map(|(_, count)| count)), [48, 48]);
}

#[test]
fn a_larger_node_gets_a_larger_share() {
    let mut cluster = Cluster::alike(2, 2);
    cluster.create(replicated("t", 100, 1)).unwrap();
    cluster.start(machine(3, 6, None));
    cluster.come_to_rest();
    assert_eq!(cluster.held(), [20, 20, 60]);
}

#[test]
fn only_so_many_moves_are_under_way() {
    let mut cluster = three_nodes(200);
    begin_balancing(&mut cluster);
    cluster.tick(20);
    assert_eq!(cluster.moving(), MAX_MOVES);
}

#[test]
fn a_new_node_takes_replicas_only_from_its_own_rack() {
    let racks = (1..).zip(["a", "b", "c"]);
    let mut cluster = Cluster::of(racks.map(|(id, rack)| machine(id, 1, Some(rack))));
    cluster.create(replicated("t", 40, 3)).unwrap();
    cluster.start(machine(4, 1, Some("b")));
    cluster.come_to_rest();
    assert_eq!(
        (cluster.held(), cluster.led()),
        (vec![40, 20, 40, 20], vec![10; 4])
    );
}

#[test]
fn a_long_restart_moves_nothing_and_the_node_leads_again() {
    let mut cluster = Cluster::alike(4, 2);
    cluster.create(replicated("t", 50, 3)).unwrap();
    let layout = |c: &Cluster| {
        Vec::from_iter(
            c.image
                .partitions()
                .map(|(_, p)| (p.leader, p.replicas.clone())),
        )
    };
    let before = layout(&cluster);
    cluster.fence(&[2]);
    assert_eq!(cluster.come_to_rest(), 0);
    cluster.restart(2);
    assert_eq!(cluster.come_to_rest(), 0);
    assert_eq!(layout(&cluster), before);
}

#[test]
fn the_settings_turn_balancing_and_preferred_elections_off() {
    let mut cluster = three_nodes(12);
    let off = [
        "auto.replica.balance.enable",
        "auto.leader.rebalance.enable",
    ];
    cluster.config = Config::from_pairs(off.map(|key| (key, "false"))).unwrap();
    cluster.start(machine(4, 2, None));
    cluster.restart(1);
    assert_eq!(cluster.come_to_rest(), 0);
    assert_eq!(cluster.led(), [0, 6, 6, 0]);
}

#[test]
fn a_slight_imbalance_is_not_worth_a_copy() {
    let mut cluster = Cluster::alike(2, 1);
    cluster.create(replicated("t", 200, 1)).unwrap();
    cluster
        .create(assigned(&[(0, &[1]), (1, &[1]), (2, &[1]), (3, &[1])]))
        .unwrap();
    assert_eq!(cluster.come_to_rest(), 0);
}

#[test]
fn an_explicit_assignment_yields_to_a_drain_but_not_to_balancing() {
    let mut cluster = Cluster::alike(3, 1);
    cluster
        .create(assigned(&[(0, &[1, 2]), (1, &[1, 2]), (2, &[1, 2])]))
        .unwrap();
    cluster.come_to_rest();
    assert_eq!(
        (cluster.held(), cluster.led()),
        (vec![3, 3, 0], vec![3, 0, 0])
    );
    cluster.drain(1);
    cluster.come_to_rest();
    assert_eq!(cluster.held(), [0, 3, 3]);
    assert!(cluster.image.partitions().all(|(_, p)| p.pinned));
}

#[test]
fn moves_to_a_node_outlast_its_restart_but_not_its_death() {
    let mut cluster = three_nodes(12);
    begin_balancing(&mut cluster);
    cluster.fence(&[4]);
    cluster.tick(1);
    cluster.tick(9);
    assert_eq!(cluster.moving(), 9);
    cluster.tick(1);
    assert_eq!((cluster.moving(), cluster.held()), (0, vec![12, 12, 12, 0]));
}

#[test]
fn a_drain_without_room_moves_the_leaders_and_waits_for_a_node() {
    let mut cluster = three_nodes(60);
    cluster.drain(1);
    assert_eq!(cluster.come_to_rest(), 0);
    assert_eq!(
        (cluster.held(), cluster.led()),
        (vec![60; 3], vec![0, 30, 30])
    );
    cluster.start(machine(4, 2, None));
    cluster.come_to_rest();
    assert_eq!(
        (cluster.held(), cluster.led()),
        (vec![0, 60, 60, 60], vec![0, 20, 20, 20])
    );
}

#[test]
fn a_dead_node_is_replaced_once_it_is_drained_or_unregistered() {
    for is_drained in [true, false] {
        let mut cluster = Cluster::alike(4, 1);
        cluster.create(replicated("t", 12, 3)).unwrap();
        cluster.fence(&[4]);
        match is_drained {
            true => cluster.drain(4),
            false => cluster.run(|d| d.unregister_node(NodeId(4))).unwrap(),
        }
        assert_eq!(cluster.come_to_rest(), 9);
        assert_eq!(cluster.held()[..3], [12; 3]);
    }
}

#[test]
fn the_offsets_topic_gains_replicas_as_nodes_join() {
    let mut cluster = Cluster::alike(1, 2);
    cluster.create(sized("__consumer_offsets", 48)).unwrap();
    for (node, held) in [(2, 48), (3, 48), (4, 36)] {
        cluster.start(machine(node, 2, None));
        cluster.come_to_rest();
        assert_eq!(cluster.held(), vec![held; node as usize]);
        assert_eq!(spread(&cluster.led()), 0);
    }
    assert!(cluster.image.partitions().all(|(_, p)| p.min_in_sync == 2));
}

#[test]
fn a_topic_made_before_all_founders_have_registered_gets_their_replicas_too() {
    let mut cluster = Cluster::alike(1, 1);
    let seed = crate::config::Seed {
        node: None,
        host: "founder".into(),
        port: 1,
    };
    cluster.config.quorum.seeds = vec![seed; 3];
    cluster
        .create_all([sized("early", 3), replicated("single", 1, 1)])
        .unwrap();
    (2..=3).for_each(|id| cluster.start(machine(id, 1, None)));
    cluster.come_to_rest();
    let factor = |name| cluster.image.topic(name).unwrap().replication_factor();
    assert_eq!(["early", "single"].map(factor), [3, 1]);
}
