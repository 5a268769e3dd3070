//! The transactions of a random run: those that commit, abort, are abandoned, or are fenced.

use std::time::Duration;

use futures_lite::future::zip;

use super::transactor::Transactor;
use super::{committer, rest};
use crate::batch::Outcome;
use crate::sim::cluster::Cluster;
use crate::sim::history::Target;
use crate::sim::observer;
use crate::sim::world::sleep;
use crate::transaction::Protocol;

/// One transactional id, for as long as some producer has it.
struct Application<'a> {
    cluster: &'a Cluster,
    id: String,
    protocol: Protocol,
    /// Those of the run's start.
    first_targets: &'a [Target],
}

pub async fn run(cluster: &Cluster, protocol: Protocol) {
    let first_targets = &cluster.targets();
    for serial in 0_u32.. {
        let application = Application {
            cluster,
            id: format!("{protocol:?}-{serial}"),
            protocol,
            first_targets,
        };
        application.run().await;
        observer::count("abandoned transactions");
    }
}

impl<'a> Application<'a> {
    /// Returns in the middle of a transaction, which only its timeout can end.
    async fn run(&self) {
        let mut producer = self.start().await;
        loop {
            let is_sound = match (self.fill(&mut producer).await, fastrand::u8(..40)) {
                (Some(()), 0) => return,
                (Some(()), 1) => {
                    let around_timeout = producer.timeout_ms as u64 + fastrand::u64(..1000);
                    sleep(Duration::from_millis(around_timeout)).await;
                    producer.end(Outcome::Commit).await
                }
                (Some(()), 2..5) => self.replace(&mut producer).await,
                (Some(()), 5..15) => producer.end(Outcome::Abort).await,
                (Some(()), _) => producer.end(Outcome::Commit).await,
                // Only a new epoch mends the sequence numbers.
                (None, _) => {
                    let aborted = producer.end(Outcome::Abort).await;
                    aborted.filter(|()| self.protocol == Protocol::V2)
                }
            };
            if fastrand::u8(..3) == 0 {
                self.check_an_offset().await;
                rest(self.cluster).await;
            }
            // The older protocol cannot keep a stray request out of the same epoch's next transaction.
            if is_sound.is_none() || (self.protocol == Protocol::V1 && producer.has_strays) {
                while producer.init().await.is_none() {}
            }
        }
    }

    async fn start(&self) -> Transactor<'a> {
        let mut producer = Transactor::new(self.cluster, &self.id, self.protocol);
        producer.timeout_ms = fastrand::i32(500..4000);
        producer.echoes = fastrand::u8(..15);
        while producer.init().await.is_none() {}
        producer
    }

    /// Begins a transaction, and does all but end it.
    async fn fill(&self, producer: &mut Transactor<'_>) -> Option<()> {
        producer.begin();
        for _ in 0..fastrand::u8(1..5) {
            producer.write(self.any_target()).await?;
            if fastrand::u8(..10) == 0 {
                rest(self.cluster).await;
            }
        }
        if fastrand::bool() {
            producer.send_offset().await?;
        }
        Some(())
    }

    /// A write that goes by name could reach the predecessor of a topic that was created again.
    fn any_target(&self) -> Target {
        let mut targets = self.cluster.targets();
        if self.protocol == Protocol::V1 {
            targets.retain(|target| self.first_targets.iter().any(|old| old.id == target.id));
        }
        fastrand::choice(targets).expect("one topic is never deleted")
    }

    /// Starts a successor, beside whose first transaction the old producer tries to finish its own.
    async fn replace(&self, producer: &mut Transactor<'a>) -> Option<()> {
        let mut zombie = std::mem::replace(producer, self.start().await);
        zombie.is_zombie = true;
        observer::count("zombies");
        let haunt = async {
            zombie.write(self.any_target()).await;
            zombie.send_offset().await;
            zombie.end(Outcome::Commit).await;
        };
        zip(haunt, self.fill(producer)).await.1?;
        producer.end(Outcome::Commit).await
    }

    async fn check_an_offset(&self) {
        let groups = self.cluster.history().transactional_groups();
        if let Some(group) = fastrand::choice(groups) {
            committer::check_stable(self.cluster, &group).await;
        }
    }
}
