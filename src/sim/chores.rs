//! What the operator of a random run does while the faults strike.

use super::clients::operator::{self, Layout};
use super::cluster::{Cluster, until};
use super::history::{Kind, Target};
use super::node::{Settings, directory_path};
use super::{audit, observer};
use crate::model::BrokerId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chore {
    Reassign,
    Cancel,
    Elect,
    MoveDirectory,
    Drain,
    AddNode,
    SetMinInSync,
    Recreate,
    DeleteRecords,
}

impl Chore {
    pub const ALL: [Self; 9] = [
        Self::Reassign,
        Self::Cancel,
        Self::Elect,
        Self::MoveDirectory,
        Self::Drain,
        Self::AddNode,
        Self::SetMinInSync,
        Self::Recreate,
        Self::DeleteRecords,
    ];
}

/// With more, a node is no longer added.
const MAX_NODES: usize = 5;

pub struct Operator<'a> {
    pub cluster: &'a Cluster,
    /// Disks will be lost, so every record needs two copies at all times.
    pub is_careful: bool,
}

pub fn topic_settings(kind: Kind) -> Settings {
    let mut settings = vec![("internal.segment.bytes", fastrand::u32(9500..20_000))];
    match kind {
        Kind::Plain => {}
        Kind::Trimmed => settings.extend([
            ("retention.bytes", fastrand::u32(2000..20_000)),
            ("retention.ms", fastrand::u32(2000..60_000)),
        ]),
        Kind::Compacted => settings.extend([
            ("segment.ms", fastrand::u32(300..3000)),
            ("delete.retention.ms", fastrand::u32(300..1500)),
        ]),
    }
    let mut settings = Vec::from_iter(settings.iter().map(|(key, n)| (*key, n.to_string())));
    if kind == Kind::Compacted {
        settings.push(("cleanup.policy", "compact".into()));
        settings.push(("min.cleanable.dirty.ratio", "0.01".into()));
    }
    settings
}

impl Operator<'_> {
    fn replication_factor(&self) -> usize {
        match self.is_careful || fastrand::u8(..4) > 0 {
            true => 3,
            false => fastrand::usize(1..=self.cluster.nodes().len()),
        }
    }

    /// Returns whether the topic exists in the end.
    pub async fn create(&self, kind: Kind) -> bool {
        let layout = Layout::Spread {
            partitions: fastrand::i32(1..=2),
            replicas: self.replication_factor() as i16,
        };
        let created = async || {
            operator::create(self.cluster, kind, &layout, &topic_settings(kind)).await;
            observer::newest().topic(kind.topic()).is_some()
        };
        until(audit::PATIENCE, created).await
    }

    fn any_brokers(&self) -> Vec<BrokerId> {
        let mut nodes = self.cluster.nodes();
        fastrand::shuffle(&mut nodes);
        let core = |cores| BrokerId::CORE_STRIDE * fastrand::usize(..cores) as i32;
        let brokers = nodes
            .iter()
            .map(|node| BrokerId(node.id.0 + core(node.cores.get())));
        brokers.take(self.replication_factor()).collect()
    }

    fn any_of(&self, wanted: impl Fn(&Target) -> bool) -> Option<Target> {
        fastrand::choice(Vec::from_iter(
            self.cluster.targets().into_iter().filter(wanted),
        ))
    }

    pub async fn perform(&self, chore: Chore) -> Option<()> {
        let (cluster, target) = (self.cluster, self.any_of(|_| true)?);
        tracing::info!("{chore:?}, perhaps of {target}");
        match chore {
            Chore::Reassign => operator::reassign(cluster, target, Some(&self.any_brokers())).await,
            Chore::Cancel => {
                operator::reassign(cluster, target, Some(&self.any_brokers())).await;
                operator::reassign(cluster, target, None).await
            }
            Chore::Elect => operator::elect_preferred(cluster.any_broker()).await,
            Chore::MoveDirectory => {
                let replica =
                    *fastrand::choice(&observer::newest().partition(target.id)?.replicas)?;
                let disk = fastrand::usize(..cluster.node(replica.node.0).disks().len());
                operator::move_to_directory(replica.broker(), target, &directory_path(disk)).await
            }
            Chore::Drain => operator::drain(cluster.any_broker(), fastrand::u8(..4) > 0).await,
            Chore::AddNode => (cluster.nodes().len() < MAX_NODES).then(|| {
                let settings = cluster.node(1).settings.borrow().clone();
                let settings = settings
                    .into_iter()
                    .filter(|(key, _)| *key != "process.roles");
                let settings = settings.chain([("process.roles", "broker".into())]);
                (cluster.add_node(fastrand::usize(1..=2), 1, settings.collect())).start();
            }),
            Chore::SetMinInSync => {
                let count = fastrand::u16(1 + u16::from(self.is_careful)..=3);
                operator::set_min_in_sync(cluster, target.kind, count).await
            }
            Chore::Recreate => {
                let target = self.any_of(|target| target.kind != Kind::Plain)?;
                operator::delete(cluster, target).await?;
                self.create(target.kind).await.then_some(())
            }
            Chore::DeleteRecords => {
                let target = self.any_of(|target| target.kind == Kind::Trimmed)?;
                operator::delete_records(cluster, target, fastrand::i64(0..20)).await
            }
        }
    }
}
