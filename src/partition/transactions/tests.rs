//! Writes and markers that arrive in the wrong order, at a sole replica on the fake disk.

use std::rc::Rc;
use std::sync::Arc;

use super::{Permit, TransactionError};
use crate::batch::{Builder, Codec, Identity, Marker, Outcome};
use crate::config::{Config, TopicConfig};
use crate::controller::Lease;
use crate::metadata::{self, Image, Replica};
use crate::model::{CoreIndex, DirectoryId, LeaderEpoch, Offset, Timestamp};
use crate::partition::{Acks, AppendError, Declined, Home, Partition, Settings};
use crate::peer::Order;
use crate::storage::tests::node::{Node, POLICY};

type Answer = Result<(), TransactionError>;

struct Rig {
    partition: Rc<Partition>,
    node: Node,
}

const fn at(epoch: i16) -> Identity {
    Identity::new(7, epoch)
}

/// Of the older protocol, from the coordinator of epoch 3.
fn commit(producer: Identity, delivery: i64) -> Order {
    Order {
        marker: Marker {
            producer,
            outcome: Outcome::Commit,
            coordinator_epoch: 3,
        },
        raises_epoch: false,
        delivery: Some(Offset(delivery)),
    }
}

impl Rig {
    fn new() -> Self {
        let mut node = Node::with(1, 1, POLICY);
        node.recover().unwrap();
        let client = node.open(0).unwrap();
        let config = Arc::new(Config::from_pairs([("cores", "0")]).unwrap());
        let live = Image::default().live_config(&config);
        let settings = Settings::new(&live, &TopicConfig::resolve(&live, &[].into()), "t");
        let replica = Replica {
            node: config.node_id,
            core: CoreIndex(0),
            directory: DirectoryId::random(),
        };
        let home = Rc::new(Home {
            config,
            lease: Lease::lapsed(),
            metrics: node.metrics.clone(),
            restless: Default::default(),
            roused: Default::default(),
            under_replicated: Default::default(),
            below_min_in_sync: Default::default(),
        });
        let metadata = metadata::Partition {
            leader: Some(replica.node),
            leader_epoch: LeaderEpoch(4),
            in_sync: vec![replica.node],
            ..metadata::Partition::new(vec![replica], 1)
        };
        let placed = (client.partition.id, Arc::new(metadata));
        let partition = Partition::new(home, (client.store, client.log), placed, settings);
        Self { partition, node }
    }

    fn permit(&self, producer: Identity, adds: bool) -> Permit {
        self.partition.permit(producer, adds).unwrap()
    }

    fn write(&self, producer: Identity, sequence: i32, permit: Permit) -> Answer {
        let (partition, now) = (self.partition.clone(), Timestamp::now());
        let batch = Builder::new(Codec::None)
            .transactional(producer, sequence)
            .record(now, None, None)
            .finish();
        let written = self.node.run(async move {
            match (partition.append(&batch, 11, Acks::InSync, Some(permit), now)).await {
                Ok(appended) => Ok(partition.committed(appended.receipt).await?),
                Err(AppendError::Transaction(cause)) => Err(cause),
                Err(other) => panic!("{other}"),
            }
        });
        written.unwrap()
    }

    fn mark_at(&self, order: Order, epoch: i32) -> Answer {
        let partition = self.partition.clone();
        let marked = async move { partition.mark(order, LeaderEpoch(epoch)).await };
        self.node.run(marked).unwrap()
    }

    fn mark(&self, order: Order) -> Answer {
        self.mark_at(order, 4)
    }

    /// The last stable offset, and the high watermark.
    fn offsets(&self) -> (i64, i64) {
        let partition = &self.partition;
        (
            partition.last_stable_offset().0,
            partition.high_watermark().0,
        )
    }
}

#[test]
fn a_write_that_its_marker_has_overtaken_is_refused() {
    let rig = Rig::new();
    let verified = rig.permit(at(0), false);
    rig.mark(commit(at(0), 1)).unwrap();
    assert_eq!(
        rig.write(at(0), 0, verified),
        Err(TransactionError::NotOpen)
    );
    assert_eq!(rig.write(at(0), 0, rig.permit(at(0), false)), Ok(()));

    let unasked = rig.permit(at(0), false);
    assert!(!unasked.needs_coordinator);
    rig.mark(commit(at(0), 2)).unwrap();
    assert_eq!(rig.write(at(0), 1, unasked), Err(TransactionError::NotOpen));
    assert_eq!(rig.offsets(), (3, 3));
}

#[test]
fn it_is_refused_also_if_the_marker_is_forgotten_meanwhile() {
    let rig = Rig::new();
    let verified = rig.permit(at(0), false);
    rig.mark(commit(at(0), 1)).unwrap();
    rig.partition.log().expire_producers(Timestamp(i64::MAX));
    assert_eq!(rig.write(at(0), 0, verified), Err(TransactionError::Unsure));
}

#[test]
fn a_write_of_version_2_is_sent_again_if_a_marker_of_its_own_epoch_came_first() {
    let rig = Rig::new();
    let added = rig.permit(at(0), true);
    rig.mark(commit(at(0), 1)).unwrap();
    assert_eq!(rig.write(at(0), 0, added), Err(TransactionError::Unsure));
    assert_eq!(
        rig.permit(at(0), true).coordinator_epoch,
        commit(at(0), 1).marker.coordinator_epoch
    );
}

#[test]
fn under_version_2_only_the_transactions_own_marker_voids_a_permit_or_ends_it() {
    let rig = Rig::new();
    let raising = |epoch| Order {
        raises_epoch: true,
        delivery: None,
        ..commit(at(epoch), 0)
    };
    let stale = |sent, current| Err(TransactionError::StaleEpoch { sent, current });
    let (late, next) = (rig.permit(at(0), true), rig.permit(at(1), true));
    rig.mark(raising(1)).unwrap();
    assert_eq!(rig.write(at(0), 0, late), stale(0, 1));
    assert_eq!(rig.write(at(1), 0, next), Ok(()));
    assert_eq!(rig.mark(raising(1)), stale(1, 1));
    assert_eq!(rig.offsets(), (1, 2));
    assert_eq!(rig.mark(raising(2)), Ok(()));
    assert_eq!(rig.offsets(), (3, 3));
}

#[test]
fn a_late_marker_of_the_older_protocol_does_not_end_the_next_transaction() {
    let rig = Rig::new();
    rig.mark(commit(at(0), 10)).unwrap();
    rig.write(at(0), 0, rig.permit(at(0), false)).unwrap();
    assert_eq!(rig.mark(commit(at(0), 10)), Ok(()));
    assert_eq!(rig.mark(commit(at(0), 9)), Ok(()));
    let mut deposed = commit(at(0), 11);
    deposed.marker.coordinator_epoch = 2;
    assert_eq!(rig.mark(deposed), Err(TransactionError::CoordinatorFenced));
    let for_the_last_leader = rig.mark_at(commit(at(0), 11), 3);
    assert_eq!(for_the_last_leader, Err(Declined::NotLeader.into()));
    assert_eq!(rig.offsets(), (1, 2));
    assert_eq!(rig.mark(commit(at(0), 11)), Ok(()));
    assert_eq!(rig.offsets(), (3, 3));
}
