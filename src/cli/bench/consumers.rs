//! The fetching side of a load. It hops from header to header, and opens only abort markers.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};

use super::{
    load::{Shared, Tasks},
    routes::{Dealing, routes},
    tally::Tally,
    target::Target,
    transit::Transit,
};
use crate::{
    batch,
    client::{
        MalformedReply,
        fetch::{Format, Limits},
        net::Link,
    },
    model::Offset,
};

/// What a consumer does at the offset where the log ended when the run began.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AtEnd {
    Stop,
    Repeat,
    Follow,
}

#[derive(Clone)]
struct Cursor {
    start: Offset,
    next: Offset,
    end: Offset,
    lane: usize,
}

pub struct Consumers {
    /// By group, and then by partition.
    cursors: Vec<Vec<Cursor>>,
    limits: Limits,
    at_end: AtEnd,
    pub connections: usize,
    pub tally: Tally,
}

/// One connection, which has one request under way at a time.
struct Lane {
    all: Shared<Consumers>,
    transit: Option<Shared<Transit>>,
    index: usize,
    group: usize,
    link: Link,
    format: Format,
    /// Those with more to read. A broker fills a reply from the first on, so they are rotated.
    partitions: VecDeque<i32>,
}

impl Consumers {
    /// `starts` and `ends` have an offset for each partition. Each of the `groups` reads all.
    pub fn new(
        starts: &[Offset],
        ends: &[Offset],
        groups: usize,
        limits: Limits,
        at_end: AtEnd,
    ) -> Self {
        let cursor = |(&start, &end)| Cursor {
            start,
            next: start,
            end,
            lane: 0,
        };
        Self {
            cursors: vec![starts.iter().zip(ends).map(cursor).collect(); groups],
            limits,
            at_end,
            connections: 0,
            tally: Tally::default(),
        }
    }

    pub fn groups(&self) -> usize {
        self.cursors.len()
    }

    /// Opens new connections, on which each partition goes on where it was.
    pub async fn start(
        all: &Shared<Self>,
        transit: Option<&Shared<Transit>>,
        target: &Target,
        tasks: &mut Tasks,
    ) -> anyhow::Result<()> {
        let routes = routes(&target.topic, target.connections, Dealing::Exclusive);
        let (groups, mut lanes) = (all.borrow().groups(), Vec::new());
        for group in 0..groups {
            for route in &routes {
                let link = target.cluster.net.connect(route.address).await?;
                let mut own = all.borrow_mut();
                for &partition in &route.partitions {
                    own.cursors[group][partition as usize].lane = lanes.len();
                }
                let mut lane = Lane {
                    all: all.clone(),
                    transit: transit.cloned(),
                    index: lanes.len(),
                    group,
                    format: Format::negotiate(&link, &target.topic, own.limits)?,
                    link,
                    partitions: route.partitions.clone().into(),
                };
                lane.drop_finished(&own);
                lanes.push(lane);
            }
        }
        all.borrow_mut().connections = lanes.len();
        for lane in lanes {
            tasks.spawn_local(lane.run(target.timeout));
        }
        Ok(())
    }
}

impl Lane {
    async fn run(mut self, timeout: Duration) -> anyhow::Result<()> {
        let all = self.all.clone();
        let mut waiting_since = Instant::now();
        while !self.partitions.is_empty() {
            let asked = Instant::now();
            let reply = {
                let cursors = &all.borrow().cursors[self.group];
                let position = |&partition| (partition, cursors[partition as usize].next);
                (self.format).send(&self.link, self.partitions.iter().map(position))
            };
            let body = reply.await?;
            let (now, all) = (Instant::now(), &mut *all.borrow_mut());
            let served = self.take(&body, now, all)?;
            all.tally.count_request(asked);
            if served > 0 {
                waiting_since = now;
                self.partitions.rotate_left(served % self.partitions.len());
            }
            self.drop_finished(all);
            // Consumers that follow a slow producer are rightly left waiting.
            ensure!(
                all.at_end == AtEnd::Follow || now - waiting_since < timeout,
                "{} sent no records within {timeout:?}",
                self.link.address()
            );
        }
        Ok(())
    }

    fn drop_finished(&mut self, all: &Consumers) {
        if all.at_end != AtEnd::Follow {
            self.partitions.retain(|&partition| {
                let cursor = &all.cursors[self.group][partition as usize];
                cursor.next < cursor.end
            });
        }
    }

    /// Returns how many partitions had new records.
    fn take(&self, body: &[u8], now: Instant, all: &mut Consumers) -> anyhow::Result<usize> {
        let mut transit = self.transit.as_ref().map(|transit| transit.borrow_mut());
        let mut served = 0;
        self.format.read(body, |partition, records, mut aborted| {
            let cursor = (all.cursors[self.group].get_mut(partition as usize))
                .filter(|cursor| cursor.lane == self.index)
                .ok_or_else(|| self.link.blame(MalformedReply::Mismatched))?;
            let before = cursor.next;
            for batch in batch::split(records) {
                let (header, bytes) = batch.with_context(|| {
                    format!("partition {partition} is damaged at offset {}", cursor.next)
                })?;
                // A compacted log can put batches before the one that was asked for.
                if header.last_offset() < cursor.next {
                    continue;
                }
                cursor.next = header.last_offset().next();
                let records = match aborted.shows(&header, bytes) {
                    true => header.record_count(),
                    false => 0,
                };
                all.tally.count_batch(records.max(0) as u64, header.size());
                if let Some(transit) = &mut transit {
                    transit.arrived(self.group, partition, &header, now)?;
                }
            }
            served += usize::from(cursor.next > before);
            if all.at_end == AtEnd::Repeat && cursor.next >= cursor.end {
                cursor.next = cursor.start;
            }
            anyhow::Ok(())
        })?;
        Ok(served)
    }
}
