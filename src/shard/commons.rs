//! What the cores of a node share.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::watch;

use super::replication::Throttle;
use super::transactions::Mailboxes;
use crate::model::{DirectoryId, PartitionId};
use crate::quota::Ledger;

type Place = (DirectoryId, PartitionId);

#[derive(Clone)]
pub struct Commons {
    pub(super) mailboxes: Mailboxes,
    pub(super) ledger: Arc<Ledger>,
    pub(super) leader_throttle: Arc<Throttle>,
    pub(super) follower_throttle: Arc<Throttle>,
    pub(super) move_throttle: Arc<Throttle>,
    pub(super) scrub_throttle: Arc<Throttle>,
    claimed: watch::Sender<BTreeSet<Place>>,
}

/// The right to a replica's files, until it is dropped. A replica that moves between cores must
/// be settled by the one before the other opens it.
pub(super) struct Claim {
    claimed: watch::Sender<BTreeSet<Place>>,
    place: Place,
}

impl Commons {
    pub fn new(cores: usize) -> Self {
        Self {
            mailboxes: Mailboxes::new(cores),
            ledger: Arc::default(),
            leader_throttle: Arc::default(),
            follower_throttle: Arc::default(),
            move_throttle: Arc::default(),
            scrub_throttle: Arc::default(),
            claimed: watch::Sender::default(),
        }
    }

    pub(super) async fn claim(&self, place: Place) -> Claim {
        let (mut releases, mut is_won) = (self.claimed.subscribe(), false);
        loop {
            // Only a release is news.
            self.claimed.send_if_modified(|claimed| {
                is_won = claimed.insert(place);
                false
            });
            if is_won {
                let claimed = self.claimed.clone();
                return Claim { claimed, place };
            }
            releases.changed().await.expect("this is a sender");
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.claimed
            .send_if_modified(|claimed| claimed.remove(&self.place));
    }
}
