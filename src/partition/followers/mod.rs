//! What a leader knows of its followers in one epoch, and whom it wants in the in-sync set.
//!
//! The controller changes the set. Until the leader has seen the outcome of its proposal, it waits
//! for the members of both the old set and the new one.

use std::time::{Duration, Instant};

use crate::metadata;
use crate::model::{Incarnation, NodeId, Offset};
use crate::peer::Progress;

/// A follower that is no further behind than this may hold up the others while it joins them.
const NEAR: Duration = Duration::from_secs(1);

/// A follower that has not joined by then stops holding up the others.
const JOIN_PATIENCE: Duration = Duration::from_secs(2);

const UNKNOWN: Progress = Progress {
    durable: Offset::NONE,
    start: Offset(0),
    cleaned: Offset(0),
};

pub(super) struct Followers {
    list: Vec<Follower>,
    /// Where the log ended when this replica began to lead. No earlier leader committed more.
    term_start: Offset,
    /// The followers of the in-sync set that is asked for, for the current version.
    proposal: Option<Vec<(NodeId, Incarnation)>>,
}

struct Follower {
    node: NodeId,
    standing: Standing,
    stream: Stream,
    progress: Progress,
    /// An offset that it has yet to reach, and when the leader's log ended there.
    goal: Option<(Offset, Instant)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Out,
    /// The high watermark has waited for it since then. Under a steady load it might otherwise
    /// always be one flush behind.
    Joining(Instant),
    Proposed,
    InSync,
}

#[derive(Clone, Copy)]
enum Stream {
    Open(Incarnation),
    SilentSince(Instant),
}

/// What a review goes by.
pub(super) struct Facts<'a> {
    pub now: Instant,
    pub end: Offset,
    pub high_watermark: Offset,
    pub max_lag: Duration,
    /// For a follower that is behind and has no stream.
    pub max_silence: Duration,
    /// A node's incarnation, and whether it is in service.
    pub node: &'a dyn Fn(NodeId) -> (Incarnation, bool),
}

impl Followers {
    pub fn new(term_start: Offset) -> Self {
        Self {
            list: Vec::new(),
            term_start,
            proposal: None,
        }
    }

    pub fn term_start(&self) -> Offset {
        self.term_start
    }

    /// Takes on a new version of the partition, which settles any proposal.
    pub fn adopt(&mut self, partition: &metadata::Partition, now: Instant) {
        self.proposal = None;
        self.list.retain(|f| partition.replica_on(f.node).is_some());
        let nodes = partition.replicas.iter().map(|replica| replica.node);
        for node in nodes.filter(|&node| Some(node) != partition.leader) {
            if self.get(node).is_none() {
                self.list.push(Follower {
                    node,
                    standing: Standing::Out,
                    stream: Stream::SilentSince(now),
                    progress: UNKNOWN,
                    goal: None,
                });
            }
            self.get_mut(node).standing = match partition.in_sync.contains(&node) {
                true => Standing::InSync,
                false => Standing::Out,
            };
        }
    }

    fn get(&self, node: NodeId) -> Option<&Follower> {
        self.list.iter().find(|follower| follower.node == node)
    }

    fn get_mut(&mut self, node: NodeId) -> &mut Follower {
        let found = self.list.iter_mut().find(|follower| follower.node == node);
        found.expect("only followers have streams")
    }

    pub fn has(&self, node: NodeId) -> bool {
        self.get(node).is_some()
    }

    /// The follower's log was found to be a prefix of the leader's.
    pub fn attach(&mut self, node: NodeId, incarnation: Incarnation, progress: Progress) {
        let follower = self.get_mut(node);
        (follower.stream, follower.progress) = (Stream::Open(incarnation), progress);
        if follower.standing == Standing::Out {
            follower.goal = None;
        }
    }

    pub fn detach(&mut self, node: NodeId, silent_since: Instant) {
        let follower = self.get_mut(node);
        follower.stream = Stream::SilentSince(silent_since);
        if let Standing::Joining(_) = follower.standing {
            follower.standing = Standing::Out;
        }
    }

    /// Returns what it had reported before.
    pub fn report(&mut self, node: NodeId, progress: Progress) -> Progress {
        std::mem::replace(&mut self.get_mut(node).progress, progress)
    }

    fn awaited(&self) -> impl Iterator<Item = &Follower> {
        self.list.iter().filter(|f| f.standing != Standing::Out)
    }

    pub fn is_awaited(&self, node: NodeId) -> bool {
        self.awaited().any(|follower| follower.node == node)
    }

    /// What all followers have that are in sync, or may be by now.
    pub fn replicated(&self) -> Offset {
        let offsets = self.awaited().map(|follower| follower.progress.durable);
        offsets.min().unwrap_or(Offset::MAX)
    }

    pub fn hears_all_awaited(&self) -> bool {
        self.awaited().all(Follower::is_heard)
    }

    /// How far every replica is compacted, whether or not it is in sync.
    pub fn cleaned(&self) -> Offset {
        let offsets = self.list.iter().map(|follower| follower.progress.cleaned);
        offsets.min().unwrap_or(Offset::MAX)
    }

    /// Whether all that could serve a reader now, or be elected, have given up what precedes it.
    pub fn all_start_at(&self, start: Offset) -> bool {
        let counts = |f: &&Follower| f.is_heard() || f.standing != Standing::Out;
        (self.list.iter().filter(counts)).all(|follower| follower.progress.start >= start)
    }

    /// The in-sync followers that have `offset`, each with its end.
    pub fn holders(&self, offset: Offset) -> impl Iterator<Item = (NodeId, Offset)> {
        let holds = move |f: &&Follower| {
            let Progress { start, durable, .. } = f.progress;
            f.standing == Standing::InSync && f.is_heard() && (start..=durable).contains(&offset)
        };
        (self.list.iter().filter(holds)).map(|f| (f.node, f.progress.durable))
    }

    /// The records that the slowest follower with a stream lacks.
    pub fn lag(&self, end: Offset) -> u64 {
        let heard = self.list.iter().filter(|follower| follower.is_heard());
        let lags = heard.map(|follower| (end.0 - follower.progress.durable.0).max(0));
        lags.max().unwrap_or(0) as u64
    }

    pub fn proposal(&self) -> Option<&[(NodeId, Incarnation)]> {
        self.proposal.as_deref()
    }

    /// Looks for followers that should leave the in-sync set or join it. Returns whether time alone
    /// could change the result.
    pub fn review(&mut self, facts: &Facts) -> bool {
        let needed = facts.high_watermark.max(self.term_start);
        let (mut members, mut is_change) = (Vec::new(), false);
        for follower in &mut self.list {
            let is_near = follower.pursue(facts);
            let (incarnation, in_service) = (facts.node)(follower.node);
            let may_join =
                in_service && matches!(follower.stream, Stream::Open(i) if i == incarnation);
            follower.standing = match follower.standing {
                Standing::Out if may_join && is_near => Standing::Joining(facts.now),
                Standing::Joining(since) if !may_join || facts.now - since > JOIN_PATIENCE => {
                    Standing::Out
                }
                standing => standing,
            };
            let is_member = match follower.standing {
                Standing::InSync => !follower.has_fallen_behind(facts),
                Standing::Joining(_) => follower.progress.durable >= needed,
                Standing::Out | Standing::Proposed => false,
            };
            is_change |= is_member != (follower.standing == Standing::InSync);
            members.extend(is_member.then_some((follower.node, incarnation)));
        }
        if is_change && self.proposal.is_none() {
            for &(node, _) in &members {
                let standing = &mut self.get_mut(node).standing;
                if *standing != Standing::InSync {
                    *standing = Standing::Proposed;
                }
            }
            self.proposal = Some(members);
        }
        let is_unsettled = |follower: &Follower| match follower.standing {
            Standing::InSync => follower.goal.is_some(),
            _ => follower.is_heard(),
        };
        self.proposal.is_some() || self.list.iter().any(is_unsettled)
    }
}

impl Follower {
    fn is_heard(&self) -> bool {
        matches!(self.stream, Stream::Open(_))
    }

    /// Sets a new goal if it has reached the last. Returns whether that took little time.
    fn pursue(&mut self, facts: &Facts) -> bool {
        let durable = self.progress.durable;
        if durable >= facts.end {
            self.goal = None;
            return true;
        }
        if self.goal.is_some_and(|(offset, _)| durable < offset) {
            return false;
        }
        let reached = self.goal.replace((facts.end, facts.now));
        reached.is_some_and(|(_, set)| facts.now - set <= NEAR)
    }

    fn has_fallen_behind(&self, facts: &Facts) -> bool {
        let is_gone = match self.stream {
            Stream::Open(_) => false,
            Stream::SilentSince(since) => facts.now - since > facts.max_silence,
        };
        (self.goal).is_some_and(|(_, set)| is_gone || facts.now - set > facts.max_lag)
    }
}

#[cfg(test)]
mod tests;
