//! Whether a replica leads or follows, and how that changes with the metadata.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::Partition;
use super::leader::Leader;
use crate::config::Config;
use crate::controller::Lease;
use crate::metadata;
use crate::metrics::CoreMetrics;
use crate::model::{Guard, LeaderEpoch, NodeId, Offset};
use crate::runtime::{Meter, Signal};

/// What the partitions of one core share.
pub struct Home {
    pub config: Arc<Config>,
    pub lease: Lease,
    pub metrics: Arc<CoreMetrics>,
    /// The leaders that want a [review](Partition::review).
    pub restless: RefCell<Vec<Rc<Partition>>>,
    pub roused: Signal,
    /// How many leaders have a replica out of sync, and how many too few in sync.
    pub under_replicated: Meter,
    pub below_min_in_sync: Meter,
}

/// One end of a stream between a leader and a follower. Neither call may touch the partition.
pub trait Feed {
    /// There may be something to tell the other end.
    fn stir(self: Rc<Self>);

    /// The partition has let go of the stream.
    fn end(&self);
}

/// An unbroken time as the leader, named by its first epoch. Meanwhile the log only grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term(LeaderEpoch);

pub(super) enum Role {
    Leader(Leader),
    /// Also while there is no leader.
    Follower(Option<Rc<dyn Feed>>),
    /// Its log is being cut. It takes its role when that is done.
    Cutting,
    /// This core no longer has the replica.
    Retired,
}

impl Partition {
    /// The current term, if this replica leads.
    #[inline]
    pub fn term(&self) -> Option<Term> {
        self.term.get()
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch.get()
    }

    pub fn metadata(&self) -> Arc<metadata::Partition> {
        self.metadata.borrow().clone()
    }

    /// Follows a change of the metadata that leaves the replica where it is.
    pub fn assign(&self, metadata: &Arc<metadata::Partition>) {
        let before = self.metadata.replace(metadata.clone());
        if before.version == metadata.version {
            return;
        }
        if self.term().is_some() && before.leader == metadata.leader {
            let (old, new) = (&before.in_sync, &metadata.in_sync);
            let metrics = &self.home.metrics;
            let missing =
                |from: &[NodeId], of: &[NodeId]| of.iter().filter(|n| !from.contains(n)).count();
            metrics.in_sync_shrinks.add(missing(new, old) as u64);
            metrics.in_sync_expands.add(missing(old, new) as u64);
        }
        self.take_role();
    }

    pub(super) fn take_role(&self) {
        if matches!(*self.role.borrow(), Role::Cutting | Role::Retired) {
            return;
        }
        let metadata = self.metadata();
        let epoch = metadata.leader_epoch;
        if self.epoch.replace(epoch) != epoch || !Guard::NewEpochAtRestart.holds() {
            let leads = metadata.leader == Some(self.place.node);
            let term_start = self.leading(|leader| leader.followers.term_start());
            self.become_a(match leads {
                true => Role::Leader(Leader::new(term_start.unwrap_or(self.log.end_offset()))),
                false => Role::Follower(None),
            });
        }
        self.is_replicated.set(metadata.replicas.len() > 1);
        self.adopt(&metadata);
        self.log.wake();
        self.changed.notify();
    }

    /// Ends all streams. The high watermark stands still until the new role moves it.
    pub(super) fn become_a(&self, role: Role) {
        let leads = matches!(role, Role::Leader(_));
        let term = self.term().unwrap_or(Term(self.epoch.get()));
        self.term.set(leads.then_some(term));
        self.log.bound_high_watermark(Offset(0));
        self.cleaned_by_all.set(Offset(0));
        match self.role.replace(role) {
            Role::Leader(leader) => leader.end_streams(),
            Role::Follower(Some(feed)) => feed.end(),
            _ => {}
        }
    }

    /// Ends its service on this core. Whoever waits for it is told so.
    pub fn retire(&self) {
        self.become_a(Role::Retired);
        self.log.wake();
        self.changed.notify();
    }

    /// Retires a replica whose log cannot be trusted.
    pub fn condemn(&self) {
        self.is_damaged.set(true);
        self.retire();
    }

    pub fn is_damaged(&self) -> bool {
        self.is_damaged.get()
    }

    pub fn is_retired(&self) -> bool {
        matches!(*self.role.borrow(), Role::Retired)
    }

    /// Waits for a condition on the role, the metadata, or where the followers' logs start.
    pub async fn until(&self, condition: impl FnMut() -> bool) {
        self.changed.until(condition).await;
    }
}
