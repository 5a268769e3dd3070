//! The fetching side of a load. It hops from header to header, and opens only abort markers.

use std::{collections::VecDeque, time::Instant};

use anyhow::{Context, ensure};

use super::{
    cluster::Cluster, link::Link, poller::Readiness, routes::Route, tally::Tally, transit::Transit,
};
use crate::{
    batch,
    client::{
        Address, MalformedReply, Topic,
        fetch::{Format, Limits},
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

struct Cursor {
    start: Offset,
    next: Offset,
    end: Offset,
    lane: usize,
}

struct Lane {
    link: Link,
    format: Format,
    /// Those with more to read. A broker fills a reply from the first on, so they are rotated.
    partitions: VecDeque<i32>,
    /// When the one unanswered request was sent.
    asked: Option<Instant>,
    /// When the first request since the last records was sent.
    waiting_since: Option<Instant>,
}

pub struct Consumers {
    lanes: Vec<Lane>,
    /// By partition.
    cursors: Vec<Cursor>,
    limits: Limits,
    at_end: AtEnd,
    pub tally: Tally,
}

impl Consumers {
    /// `starts` and `ends` have an offset for each partition.
    pub fn new(starts: &[Offset], ends: &[Offset], limits: Limits, at_end: AtEnd) -> Self {
        let cursor = |(&start, &end)| Cursor {
            start,
            next: start,
            end,
            lane: 0,
        };
        Self {
            lanes: Vec::new(),
            cursors: starts.iter().zip(ends).map(cursor).collect(),
            limits,
            at_end,
            tally: Tally::default(),
        }
    }

    /// Replaces the connections. Each partition goes on where it was.
    pub fn connect(
        &mut self,
        cluster: &Cluster,
        topic: &Topic,
        routes: &[Route],
    ) -> anyhow::Result<()> {
        self.lanes.clear();
        for route in routes {
            let mut partitions = VecDeque::new();
            for &partition in &route.partitions {
                let cursor = &mut self.cursors[partition as usize];
                cursor.lane = self.lanes.len();
                if self.at_end == AtEnd::Follow || cursor.next < cursor.end {
                    partitions.push_back(partition);
                }
            }
            let link = Link::new(cluster.open(route.address)?)?;
            self.lanes.push(Lane {
                format: Format::negotiate(&link.session, topic, self.limits)?,
                link,
                partitions,
                asked: None,
                waiting_since: None,
            });
        }
        Ok(())
    }

    pub fn links(&self) -> impl ExactSizeIterator<Item = &Link> {
        self.lanes.iter().map(|lane| &lane.link)
    }

    pub fn is_done(&self) -> bool {
        self.lanes.iter().all(|lane| lane.partitions.is_empty())
    }

    /// Since when, and from whom, records have been awaited the longest.
    pub fn oldest(&self) -> Option<(Instant, &Address)> {
        let waiting = self
            .lanes
            .iter()
            .filter_map(|lane| Some((lane.waiting_since?, lane.link.session.address())));
        waiting.min_by_key(|&(since, _)| since)
    }

    /// Reads one connection's reply if it is complete, and then sends its next request.
    pub fn serve(
        &mut self,
        index: usize,
        readiness: Readiness,
        mut transit: Option<&mut Transit>,
    ) -> anyhow::Result<()> {
        let Lane {
            link,
            format,
            partitions,
            asked,
            waiting_since,
        } = &mut self.lanes[index];
        link.receive(readiness, |session, frame| {
            let now = Instant::now();
            let (mut served, mut strange) = (0, false);
            format.read(session, frame, |partition, records, mut aborted| {
                let cursor = self.cursors.get_mut(partition as usize);
                let Some(cursor) = cursor.filter(|cursor| cursor.lane == index) else {
                    strange = true;
                    return Ok(());
                };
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
                    self.tally.count_batch(records.max(0) as u64, header.size());
                    if let Some(transit) = &mut transit {
                        transit.arrived(partition, header.base_offset(), now)?;
                    }
                }
                served += usize::from(cursor.next > before);
                if self.at_end == AtEnd::Repeat && cursor.next >= cursor.end {
                    cursor.next = cursor.start;
                }
                anyhow::Ok(())
            })?;
            let mismatched = || session.blame(MalformedReply::Mismatched);
            ensure!(!strange, mismatched());
            self.tally
                .count_request(asked.take().ok_or_else(mismatched)?);

            if served > 0 {
                *waiting_since = None;
                partitions.rotate_left(served % partitions.len());
            }
            if self.at_end == AtEnd::Stop {
                partitions.retain(|&partition| {
                    let cursor = &self.cursors[partition as usize];
                    cursor.next < cursor.end
                });
            }
            Ok(())
        })?;

        if asked.is_none() && !partitions.is_empty() {
            let now = Instant::now();
            *asked = Some(now);
            waiting_since.get_or_insert(now);
            let position = |&partition| (partition, self.cursors[partition as usize].next);
            format.write(
                &mut link.session,
                partitions.iter().map(position),
                link.outbox.as_mut(),
            );
        }
        Ok(link.flush(&[])?)
    }
}
