//! Decisions, applied to an image without a quorum.

mod balancing;
mod changes;
mod failover;
mod moves;
mod placing;
mod random;
mod rig;

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use uuid::Uuid;

use super::create::MAX_REPLICAS_PER_NODE;
use super::*;
use crate::controller::Caller;
use crate::metadata::{Node, NodeState, Replica, Topic};
use crate::model::{BrokerId, CoreIndex, DirectoryId, LeaderEpoch, NodeId, TopicId};

const NODE: NodeId = NodeId(1);
const A: DirectoryId = DirectoryId(Uuid::from_u128(0xA));
const B: DirectoryId = DirectoryId(Uuid::from_u128(0xB));
const C: DirectoryId = DirectoryId(Uuid::from_u128(0xC));

struct Cluster {
    image: Image,
    config: Config,
    ids: fastrand::Rng,
    clock: Option<(Upkeep, std::time::Instant)>,
}

impl Cluster {
    fn empty() -> Self {
        Self {
            image: Image::default(),
            config: Config::from_pairs([("num.partitions", "2")]).unwrap(),
            ids: fastrand::Rng::with_seed(7),
            clock: None,
        }
    }

    fn new(cores: u16, directories: &[DirectoryId]) -> Self {
        let mut cluster = Self::empty();
        cluster.register(NODE, cores, directories);
        cluster
    }

    fn run<T>(&mut self, decide: impl FnOnce(Decider) -> Decision<T>) -> T {
        let (image, config) = (&self.image, &self.config);
        let decision = decide(Decider { image, config });
        for record in decision.records {
            self.image.apply(record).unwrap();
        }
        decision.reply
    }

    fn register(&mut self, id: NodeId, core_count: u16, directories: &[DirectoryId]) {
        let node = Node {
            id,
            core_count,
            // Each node has directories of its own.
            directories: (directories.iter())
                .map(|d| DirectoryId(Uuid::from_u128(d.0.as_u128() + 0x100 * (id.0 as u128 - 1))))
                .collect(),
            ..Node::default()
        };
        let stopped_cleanly = true;
        let given = self.run(|decider| {
            decider.register(Registration {
                node,
                stopped_cleanly,
                salvaged: Default::default(),
            })
        });
        self.run(|decider| decider.set_state(id, given.unwrap(), NodeState::Active));
    }

    fn caller(&self, node: NodeId) -> Caller {
        let incarnation = self.image.node(node).unwrap().incarnation;
        Caller { node, incarnation }
    }

    fn fail_directory(&mut self, node: NodeId, directory: DirectoryId) {
        let caller = self.caller(node);
        self.run(|decider| decider.fail_directory(caller, directory));
    }

    fn confirm_removals(&mut self, node: NodeId) {
        let listed = self.image.removals(node);
        let removed = listed.flat_map(|r| r.replicas.into_iter().map(move |copy| (r.topic, copy)));
        let (caller, removed) = (self.caller(node), Vec::from_iter(removed));
        self.run(|decider| decider.confirm_removal(caller, &removed));
    }

    fn create_all(&mut self, topics: impl IntoIterator<Item = NewTopic>) -> Created {
        let mut ids = self.ids.fork();
        let new_id = || TopicId(Uuid::from_u128(ids.u128(1..)));
        self.run(|decider| decider.create_topics(Vec::from_iter(topics), new_id))
    }

    fn create(&mut self, topic: NewTopic) -> Result<Arc<Topic>, CreateError> {
        self.create_all([topic]).unwrap().remove(0)
    }

    fn replicas(&self) -> Vec<Replica> {
        let partitions = self.image.partitions_on(NODE);
        partitions.map(|(_, p)| p.replicas[0]).collect()
    }

    fn per_core(&self) -> Vec<usize> {
        let (replicas, node) = (self.replicas(), self.image.node(NODE).unwrap());
        let count = |core| replicas.iter().filter(|r| r.core == core).count();
        node.cores().map(count).collect()
    }

    fn leaders(&self, topic: &str) -> Vec<Option<i32>> {
        let partitions = self.image.topic(topic).unwrap().partitions.iter();
        partitions.map(|p| Some(p.leader_broker()?.0)).collect()
    }
}

fn sized(name: impl Into<String>, partitions: i32) -> NewTopic {
    NewTopic {
        partitions: Some(partitions),
        ..NewTopic::named(name)
    }
}

fn assigned(assignments: &[(i32, &[i32])]) -> NewTopic {
    let brokers = |ids: &[i32]| ids.iter().copied().map(BrokerId).collect();
    NewTopic {
        assignments: assignments
            .iter()
            .map(|(i, ids)| (*i, brokers(ids)))
            .collect(),
        ..NewTopic::named("assigned")
    }
}

fn spread(counts: &[usize]) -> usize {
    counts.iter().max().unwrap() - counts.iter().min().unwrap()
}

#[test]
fn one_partition_topics_fill_cores_and_directories_evenly() {
    let mut cluster = Cluster::new(4, &[A, B, C]);
    let together = (0..12).map(|n| sized(format!("together-{n}"), 1));
    cluster.create_all(together).unwrap();
    for n in 0..12 {
        cluster.create(sized(format!("alone-{n}"), 1)).unwrap();
    }
    assert_eq!(cluster.per_core(), [6; 4]);
    let replicas = cluster.replicas();
    let count = |id| replicas.iter().filter(|r| r.directory == id).count();
    assert_eq!([A, B, C].map(count), [8; 3]);
}

#[test]
fn a_topic_uses_every_core_although_one_is_busier() {
    let mut cluster = Cluster::new(2, &[A]);
    cluster
        .create(assigned(&[(0, &[1]), (1, &[1]), (2, &[1])]))
        .unwrap();
    cluster.create(NewTopic::named("t")).unwrap();
    assert_eq!(cluster.leaders("t"), [Some(10_001), Some(1)]);
}

#[test]
fn replicas_go_to_different_nodes_and_default_to_three() {
    let mut cluster = Cluster::new(4, &[A]);
    for (node, expected) in [(2, 2), (3, 3), (4, 3)] {
        cluster.register(NodeId(node), 1, &[B]);
        let topic = cluster.create(sized(format!("t{node}"), 1)).unwrap();
        let mut nodes = topic.partitions[0].in_sync.clone();
        nodes.sort();
        nodes.dedup();
        assert_eq!(nodes.len(), expected);
    }
}

#[test]
fn cores_do_not_count_as_nodes() {
    let topic = NewTopic {
        replication_factor: Some(2),
        ..NewTopic::named("t")
    };
    let error = Cluster::new(4, &[A]).create(topic).unwrap_err();
    assert!(matches!(
        error,
        CreateError::TooFewNodes {
            wanted: 2,
            nodes: 1
        }
    ));
}

#[test]
fn an_assignment_is_followed_or_refused_with_its_fault() {
    use InvalidAssignment::*;
    let mut cluster = Cluster::new(2, &[A]);
    cluster.register(NodeId(2), 1, &[B]);
    cluster.register(NodeId(3), 1, &[]);
    for (topic, fault) in [
        (assigned(&[(1, &[1])]), Indexes { last: 0 }),
        (assigned(&[(-1, &[1])]), Indexes { last: 0 }),
        (assigned(&[(0, &[1]), (0, &[1])]), Indexes { last: 1 }),
        (assigned(&[(0, &[])]), NoReplica(0)),
        (assigned(&[(0, &[1]), (1, &[1, 2])]), Uneven(1)),
        (assigned(&[(0, &[20_001])]), UnknownBroker(BrokerId(20_001))),
        (assigned(&[(0, &[-1])]), UnknownBroker(BrokerId(-1))),
        (assigned(&[(0, &[3])]), Offline(BrokerId(3))),
        (assigned(&[(0, &[1, 10_001])]), SameNode(0, NODE)),
    ] {
        let error = cluster.create(topic).unwrap_err();
        assert!(
            matches!(error, CreateError::Assignment(f) if f == fault),
            "{error}"
        );
    }
    cluster
        .create(assigned(&[(1, &[1]), (0, &[10_001])]))
        .unwrap();
    assert_eq!(cluster.leaders("assigned"), [Some(10_001), Some(1)]);
}

#[test]
fn names_that_could_leave_a_directory_are_illegal() {
    for (name, fault) in [
        ("", InvalidName::Empty),
        ("..", InvalidName::Dots),
        ("../up", InvalidName::Character('/')),
        ("zoë", InvalidName::Character('ë')),
        (&"x".repeat(250), InvalidName::TooLong(250)),
    ] {
        assert_eq!(check_name(name), Err(fault));
    }
    assert_eq!(check_name(&"x".repeat(249)), Ok(()));
}

#[test]
fn a_dot_collides_with_an_underscore_until_the_topic_is_deleted() {
    let mut cluster = Cluster::new(1, &[A]);
    let names = ["a.b_c", "a_b.c", "d_e"].map(NewTopic::named);
    let results = cluster.create_all(names).unwrap();
    assert!(matches!(
        results[..],
        [Ok(_), Err(CreateError::Collides(_)), Ok(_)]
    ));
    for name in ["a_b_c", "a.b.c", "d.e"] {
        let error = cluster.create(NewTopic::named(name)).unwrap_err();
        assert!(matches!(error, CreateError::Collides(_)));
    }
    let id = cluster.image.topic("a.b_c").unwrap().id;
    cluster.run(|decider| decider.delete_topics(&[id]));
    cluster.create(NewTopic::named("a_b_c")).unwrap();
}

#[test]
fn partitions_are_limited_per_request_and_per_node() {
    let mut cluster = Cluster::new(2, &[A]);
    let most = MAX_PARTITIONS_PER_REQUEST as i32;
    cluster
        .create_all([sized("a", most), sized("b", 1)])
        .unwrap_err();
    cluster
        .create_all([sized("a", i32::MAX), sized("b", i32::MAX)])
        .unwrap_err();
    assert_eq!(cluster.image.topics().len(), 0);

    for n in 0..MAX_REPLICAS_PER_NODE / MAX_PARTITIONS_PER_REQUEST {
        cluster.create(sized(format!("t{n}"), most)).unwrap();
    }
    let id = cluster.image.topic("t0").unwrap().id;
    cluster.run(|decider| decider.delete_topics(&[id]));
    assert!(matches!(
        cluster.create(sized("a", 1)),
        Err(CreateError::NodeFull(NODE))
    ));
    cluster.confirm_removals(NODE);
    cluster.create(sized("a", 1)).unwrap();
}

#[test]
fn replicas_of_an_absent_directory_are_offline_until_it_returns() {
    let mut cluster = Cluster::new(1, &[A, B]);
    cluster.create(NewTopic::named("t")).unwrap();
    let placed = cluster.replicas();
    cluster.register(NODE, 1, &[A, C]);
    assert_eq!(cluster.leaders("t"), [Some(1), None]);
    cluster.register(NODE, 1, &[B, A]);
    assert_eq!(cluster.leaders("t"), [Some(1), Some(1)]);
    assert_eq!(cluster.replicas(), placed);
}

#[test]
fn a_failed_directory_takes_only_its_replicas_and_gets_no_new_ones() {
    let mut cluster = Cluster::new(1, &[A, B]);
    cluster.create(NewTopic::named("t")).unwrap();
    for _ in 0..2 {
        cluster.fail_directory(NODE, B);
    }
    assert_eq!(cluster.leaders("t"), [Some(1), None]);
    let partitions = &cluster.image.topic("t").unwrap().partitions;
    assert_eq!(
        [0, 1].map(|i| partitions[i].leader_epoch),
        [0, 1].map(LeaderEpoch)
    );

    let later = cluster.create(NewTopic::named("later")).unwrap();
    assert!(
        later
            .partitions
            .iter()
            .all(|p| p.replicas[0].directory == A)
    );
    cluster.fail_directory(NODE, A);
    let error = cluster.create(NewTopic::named("nowhere")).unwrap_err();
    assert!(matches!(error, CreateError::TooFewNodes { nodes: 0, .. }));
}

#[test]
fn a_removal_in_an_absent_directory_waits_for_it() {
    let mut cluster = Cluster::new(2, &[A, B]);
    let id = cluster.create(NewTopic::named("t")).unwrap().id;
    cluster.run(|decider| decider.delete_topics(&[id, id]));
    let listed = |cluster: &Cluster| -> Vec<_> {
        let replicas = cluster.image.removals(NODE).flat_map(|r| r.replicas);
        replicas.map(|r| (r.index, r.core.0, r.directory)).collect()
    };
    assert_eq!(listed(&cluster), [(0, 0, A), (1, 1, B)]);

    cluster.register(NODE, 2, &[A]);
    assert_eq!(listed(&cluster), [(0, 0, A)]);
    cluster.confirm_removals(NODE);
    assert_eq!(listed(&cluster), []);

    cluster.register(NODE, 1, &[A, B]);
    assert_eq!(listed(&cluster), [(1, 0, B)]);
    cluster.confirm_removals(NODE);
    assert_eq!(cluster.image.all_removals(NODE).count(), 0);
    assert_eq!(
        cluster.run(|decider| decider.delete_topics(&[id])),
        [Err(UnknownTopic)]
    );
}

#[test]
fn a_restart_with_the_same_cores_moves_nothing() {
    let mut cluster = Cluster::new(2, &[A]);
    cluster.create(assigned(&[(0, &[1]), (1, &[1])])).unwrap();
    cluster.register(NODE, 2, &[A]);
    assert_eq!(cluster.per_core(), [2, 0]);
}

#[test]
fn one_more_core_takes_only_its_share() {
    let mut cluster = Cluster::new(4, &[A]);
    let small = (0..80).map(|n| sized(format!("small-{n}"), 1));
    cluster
        .create_all(small.chain([sized("large", 20)]))
        .unwrap();
    let before = cluster.replicas();
    cluster.register(NODE, 5, &[A]);
    let moved = (cluster.replicas().into_iter().zip(before)).filter(|(now, was)| now != was);
    assert_eq!(
        moved.map(|(now, _)| now.core).collect::<Vec<_>>(),
        [CoreIndex(4); 20]
    );
    let leaders = cluster.leaders("large");
    assert_eq!(leaders.iter().filter(|&&id| id == Some(40_001)).count(), 4);
}

#[test]
fn only_changed_topics_are_listed_as_changed() {
    let mut cluster = Cluster::new(1, &[A, B]);
    cluster
        .create_all((0..3).map(|n| sized(format!("t{n}"), 1)))
        .unwrap();
    let older = cluster.image.clone();
    cluster.fail_directory(NODE, B);
    cluster.create(sized("new", 1)).unwrap();
    let id = |name| older.topic(name).unwrap().id;
    cluster.run(|decider| decider.delete_topics(&[id("t2")]));
    let outdated = cluster.image.topics_outdated_in(&older);
    let outdated = BTreeMap::from_iter(outdated.map(|(id, now)| (id, now.is_some())));
    let new = cluster.image.topic("new").unwrap().id;
    assert_eq!(
        outdated,
        [(id("t1"), true), (id("t2"), false), (new, true)].into()
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        ..ProptestConfig::default()
    })]

    #[test]
    fn cores_stay_even_through_any_series_of_core_counts(
        sizes in prop::collection::vec(1..20, 0..12),
        core_counts in prop::collection::vec(1..9u16, 1..5),
    ) {
        let mut cluster = Cluster::new(3, &[A, B]);
        let topics = sizes.iter().enumerate().map(|(n, &size)| sized(format!("t{n}"), size));
        cluster.create_all(topics).unwrap();
        let directories = |c: &Cluster| Vec::from_iter(c.replicas().iter().map(|r| r.directory));
        let placed = directories(&cluster);
        prop_assert!(spread(&cluster.per_core()) <= 1);
        for cores in core_counts {
            cluster.register(NODE, cores, &[A, B]);
            let counts = cluster.per_core();
            prop_assert!(spread(&counts) <= 1);
            // So none is on a retired core.
            prop_assert_eq!(counts.iter().sum::<usize>(), placed.len());
            prop_assert_eq!(&directories(&cluster), &placed);
        }
        let mut restored = Image::default();
        cluster.image.to_records().into_iter().for_each(|r| restored.apply(r).unwrap());
        prop_assert_eq!(restored, cluster.image);
    }
}
