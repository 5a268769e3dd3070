//! A load of offset commits. Each connection is a consumer with a group of its own, which commits
//! the next offset of one partition as soon as the last is acknowledged.

use std::time::Instant;

use anyhow::ensure;

use super::{
    cluster::Cluster,
    load::{Shared, Tasks},
    tally::Tally,
    target::Target,
};
use crate::{
    client::{
        TopicPartition,
        net::Link,
        offsets::{COMMIT_VERSIONS, commit, commit_request},
    },
    model::Offset,
};

#[derive(Clone)]
struct Group {
    name: String,
    partition: TopicPartition,
    acknowledged: Offset,
}

#[derive(Default)]
pub struct Committers {
    groups: Vec<Group>,
    /// No request is sent from then on.
    pub is_stopped: bool,
    pub tally: Tally,
}

impl Committers {
    pub async fn start(target: &Target, tasks: &mut Tasks) -> anyhow::Result<Shared<Self>> {
        let Target { cluster, topic, .. } = target;
        let partitions = (0..topic.partition_count() as i32).cycle();
        let (all, mut links) = (Shared::<Self>::default(), Vec::new());
        for (number, partition) in (0..target.connections).zip(partitions) {
            let name = format!("bobbin-bench-{}-{number}", topic.name);
            let partition = TopicPartition::new(&*topic.name, partition);
            // Going on from here keeps an earlier run's commits from passing for this one's.
            let acknowledged = cluster.committed(&name, &partition)?;
            links.push(cluster.open_coordinator(&name).await?);
            all.borrow_mut().groups.push(Group {
                name,
                partition,
                acknowledged,
            });
        }
        for (index, link) in links.into_iter().enumerate() {
            tasks.spawn_local(keep_committing(link, index, all.clone()));
        }
        Ok(all)
    }

    pub fn connections(&self) -> usize {
        self.groups.len()
    }

    /// Checks that each group has the offset that was last acknowledged.
    pub fn verify(&self, cluster: &Cluster) -> anyhow::Result<()> {
        for group in &self.groups {
            let (name, acknowledged) = (&group.name, group.acknowledged);
            let stored = cluster.committed(name, &group.partition)?;
            ensure!(
                stored == acknowledged,
                "group {name:?} has offset {stored}, but {acknowledged} was acknowledged last"
            );
        }
        Ok(())
    }
}

async fn keep_committing(link: Link, index: usize, all: Shared<Committers>) -> anyhow::Result<()> {
    let group = all.borrow().groups[index].clone();
    let mut offset = group.acknowledged;
    let offsets = [(group.partition.clone(), offset.into())];
    let mut request = commit_request(group.name.into(), &offsets);
    while !all.borrow().is_stopped {
        offset = offset.next();
        request.topics[0].partitions[0].committed_offset = offset.0;
        let (asked, names) = (Instant::now(), [&group.partition].into_iter());
        commit(&link, &request, COMMIT_VERSIONS, names).await?;
        let mut all = all.borrow_mut();
        all.tally.count_request(asked);
        all.groups[index].acknowledged = offset;
    }
    Ok(())
}
