//! Keeps the leaders of the topics in use up to date, and answers those who wait for a topic.

use std::{task, time::Instant};

use super::{
    Context, Errand,
    lanes::{Lanes, TopicLanes},
};
use crate::client::{Error, producer::mailbox::Lookup};

#[derive(Default)]
pub(super) struct Survey {
    /// Returns the numbers of the topics that it asked about.
    errand: Errand<Vec<usize>>,
    /// When to ask even if nothing has gone wrong.
    due: Option<Instant>,
    /// Each with the reason why it still waits.
    lookups: Vec<(Lookup, Option<Error>)>,
}

impl Survey {
    pub fn look_up(&mut self, lookup: Lookup, lanes: &mut Lanes, context: &mut Context) {
        let topic = &lookup.topic;
        let known = lanes.topics.entry(topic.number).or_insert_with(|| {
            self.errand.paused_until = None;
            TopicLanes {
                topic: topic.clone(),
                id: None,
                last_used: context.now,
                lanes: Vec::new(),
            }
        });
        known.last_used = context.now;
        context.is_stale |= lookup.partition >= topic.partition_count();
        self.lookups.push((lookup, None));
    }

    /// Takes an answer that has come, and tells whether there was one.
    pub fn poll(
        &mut self,
        lanes: &mut Lanes,
        context: &mut Context,
        cx: &mut task::Context,
    ) -> bool {
        let Some(asked) = self.errand.poll(cx) else {
            return false;
        };
        let settings = context.cluster.settings();
        self.errand.paused_until = Some(context.now + settings.retry_backoff.after(1));
        self.due = Some(context.now + settings.metadata_max_age);
        match asked {
            Ok(asked) => (asked.into_iter()).for_each(|at| self.adopt(at, lanes, context)),
            Err(error) => {
                for (_, reason) in &mut self.lookups {
                    *reason = Some(error.clone());
                }
                lanes.for_each_active(|_, lane| {
                    if lane.leader.is_none() {
                        lane.suffer(&error, context);
                    }
                });
            }
        }
        true
    }

    fn adopt(&mut self, number: usize, lanes: &mut Lanes, context: &mut Context) {
        let known = lanes.topics.get_mut(&number).expect("it was asked about");
        let (name, cluster) = (known.topic.name.clone(), context.cluster.clone());
        let refused = match cluster.metadata().topic(&name) {
            None => return,
            Some(Ok(layout)) => {
                known.adopt(layout);
                None
            }
            Some(Err(refusal)) => Some(refusal.clone().of(format!("look up topic {name:?}"))),
        };
        for lane in &mut known.lanes {
            if let Some(error) = &refused {
                lane.set_leader(None);
                lane.suffer(error, context);
            }
            // Records without a key avoid the partition, so nothing else would ask again.
            if lane.leader.is_none() && lane.index < known.topic.partition_count() {
                self.due =
                    (self.due).min(Some(context.now + cluster.settings().retry_backoff.longest));
            }
        }
        let waiting = self.lookups.iter_mut();
        for (lookup, reason) in waiting.filter(|(lookup, _)| lookup.topic.number == number) {
            let missing = || Error::NoSuchPartition(name.clone(), lookup.partition as i32);
            *reason = Some(refused.clone().unwrap_or_else(missing));
        }
    }

    pub fn advance(&mut self, lanes: &Lanes, context: &mut Context) {
        let is_found = |lookup: &Lookup| lookup.partition < lookup.topic.partition_count();
        let limit = context.shared.settings.max_block;
        let ended = self.lookups.extract_if(.., |(lookup, reason)| {
            is_found(lookup)
                || reason.as_ref().is_some_and(|error| !error.may_pass())
                || context.has_passed(Some(lookup.deadline))
        });
        for (lookup, reason) in ended {
            let action = || format!("find the partitions of {:?}", lookup.topic.name);
            let outcome = match reason {
                _ if is_found(&lookup) => Ok(()),
                Some(error) if !error.may_pass() => Err(error),
                reason => Err(Error::expired(action(), limit, reason)),
            };
            _ = lookup.done.send(outcome);
        }

        let is_wanted = context.is_stale
            || !self.lookups.is_empty()
            || (self.due.is_some() && context.has_passed(self.due));
        if is_wanted && self.errand.is_free(context) {
            (context.is_stale, self.due) = (false, None);
            self.ask(lanes, context);
        }
    }

    /// A topic that has been idle is left out, or it would be created again after its deletion.
    fn ask(&mut self, lanes: &Lanes, context: &Context) {
        let max_idle = context.shared.settings.metadata_max_idle;
        let recent = lanes.topics.iter();
        let recent = recent.filter(|(_, known)| context.now - known.last_used <= max_idle);
        let mut numbers: Vec<_> = (recent.map(|(&number, _)| number))
            .chain(lanes.active.iter().map(|place| place.0))
            .chain(self.lookups.iter().map(|(lookup, _)| lookup.topic.number))
            .collect();
        numbers.sort_unstable();
        numbers.dedup();
        let name = |number| lanes.topics[number].topic.name.clone();
        let names: Vec<_> = numbers.iter().map(name).collect();
        let cluster = context.cluster.clone();
        if !names.is_empty() {
            self.errand.start(async move {
                cluster.refresh(Some(&names), true).await?;
                Ok(numbers)
            });
        }
    }
}
