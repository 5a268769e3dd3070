//! A load of offset commits. Each connection is a consumer with a group of its own, which commits
//! the next offset of one partition as soon as the last is acknowledged.

use std::time::Instant;

use anyhow::ensure;

use super::{cluster::Cluster, link::Link, poller::Readiness, tally::Tally};
use crate::{
    client::{Address, Committer, MalformedReply, Topic, TopicPartition},
    model::Offset,
};

struct Lane {
    link: Link,
    committer: Committer,
    partition: TopicPartition,
    acknowledged: Offset,
    /// When the one unanswered request was sent.
    asked: Option<Instant>,
}

pub struct Committers {
    lanes: Vec<Lane>,
    stopped: bool,
    pub tally: Tally,
}

impl Committers {
    pub fn connect(cluster: &Cluster, topic: &Topic, consumers: u16) -> anyhow::Result<Self> {
        let partitions = (0..topic.partition_count() as i32).cycle();
        let mut lanes = Vec::new();
        for (number, partition) in (0..consumers).zip(partitions) {
            let group = format!("bobbin-bench-{}-{number}", topic.name);
            let partition = TopicPartition::new(&*topic.name, partition);
            // Going on from here keeps an earlier run's commits from passing for this one's.
            let acknowledged = cluster.committed(&group, &partition)?;
            let link = Link::new(cluster.open(&cluster.admin.coordinator(&group).wait()?)?)?;
            lanes.push(Lane {
                committer: Committer::negotiate(&link.session, &group, &partition)?,
                link,
                partition,
                acknowledged,
                asked: None,
            });
        }
        Ok(Self {
            lanes,
            stopped: false,
            tally: Tally::default(),
        })
    }

    pub fn links(&self) -> impl ExactSizeIterator<Item = &Link> {
        self.lanes.iter().map(|lane| &lane.link)
    }

    /// No request is sent after this.
    pub fn stop(&mut self) {
        self.stopped = true;
    }

    pub fn is_done(&self) -> bool {
        self.stopped && self.oldest().is_none()
    }

    /// When the oldest unanswered request was sent, and to whom.
    pub fn oldest(&self) -> Option<(Instant, &Address)> {
        let waiting = self
            .lanes
            .iter()
            .filter_map(|lane| Some((lane.asked?, lane.link.session.address())));
        waiting.min_by_key(|&(sent, _)| sent)
    }

    /// Reads one connection's reply if it is complete, and then sends its next request.
    pub fn serve(&mut self, index: usize, readiness: Readiness) -> anyhow::Result<()> {
        let Lane {
            link,
            committer,
            acknowledged,
            asked,
            ..
        } = &mut self.lanes[index];
        link.receive(readiness, |session, frame| {
            committer.read(session, frame)?;
            let unasked = || session.blame(MalformedReply::Mismatched);
            self.tally.count_request(asked.take().ok_or_else(unasked)?);
            *acknowledged = acknowledged.next();
            Ok(())
        })?;
        if asked.is_none() && !self.stopped {
            *asked = Some(Instant::now());
            committer.write(&mut link.session, acknowledged.next(), link.outbox.as_mut())?;
        }
        Ok(link.flush(&[])?)
    }

    /// Checks that each group has the offset that was last acknowledged.
    pub fn verify(&self, cluster: &Cluster) -> anyhow::Result<()> {
        for Lane {
            committer,
            partition,
            acknowledged,
            ..
        } in &self.lanes
        {
            let group = committer.group();
            let stored = cluster.committed(group, partition)?;
            ensure!(
                stored == *acknowledged,
                "group {group:?} has offset {stored}, but {acknowledged} was acknowledged last"
            );
        }
        Ok(())
    }
}
