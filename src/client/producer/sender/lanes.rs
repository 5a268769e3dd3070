//! Every partition's lane, and the list of those that have batches.

use std::{
    ops::{Index, IndexMut},
    sync::Arc,
    time::Instant,
};

use super::{Context, lane::Lane};
use crate::{
    client::{
        Error,
        metadata::Layout,
        producer::{mailbox::Place, topics::Topic},
    },
    model::{HashMap, TopicId},
};

#[derive(Default)]
pub(super) struct Lanes {
    /// By their numbers.
    pub topics: HashMap<usize, TopicLanes>,
    /// Those with batches, and until [`Self::prune`] some that had.
    pub active: Vec<Place>,
}

pub(super) struct TopicLanes {
    pub topic: Arc<Topic>,
    pub id: Option<TopicId>,
    pub last_used: Instant,
    pub lanes: Vec<Lane>,
}

impl TopicLanes {
    /// The lanes are there before a record can get to their partitions.
    pub fn adopt(&mut self, layout: &Layout) {
        let count = layout.partitions.len();
        let new = (self.lanes.len()..count).map(|index| Lane::new(self.topic.clone(), index));
        self.lanes.extend(new);
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            lane.set_leader(layout.partitions.get(index).and_then(|it| it.leader));
        }
        self.id = layout.id;
        self.topic.set_partition_count(count);
    }
}

impl Lanes {
    pub fn pull(&mut self, place: Place, even_open: bool, context: &mut Context) {
        let lane = &mut self[place];
        lane.pull(even_open, context);
        if !lane.is_listed && lane.oldest().is_some() {
            lane.is_listed = true;
            self.active.push(place);
        }
    }

    /// Takes every record that the accumulator has, also those of which no news has come yet.
    pub fn pull_all(&mut self, context: &mut Context) {
        let topics = self.topics.iter();
        let sizes: Vec<_> = topics.map(|(&at, it)| (at, it.lanes.len())).collect();
        for (number, count) in sizes {
            (0..count).for_each(|index| self.pull((number, index), true, context));
        }
    }

    pub fn fail_all(&mut self, error: &Error, context: &mut Context) {
        self.pull_all(context);
        self.for_each_active(|_, lane| lane.fail(error, context));
    }

    pub fn for_each_active(&mut self, mut visit: impl FnMut(Place, &mut Lane)) {
        for &place in &self.active {
            visit(place, lane_at(&mut self.topics, place));
        }
    }

    pub fn prune(&mut self) {
        self.active.retain(|&place| {
            let lane = lane_at(&mut self.topics, place);
            lane.is_listed = lane.oldest().is_some();
            lane.is_listed
        });
    }
}

fn lane_at(topics: &mut HashMap<usize, TopicLanes>, (number, index): Place) -> &mut Lane {
    &mut topics.get_mut(&number).expect("it was looked up").lanes[index]
}

impl Index<Place> for Lanes {
    type Output = Lane;

    fn index(&self, (number, index): Place) -> &Lane {
        &self.topics[&number].lanes[index]
    }
}

impl IndexMut<Place> for Lanes {
    fn index_mut(&mut self, place: Place) -> &mut Lane {
        lane_at(&mut self.topics, place)
    }
}
