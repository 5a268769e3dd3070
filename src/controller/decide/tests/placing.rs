//! Where the replicas of new partitions go in a cluster of several nodes.

use super::rig::*;
use super::*;
use crate::metadata::Partition;

fn per_broker(cluster: &Cluster, counts: impl Fn(&Partition, BrokerId) -> bool) -> Vec<usize> {
    let of = |broker| {
        cluster
            .image
            .partitions()
            .filter(|(_, p)| counts(p, broker))
            .count()
    };
    cluster
        .image
        .nodes()
        .flat_map(|node| node.brokers())
        .map(of)
        .collect()
}

#[test]
fn replicas_and_leaders_are_even_across_nodes_and_cores() {
    let mut worst = [0; 4];
    for (count, cores) in (1..=7).flat_map(|count| [1, 2, 3, 4].map(|cores| (count, cores))) {
        for factor in 1..=count.min(3) {
            for sizes in [&[50][..], &[1; 40], &[3, 12, 7, 1, 24, 6]] {
                let mut cluster = Cluster::alike(count, cores);
                for (n, &size) in sizes.iter().enumerate() {
                    cluster
                        .create(replicated(&format!("t{n}"), size, factor as i16))
                        .unwrap();
                }
                let held = per_broker(&cluster, |p, id| {
                    p.replicas.iter().any(|r| r.broker() == id)
                });
                let led = per_broker(&cluster, |p, id| p.leader_broker() == Some(id));
                let spreads = [cluster.held(), cluster.led(), held, led].map(|c| spread(&c));
                worst = std::array::from_fn(|n| worst[n].max(spreads[n]));
            }
        }
    }
    assert!(
        worst.iter().zip([1, 2, 3, 2]).all(|(&is, most)| is <= most),
        "{worst:?}"
    );
}

#[test]
fn the_replicas_of_a_partition_share_a_core_number_on_equal_nodes() {
    for cores in [2, 3, 4, 8] {
        let mut cluster = Cluster::alike(3, cores);
        let topic = cluster.create(replicated("t", 96, 3)).unwrap();
        let is_aligned =
            |p: &&Arc<Partition>| p.replicas.iter().all(|r| r.core == p.replicas[0].core);
        let aligned = topic.partitions.iter().filter(is_aligned).count();
        assert!(aligned == 96, "{aligned} with {cores} cores");
    }
}

#[test]
fn a_node_takes_a_share_by_its_cores() {
    for (topics, size) in [(1, 160), (160, 1), (80, 2)] {
        let mut cluster = Cluster::of([(1, 8), (2, 4), (3, 4)].map(|(id, n)| machine(id, n, None)));
        for n in 0..topics {
            cluster
                .create(replicated(&format!("t{n}"), size, 1))
                .unwrap();
        }
        assert_eq!(cluster.held(), [80, 40, 40]);
    }
}

#[test]
fn the_leaderships_of_a_dead_node_are_shared_out() {
    let mut cluster = Cluster::alike(3, 2);
    cluster.create(replicated("t", 60, 3)).unwrap();
    cluster.fence(&[2]);
    assert_eq!(cluster.led(), [30, 0, 30]);
}

#[test]
fn a_partition_spans_every_rack_although_one_is_small_and_down() {
    let racks = (1..).zip(["a", "a", "a", "b", "b", "c"]);
    let mut cluster = Cluster::of(racks.map(|(id, rack)| machine(id, 2, Some(rack))));
    cluster.fence(&[6]);
    let topic = cluster.create(replicated("t", 30, 3)).unwrap();
    assert!((topic.partitions.iter()).all(|p| cluster.racks_of(p) == 3 && p.in_sync.len() == 2));
    assert_eq!(cluster.held(), [10, 10, 10, 15, 15, 30]);
    assert_eq!(cluster.led(), [6, 6, 6, 6, 6, 0]);
}

#[test]
fn fenced_and_draining_nodes_are_a_last_resort_and_never_lead() {
    let mut cluster = Cluster::alike(4, 1);
    cluster.fence(&[1]);
    cluster.drain(2);
    for (factor, held) in [(2, [0, 0, 2, 2]), (3, [2, 0, 4, 4]), (4, [4, 2, 6, 6])] {
        cluster
            .create(replicated(&format!("t{factor}"), 2, factor))
            .unwrap();
        assert_eq!(cluster.held(), held);
    }
    assert_eq!(cluster.led(), [0, 0, 3, 3]);
}

#[test]
fn a_partition_needs_an_active_node() {
    let mut cluster = Cluster::alike(2, 1);
    cluster.fence(&[1]);
    let error = cluster.create(assigned(&[(0, &[1])])).unwrap_err();
    assert!(matches!(
        error,
        CreateError::Assignment(InvalidAssignment::NoneActive(0))
    ));
    cluster.create(assigned(&[(0, &[1, 2])])).unwrap();
    assert_eq!(cluster.leaders("assigned"), [Some(2)]);
    cluster.fence(&[2]);
    let error = cluster.create(sized("t", 1)).unwrap_err();
    assert!(matches!(error, CreateError::NoActiveNode));
}
