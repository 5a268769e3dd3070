//! The topic under load, and the search for its leaders after they have changed.

use std::{rc::Rc, time::Duration};

use anyhow::Context;
use kafka_protocol::ResponseError::{FencedLeaderEpoch, NotLeaderOrFollower, UnknownLeaderEpoch};

use super::cluster::Cluster;
use crate::{
    client::{Error, Topic},
    model::Offset,
};

pub struct Target {
    pub cluster: Rc<Cluster>,
    pub topic: Topic,
    /// To each leader.
    pub connections: u16,
    pub timeout: Duration,
}

pub fn may_be_leader_change(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &Error| {
        matches!(error, Error::Io(..) | Error::Closed(_))
            || matches!(
                error.code(),
                Some(NotLeaderOrFollower | FencedLeaderEpoch | UnknownLeaderEpoch)
            )
    })
}

impl Target {
    /// Looks the leaders up again, and returns the ends of their logs.
    pub fn refresh(&mut self) -> Result<Vec<Offset>, Error> {
        let (topic, ends) = self.cluster.survey(&self.topic.name)?;
        self.topic = topic;
        Ok(ends)
    }

    /// As [`Self::refresh`], but fails with `cause` if that is a broker which hung up although it
    /// is there and leads what it led.
    pub async fn follow(&mut self, cause: anyhow::Error) -> anyhow::Result<Vec<Offset>> {
        let hung_up = match cause.downcast_ref() {
            Some(Error::Io(address, _) | Error::Closed(address)) => {
                self.cluster.net.connect(address).await.is_ok()
            }
            _ => false,
        };
        let before = self.topic.clone();
        let ends =
            (self.refresh()).with_context(|| format!("{cause:#}, and no leader took over"))?;
        let is_unexplained = hung_up && self.topic.leaders == before.leaders;
        let is_other_topic = (self.topic.id, ends.len()) != (before.id, before.partition_count());
        match is_unexplained || is_other_topic {
            true => Err(cause),
            false => Ok(ends),
        }
    }
}
