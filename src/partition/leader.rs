//! A leader's side of replication: which streams it takes, and what their reports allow.

use std::rc::Rc;
use std::time::Instant;

use super::Partition;
use super::followers::{Facts, Followers};
use super::role::{Feed, Role};
use crate::controller::InSyncProposal;
use crate::metadata::{self, Image, NodeState};
use crate::model::{BrokerId, Guard, Incarnation, NodeId, Offset};
use crate::peer::{Marks, Position, Progress, Stop};
use crate::runtime::{self, Charge};

pub(super) struct Leader {
    pub followers: Followers,
    feeds: Vec<(NodeId, Rc<dyn Feed>)>,
    /// The in-sync set is smaller than `min.insync.replicas`.
    pub has_too_few: bool,
    /// The in-sync set has no follower.
    pub is_alone: bool,
    _gauges: Option<[Charge; 2]>,
}

/// The outcome of [`Partition::review`].
#[derive(Default)]
pub struct Review {
    /// It comes up in every review until the partition has another version.
    pub proposal: Option<InSyncProposal>,
    /// The records that the slowest follower lacks.
    pub lag: u64,
}

impl Leader {
    pub fn new(term_start: Offset) -> Self {
        Self {
            followers: Followers::new(term_start),
            feeds: Vec::new(),
            has_too_few: true,
            is_alone: true,
            _gauges: None,
        }
    }

    pub fn end_streams(self) {
        self.feeds.iter().for_each(|(_, feed)| feed.end());
    }

    fn stir(&self) {
        self.feeds.iter().for_each(|(_, feed)| feed.clone().stir());
    }

    fn take_feed(&mut self, node: NodeId) -> Option<Rc<dyn Feed>> {
        let place = self.feeds.iter().position(|feed| feed.0 == node)?;
        Some(self.feeds.swap_remove(place).1)
    }

    /// Below `min.insync.replicas` nothing is committed, so that the replicas that have left the
    /// set since stay fit to be elected.
    fn bound(&self) -> Offset {
        match self.has_too_few && Guard::StillWatermark.holds() {
            true => Offset(0),
            false => self.followers.replicated(),
        }
    }
}

impl Partition {
    pub(super) fn leading<T>(&self, act: impl FnOnce(&mut Leader) -> T) -> Option<T> {
        match &mut *self.role.borrow_mut() {
            Role::Leader(leader) => Some(act(leader)),
            _ => None,
        }
    }

    /// Changes what the leader knows, and lets the high watermark follow.
    fn revise<T>(&self, act: impl FnOnce(&mut Leader) -> T) -> Option<T> {
        let outcome = self.leading(|leader| {
            let outcome = act(leader);
            self.log.bound_high_watermark(leader.bound());
            self.cleaned_by_all.set(leader.followers.cleaned());
            outcome
        });
        self.rouse();
        outcome
    }

    pub(super) fn adopt(&self, metadata: &metadata::Partition) {
        self.revise(|leader| {
            leader.followers.adopt(metadata, runtime::now());
            let gone = |feed: &mut (NodeId, _)| metadata.replica_on(feed.0).is_none();
            (leader.feeds.extract_if(.., gone)).for_each(|(_, feed)| feed.end());
            let in_sync = metadata.in_sync.len();
            leader.has_too_few = in_sync < metadata.min_in_sync.into();
            leader.is_alone = in_sync == 1;
            leader._gauges = Some([
                (self.home.under_replicated).charge((in_sync < metadata.replicas.len()).into()),
                (self.home.below_min_in_sync).charge(leader.has_too_few.into()),
            ]);
        });
    }

    /// Starts a stream to a follower, unless its log is no prefix of this one.
    pub fn attach(
        &self,
        (node, incarnation): (NodeId, Incarnation),
        position: Position,
        progress: Progress,
        feed: Rc<dyn Feed>,
    ) -> Result<(), Stop> {
        let is_follower = self.leading(|leader| leader.followers.has(node)) == Some(true);
        let is_current = position.leader_epoch == self.epoch.get();
        if !is_follower || (!is_current && Guard::FencedFetchers.holds()) {
            return Err(Stop::NotNow);
        }
        if is_current && Guard::DivergenceCheck.holds() {
            self.check_prefix(position)?;
        }
        self.revise(|leader| {
            if let Some(older) = leader.take_feed(node) {
                older.end();
            }
            leader.feeds.push((node, feed));
            leader.followers.attach(node, incarnation, progress);
        });
        self.changed.notify();
        Ok(())
    }

    fn check_prefix(&self, position: Position) -> Result<(), Stop> {
        let (start, end) = (self.log.start_offset(), self.log.end_offset());
        if let Some(last_epoch) = position.last_epoch {
            let (shared, next_begins) = self.log.epochs().around(last_epoch);
            let shared = shared.ok_or(Stop::StartOver(start))?;
            let ends = next_begins.unwrap_or(end);
            if (shared < last_epoch && Guard::MissingEpochs.holds()) || ends < position.end {
                return Err(Stop::Diverged(shared, ends));
            }
        }
        match (start..=end).contains(&position.end) {
            true => Ok(()),
            false => Err(Stop::StartOver(start)),
        }
    }

    /// Forgets a stream that the partition has not ended itself.
    pub fn detach(&self, node: NodeId, silent_since: Instant) {
        self.revise(|leader| {
            leader.take_feed(node);
            leader.followers.detach(node, silent_since);
        });
        self.changed.notify();
    }

    /// Takes a report from a stream that has not ended.
    pub fn report(&self, node: NodeId, progress: Progress) {
        let before = self.revise(|leader| leader.followers.report(node, progress));
        if before.is_some_and(|before| before.start != progress.start) {
            self.changed.notify();
        }
        self.tell_readers_on_followers();
    }

    /// Followers otherwise learn of the high watermark with the next records, or the next review.
    pub(super) fn tell_readers_on_followers(&self) {
        if self.home.config.fetch_from_followers {
            self.leading(|leader| leader.stir());
        }
    }

    /// Tells the other replicas of a change to this one's log.
    #[inline]
    pub(super) fn announce(&self) {
        if self.is_replicated.get() {
            match &*self.role.borrow() {
                Role::Leader(leader) => leader.stir(),
                Role::Follower(Some(feed)) => feed.clone().stir(),
                _ => {}
            }
            self.rouse();
        }
    }

    pub fn marks(&self) -> Marks {
        Marks {
            high_watermark: self.high_watermark(),
            start: self.log.start_offset(),
            cleaned: self.cleaned_by_all.get().min(self.log.cleaned_offset()),
        }
    }

    /// Whether producers wait for this follower.
    pub fn awaits(&self, node: NodeId) -> bool {
        self.leading(|leader| leader.followers.is_awaited(node)) == Some(true)
    }

    fn rouse(&self) {
        if self.is_replicated.get() && self.term().is_some() && !self.is_restless.replace(true) {
            let this = self.this.upgrade().expect("it is in use");
            self.home.restless.borrow_mut().push(this);
            self.home.roused.notify();
        }
    }

    /// For a partition that was taken from [`Home::restless`](super::Home). It goes back there
    /// unless all is settled.
    pub fn review(&self, image: &Image, now: Instant) -> Review {
        let node = |id| match image.node(id) {
            Some(node) => (node.incarnation, node.state == NodeState::Active),
            None => (Incarnation::default(), false),
        };
        let config = &self.home.config;
        let facts = Facts {
            now,
            end: self.log.end_offset(),
            high_watermark: self.high_watermark(),
            max_lag: config.replica_lag_time_max,
            max_silence: config.broker_session_timeout,
            node: &node,
        };
        let metadata = self.metadata();
        let propose = |followers: &[_]| InSyncProposal {
            partition: self.id,
            leader_epoch: metadata.leader_epoch,
            version: metadata.version,
            in_sync: [&[(self.place.node, node(self.place.node).0)], followers].concat(),
        };
        let reviewed = self.revise(|leader| {
            let is_unsettled = leader.followers.review(&facts);
            leader.stir();
            let review = Review {
                proposal: leader.followers.proposal().map(propose),
                lag: leader.followers.lag(facts.end),
            };
            (is_unsettled, review)
        });
        let (is_unsettled, review) = reviewed.unwrap_or_default();
        self.is_restless.set(false);
        if is_unsettled || self.log.committed_offset() < facts.end {
            self.rouse();
        }
        if !self.home.lease.holds(now) {
            self.log.wake();
        }
        review
    }

    /// The follower in `rack` that a consumer there should read `offset` from.
    pub fn replica_in_rack(&self, rack: &str, offset: Offset, image: &Image) -> Option<BrokerId> {
        let is_in_rack = |id| (image.node(id)).is_some_and(|node| node.advertised_rack() == rack);
        if is_in_rack(self.place.node) {
            return None;
        }
        let (node, _) = self.leading(|leader| {
            let holders = leader.followers.holders(offset);
            (holders.filter(|&(node, _)| is_in_rack(node))).max_by_key(|&(_, end)| end)
        })??;
        Some(self.metadata.borrow().replica_on(node)?.broker())
    }
}
