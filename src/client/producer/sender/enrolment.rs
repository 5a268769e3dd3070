//! What must come before a batch: a producer id, and under version 1 of the transaction protocol
//! the partition's place in the transaction.

use std::{collections::BTreeMap, task};

use super::{Context, Errand, lane::Lane, lanes::Lanes};
use crate::{
    batch::Identity,
    client::{
        net::Target,
        producer::{mailbox::Place, transaction::Coordinator},
        transaction::new_identity,
    },
};

enum Enrolled {
    Producer(Identity),
    Partitions(Vec<Place>, u64),
}

#[derive(Default)]
pub(super) struct Enrolment {
    errand: Errand<Enrolled>,
    failures: u32,
}

impl Enrolment {
    pub fn admits(lane: &Lane, context: &Context) -> bool {
        let (settings, term) = (&context.shared.settings, context.term);
        match settings.transactional_id {
            Some(_) => term.is_v2 || lane.transaction == Some(term.transaction),
            None => !settings.is_idempotent || term.identity.is_some(),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.errand.is_running()
    }

    /// Takes an answer that has come, and tells whether there was one.
    pub fn poll(
        &mut self,
        lanes: &mut Lanes,
        context: &mut Context,
        cx: &mut task::Context,
    ) -> bool {
        let Some(outcome) = self.errand.poll(cx) else {
            return false;
        };
        self.failures = if outcome.is_ok() {
            0
        } else {
            self.failures + 1
        };
        match outcome {
            Ok(Enrolled::Producer(identity)) => {
                context.term.identity = Some(identity);
                (context.shared).standing(|standing| standing.term.identity = Some(identity));
            }
            Ok(Enrolled::Partitions(places, transaction)) => {
                for place in places {
                    lanes[place].transaction = Some(transaction);
                }
            }
            Err(error) => {
                context.cluster.note_failure(&error);
                self.errand.paused_until = Some(context.pause_after(&error, self.failures));
                lanes.for_each_active(|_, lane| {
                    if !Self::admits(lane, context) {
                        lane.suffer(&error, context);
                    }
                });
            }
        }
        true
    }

    /// `waiting` are the lanes that it does not admit.
    pub fn advance(&mut self, waiting: Vec<Place>, lanes: &Lanes, context: &mut Context) {
        if waiting.is_empty() || !self.errand.is_free(context) {
            return;
        }
        let (cluster, shared, term) = (
            context.cluster.clone(),
            context.shared.clone(),
            context.term,
        );
        let Some(identity) = term.identity else {
            return self.errand.start(async move {
                let link = cluster.link(Target::Any).await?;
                new_identity(&link).await.map(Enrolled::Producer)
            });
        };
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for &place in &waiting {
            let name = lanes[place].topic.name.clone();
            topics.entry(name).or_default().push(place.1 as i32);
        }
        self.errand.start(async move {
            let coordinator = Coordinator { cluster, shared };
            coordinator.add_partitions(identity, topics).await?;
            Ok(Enrolled::Partitions(waiting, term.transaction))
        });
    }
}
