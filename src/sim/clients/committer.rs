//! Clients that commit offsets and read them back.

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{
    FindCoordinatorRequest, GroupId, OffsetCommitRequest, OffsetFetchRequest,
};

use super::{Link, back_off, name_of, rest, text};
use crate::model::BrokerId;
use crate::sim::cluster::Cluster;
use crate::sim::history::{Commits, Kind};

/// Its topic is never deleted, which would delete the offsets too.
pub(super) const COMMITTED: Kind = Kind::Plain;

/// The types of keys that have coordinators.
pub(super) const GROUP: i8 = 0;
pub(super) const TRANSACTION: i8 = 1;

pub(super) async fn coordinator_of(
    cluster: &Cluster,
    key_type: i8,
    key: &str,
) -> Option<(BrokerId, Link)> {
    let request = FindCoordinatorRequest::default()
        .with_key_type(key_type)
        .with_key(text(key));
    let reply = Link::call_once(cluster.any_broker(), &request).await?;
    let broker = (reply.error_code == 0).then_some(BrokerId(reply.node_id.0))?;
    Some((broker, Link::open(broker).await?))
}

async fn commit(cluster: &Cluster, link: &mut Link, group: &str, offset: i64) -> Option<()> {
    let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
    let topic = OffsetCommitRequestTopic::default()
        .with_name(name_of(COMMITTED))
        .with_partitions(vec![partition]);
    let request = OffsetCommitRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_topics(vec![topic]);
    let note = |change: &dyn Fn(&mut Commits)| {
        let groups = &mut cluster.history().groups;
        change(groups.entry(group.into()).or_insert(Commits {
            acknowledged: -1,
            unanswered: Vec::new(),
        }));
    };
    note(&|commits| commits.unanswered.push(offset));
    let reply = link.call(&request).await?;
    (reply.topics[0].partitions[0].error_code == 0).then(|| {
        note(&|commits| {
            commits.acknowledged = offset;
            commits.unanswered.pop();
        });
    })
}

pub async fn check(cluster: &Cluster, group: &str) -> Option<()> {
    let allowed = cluster.history().groups.get(group)?.clone();
    let found = fetch(cluster, group, false).await?;
    cluster.history().fetched_commit(group, &allowed, found);
    Some(())
}

/// For a group whose offsets transactions set. Gives `None` while one of them is open.
pub async fn check_stable(cluster: &Cluster, group: &str) -> Option<()> {
    let writers = cluster.history().writers_of(group);
    let found = fetch(cluster, group, true).await?;
    cluster.history().fetched_stable(group, &writers, found);
    Some(())
}

/// Gives `None` unless the group's present coordinator answered. As in Kafka, one that does not
/// know yet that it is deposed may answer from what it has.
async fn fetch(cluster: &Cluster, group: &str, require_stable: bool) -> Option<i64> {
    let (broker, mut link) = coordinator_of(cluster, GROUP, group).await?;
    let topic = OffsetFetchRequestTopic::default()
        .with_name(name_of(COMMITTED))
        .with_partition_indexes(vec![0]);
    let request = OffsetFetchRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_require_stable(require_stable)
        .with_topics(Some(vec![topic]));
    cluster.is_up_to_date(broker.split()?.0).then_some(())?;
    let reply = link.call(&request).await?;
    let partition = reply.topics.first()?.partitions.first()?;
    (reply.error_code == 0 && partition.error_code == 0).then_some(partition.committed_offset)
}

/// Moves from group to group, so that later commits do not cover up a lost one.
pub async fn run(cluster: &Cluster, name: &str) {
    let mut offset = 0;
    for number in 0_u32.. {
        let group = format!("{name}-{number}");
        if let Some((_, mut link)) = coordinator_of(cluster, GROUP, &group).await {
            rest(cluster).await;
            for _ in 0..fastrand::u8(1..6) {
                offset += 1;
                if commit(cluster, &mut link, &group, offset).await.is_none() {
                    break;
                }
            }
        }
        back_off().await;
        let recent = number - fastrand::u32(..=number.min(3));
        check(cluster, &format!("{name}-{recent}")).await;
    }
}
