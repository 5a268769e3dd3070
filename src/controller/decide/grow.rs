//! Adding partitions to topics.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::create::{Layout, MAX_REPLICAS_PER_NODE, place_all};
use super::draft::cluster_config;
use super::placement::Placer;
use super::{CreateError, Decider, Decision, InvalidAssignment, MAX_PARTITIONS_PER_REQUEST};
use crate::config::TopicConfig;
use crate::metadata::{Record, Topic, is_internal_topic};
use crate::model::BrokerId;

/// More partitions as a client asks for them; nothing is checked yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Growth {
    pub topic: String,
    /// With the partitions that the topic has.
    pub count: i32,
    /// The brokers of each new partition. `None` leaves the choice to the controller.
    pub assignments: Option<Vec<Vec<BrokerId>>>,
}

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum GrowError {
    #[error("No topic has this name.")]
    UnknownTopic,
    #[error("The request names this topic more than once.")]
    Repeated,
    #[error("The topic has {has} partitions, so {count} would not be an increase.")]
    NoIncrease { has: usize, count: i32 },
    #[error("The request adds {added} partitions, but assigns {assigned}.")]
    Assignments { added: usize, assigned: usize },
    #[error("One request may create {MAX_PARTITIONS_PER_REQUEST} partitions.")]
    TooMany,
    #[error("Its coordinator finds its state by the number of partitions, which must not change.")]
    Internal,
    #[error(transparent)]
    Placement(#[from] CreateError),
}

pub type Grown = Vec<Result<(), GrowError>>;

impl Decider<'_> {
    pub fn add_partitions(&self, growths: &[Growth]) -> Decision<Grown> {
        let mut seen = HashSet::new();
        let names = growths.iter().map(|growth| &growth.topic);
        let repeated: HashSet<_> = names.filter(|name| !seen.insert(*name)).collect();

        let live = cluster_config(self.config, self.image);
        let mut placer = Placer::new(self.image);
        let mut allowance = MAX_PARTITIONS_PER_REQUEST;
        let mut records = Vec::new();
        let grow = |growth: &Growth| {
            if repeated.contains(&growth.topic) {
                return Err(GrowError::Repeated);
            }
            let topic = self.image.topic(&growth.topic);
            let topic = topic.ok_or(GrowError::UnknownTopic)?;
            let added = added(topic, growth, allowance)?;
            let mut trial = placer.for_more_of(topic);
            let layout = self.place_more(topic, growth, added, &mut trial)?;
            (placer, allowance) = (trial, allowance - added);
            let settings = TopicConfig::resolve(&live, &topic.configs);
            let (pinned, grows_to) = (growth.assignments.is_some(), topic.partitions[0].grows_to);
            let partitions = self.new_partitions(layout, &settings, pinned, grows_to);
            records.push(Record::PartitionsAdded(topic.id, partitions));
            Ok(())
        };
        let reply = growths.iter().map(grow).collect();
        Decision { records, reply }
    }

    fn place_more(
        &self,
        topic: &Topic,
        growth: &Growth,
        added: usize,
        placer: &mut Placer,
    ) -> Result<Layout, CreateError> {
        let wanted = topic.replication_factor();
        let layout = match &growth.assignments {
            None => place_all(placer, added, wanted)?,
            Some(assignments) => {
                let assign = |(index, brokers): (i32, &Vec<BrokerId>)| {
                    let replicas = self.replicas_on(index, brokers, placer)?;
                    let is_even = replicas.len() == wanted;
                    is_even
                        .then_some(replicas)
                        .ok_or(InvalidAssignment::Uneven(index))
                };
                let indexes = topic.partitions.len() as i32..;
                indexes
                    .zip(assignments)
                    .map(assign)
                    .collect::<Result<_, _>>()?
            }
        };
        match placer.node_with_more_than(MAX_REPLICAS_PER_NODE) {
            Some(node) => Err(CreateError::NodeFull(node)),
            None => Ok(layout),
        }
    }
}

fn added(topic: &Topic, growth: &Growth, allowance: usize) -> Result<usize, GrowError> {
    let (has, count) = (topic.partitions.len(), growth.count);
    let added = usize::try_from(count).unwrap_or(0).saturating_sub(has);
    let assigned = growth.assignments.as_ref().map_or(added, Vec::len);
    match added {
        0 => Err(GrowError::NoIncrease { has, count }),
        _ if assigned != added => Err(GrowError::Assignments { added, assigned }),
        _ if added > allowance => Err(GrowError::TooMany),
        _ if is_internal_topic(&topic.name) => Err(GrowError::Internal),
        _ => Ok(added),
    }
}
