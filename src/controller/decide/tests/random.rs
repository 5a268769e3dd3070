//! Random histories of faults and requests, against a model of which copies hold what.

use super::rig::*;
use super::*;
use std::collections::BTreeSet;

use crate::metadata::Partition;
use crate::model::PartitionId;

const SEEDS: u64 = 60;
const NODES: i32 = 5;

struct World {
    cluster: Cluster,
    rng: fastrand::Rng,
    /// By partition, the directories whose copy holds every committed record.
    complete: BTreeMap<PartitionId, BTreeSet<DirectoryId>>,
    disks: u128,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let machine = |id| {
            let rack = ["a", "b", "c"][rng.usize(..3)];
            machine(id, rng.u16(1..4), Some(rack))
        };
        let mut cluster = Cluster::of((1..=NODES).map(machine));
        let topics = (1..=4).map(|factor| replicated(&format!("t{factor}"), 3, factor));
        cluster.create_all(topics).unwrap();
        let all = |p: &Partition| p.replicas.iter().map(|r| r.directory).collect();
        let complete = cluster
            .image
            .partitions()
            .map(|(id, p)| (id, all(p)))
            .collect();
        Self {
            cluster,
            rng,
            complete,
            disks: 0,
        }
    }

    /// True if the step may elect a replica that lacks records.
    fn step(&mut self) -> bool {
        let Self { cluster, rng, .. } = self;
        let node = rng.i32(1..=NODES);
        let id = *rng.choice(self.complete.keys()).unwrap();
        let partition = cluster.partition(id);
        match rng.u32(..24) {
            0..=1 => cluster.fence(&[node]),
            2 => cluster.set_state(node, NodeState::Stopping),
            3..=4 => cluster.set_state(node, NodeState::Active),
            5..=6 => cluster.start(Node {
                core_count: rng.u16(1..4),
                ..cluster.node(node)
            }),
            7 if rng.bool() => {
                self.disks += 1;
                cluster.restart_with(node, &[disk(node, self.disks)]);
            }
            7 => cluster.fail_directory(NodeId(node), disk(node, rng.u128(..=self.disks))),
            // A sole replica leads again after a restart, and then finds its damage once more.
            8 if partition.replication_factor() > 1 => {
                if let Some(replica) = partition.replica_on(NodeId(node)) {
                    cluster.lose(node, id);
                    // One that is kept is either repaired by its next start, or reported again.
                    if !cluster.partition(id).last_known.contains(&replica.node) {
                        (self.complete.get_mut(&id).unwrap()).remove(&replica.directory);
                    }
                }
            }
            9 => {
                let topic = Target::Topic(format!("t{}", rng.u32(1..=4)));
                cluster.configure(topic, "min.insync.replicas", &rng.u32(1..=4).to_string());
            }
            10 => {
                let count = rng.usize(1..=3);
                cluster
                    .reassign(id, &rng.choose_multiple(1..=NODES, count))
                    .ok();
            }
            11 => drop(cluster.cancel(id)),
            12 => drop(cluster.elect(Election::Preferred, id)),
            13 => return cluster.elect(Election::Unclean, id).is_ok(),
            14 => {
                let value = (rng.u32(..3) == 0).to_string();
                cluster.configure(Target::Node(NodeId(node)), "node.drain", &value);
            }
            15..=16 => drop(cluster.tick(rng.u64(..20))),
            _ if partition.leader.is_some() => {
                let is_member = |&node: &NodeId| partition.leader == Some(node) || rng.u32(..4) > 0;
                let members = Vec::from_iter(partition.nodes().filter(is_member));
                // A leader proposes only those that have caught up with it.
                let copies = members.iter().flat_map(|&node| partition.replica_on(node));
                let running =
                    copies.filter(|r| settle::is_serving(&cluster.image, &partition, r.node));
                self.complete
                    .get_mut(&id)
                    .unwrap()
                    .extend(running.map(|r| r.directory));
                cluster.propose_set(id, &members);
            }
            _ => {}
        }
        false
    }

    fn check(&mut self, before: &Image, is_unclean: bool) {
        let image = &self.cluster.image;
        for (id, new) in image.partitions() {
            let (old, complete) = (
                before.partition(id).unwrap(),
                self.complete.get_mut(&id).unwrap(),
            );
            let directory = |node: &NodeId| new.replica_on(*node).unwrap().directory;
            assert!(new == old || new.version > old.version);
            let has_moved = old.replicas.iter().any(|r| !new.replicas.contains(r));
            let least = old.leader_epoch.0 + i32::from(new.leader != old.leader || has_moved);
            assert!(new.leader_epoch.0 >= least);
            assert_eq!(BTreeSet::from_iter(new.nodes()).len(), new.replicas.len());
            assert_eq!(new.leader.is_none(), new.in_sync.is_empty());
            assert!(new.leader.is_none_or(|node| new.in_sync.contains(&node)));

            // The copies that left are removed.
            complete.retain(|&kept| new.replicas.iter().any(|r| r.directory == kept));
            let is_all_there_is =
                new.replicas.len() == 1 && complete.is_empty() && old.leader.is_none();
            if new.leader != old.leader && (is_unclean || is_all_there_is) {
                *complete = new.leader.iter().map(directory).collect();
            }
            for node in new
                .in_sync
                .iter()
                .chain(&new.eligible)
                .chain(&new.last_known)
            {
                assert!(
                    complete.contains(&directory(node)),
                    "{node} in {new:#?} after {old:#?}"
                );
            }
            if new.in_sync.len() >= new.min_in_sync.into() {
                // A record is committed, which only those in sync are sure to have.
                *complete = new.in_sync.iter().map(directory).collect();
            }
            let could_lead = |&node: &NodeId| settle::is_serving(image, new, node);
            assert!(new.leader.is_some() || !new.eligible.iter().any(could_lead));
        }
        let offline = image.partitions().filter(|(_, p)| p.leader.is_none());
        assert_eq!(image.offline_partitions(), offline.count());
    }
}

#[test]
fn no_replica_is_trusted_that_may_lack_a_committed_record() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut world = World::new(seed);
        for _ in 0..300 {
            let before = world.cluster.image.clone();
            let is_unclean = world.step();
            world.check(&before, is_unclean);
        }
        let image = &world.cluster.image;
        let bytes = postcard::to_stdvec(&image.to_records()).unwrap();
        let mut restored = Image::default();
        for record in postcard::from_bytes::<Vec<Record>>(&bytes).unwrap() {
            restored.apply(record).unwrap();
        }
        assert_eq!(restored, *image);
        (1..=NODES).for_each(|node| world.cluster.restart(node));
        world.cluster.come_to_rest();
    }
}

#[test]
fn balancing_ends_with_no_rack_given_up_and_no_step_left() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut rng = fastrand::Rng::with_seed(seed);
        let has_racks = rng.bool();
        let mut machines = Vec::from_iter((1..=rng.i32(4..8)).map(|id| {
            let rack = has_racks.then_some(["a", "b", "c"][rng.usize(..3)]);
            machine(id, rng.u16(1..5), rack)
        }));
        let later = machines.split_off(3);
        let mut cluster = Cluster::of(machines);
        let topic = |n| replicated(&format!("t{n}"), rng.i32(1..20), rng.i16(1..=3));
        cluster.create_all((0..5).map(topic)).unwrap();
        let before = cluster.image.clone();
        later.into_iter().for_each(|node| cluster.start(node));
        cluster.come_to_rest();

        let nodes = Vec::from_iter(cluster.image.nodes().zip(cluster.held()));
        let held = |id| nodes.iter().find(|(node, _)| node.id == id).unwrap();
        for (id, partition) in cluster.image.partitions() {
            let old = before.partition(id).unwrap();
            assert_eq!(partition.in_sync.len(), old.replicas.len());
            assert!(cluster.racks_of(partition) >= cluster.racks_of(old));
            for (from, has) in partition.nodes().map(held) {
                let open = nodes.iter().filter(|(to, _)| {
                    to.rack == from.rack && partition.replica_on(to.id).is_none()
                });
                for (to, gets) in open {
                    let left = (*has - 1) as f64 / f64::from(from.core_count);
                    assert!(left <= 1.1 * (*gets + 1) as f64 / f64::from(to.core_count));
                }
            }
        }
    }
}
