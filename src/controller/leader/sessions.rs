//! Which nodes are alive, as the active controller sees it. No I/O and no clock.
//!
//! Nothing here is stored: a new controller begins with a session for every node that the last one
//! may have given a lease.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::controller::Caller;
use crate::controller::net::message::{Beat, Refusal, Seat};
use crate::controller::net::service::Origin;
use crate::controller::quorum::Standing;
use crate::metadata::{Image, NodeState};
use crate::model::NodeId;

pub struct Sessions {
    /// The controller's own node, which is alive for as long as anything here runs.
    own: NodeId,
    timeout: Duration,
    /// At most one for each node id.
    all: BTreeMap<NodeId, Session>,
    /// Those whose fence is being committed. They get no lease meanwhile.
    fencing: BTreeSet<NodeId>,
}

pub struct Session {
    /// Absent once it has ended.
    deadline: Option<Instant>,
    /// An image of this many entries holds every fence of the node.
    barrier: u64,
    /// Absent until this controller has heard the node.
    pub holder: Option<Holder>,
}

pub struct Holder {
    process: u64,
    /// That of its last heartbeat, while it is open.
    connection: Option<u64>,
    serial: u64,
    pub beat: Beat,
    pub heard: Instant,
    /// The controller's own count of entries then.
    offered: u64,
    /// The last time at which the controller had nothing that the node is not known to have.
    pub caught_up: Option<Instant>,
}

impl Session {
    /// The node's last heartbeat, while its session lasts.
    pub fn live_beat(&self) -> Option<&Beat> {
        self.deadline
            .and(self.holder.as_ref())
            .map(|holder| &holder.beat)
    }

    pub fn is_caught_up(&self) -> bool {
        self.live_beat()
            .is_some_and(|beat| beat.applied >= self.barrier)
    }
}

impl Sessions {
    pub fn new(own: NodeId, timeout: Duration) -> Self {
        Self {
            own,
            timeout,
            all: BTreeMap::new(),
            fencing: BTreeSet::new(),
        }
    }

    /// Takes the node to be alive until `deadline`, unless it is heard.
    pub fn presume(&mut self, node: NodeId, deadline: Instant, applied: u64) {
        let session = Session {
            deadline: Some(deadline),
            barrier: applied,
            holder: None,
        };
        self.all.insert(node, session);
    }

    /// Gives the barrier for the node's lease. `applied` is the controller's own count.
    pub fn beat(
        &mut self,
        origin: Origin,
        beat: Beat,
        (image, standing, applied): (&Image, &Standing, u64),
        now: Instant,
    ) -> Result<u64, Refusal> {
        let (node, process) = (origin.hello.node, origin.hello.process);
        check_fit(node, &beat, image)?;
        let fresh = || Session {
            deadline: None,
            barrier: applied,
            holder: None,
        };
        let session = self.all.entry(node).or_insert_with(fresh);
        let known = session
            .holder
            .as_ref()
            .filter(|held| held.process == process);
        let serial = known.map(|held| held.serial);
        // The registered process needs no leave. Any other must show that the last one is gone.
        if known.is_none() && beat.incarnation.is_none() && session.deadline.is_some() {
            let registered = image.node(node).map(|known| &known.directories[..]);
            let had = |id| registered.unwrap_or_default().contains(id);
            let is_member = |seat: &Seat| standing.members.contains_key(&seat.id);
            let is_restart =
                beat.directories.iter().any(had) || beat.seat.as_ref().is_some_and(is_member);
            let is_connected = session
                .holder
                .as_ref()
                .is_some_and(|held| held.connection.is_some());
            if is_connected || !is_restart {
                return Err(Refusal::Taken(node));
            }
        }
        let caught_up = match known {
            _ if beat.applied >= applied => Some(now),
            Some(held) if beat.applied >= held.offered => Some(held.heard),
            _ => known.and_then(|held| held.caught_up),
        };
        session.deadline = Some(now + self.timeout);
        session.holder = Some(Holder {
            process,
            connection: Some(origin.connection),
            serial: serial.unwrap_or(0),
            beat,
            heard: now,
            offered: applied,
            caught_up,
        });
        Ok(if self.fencing.contains(&node) {
            u64::MAX
        } else {
            session.barrier
        })
    }

    /// Whether these requests come from the holder of the session, and after its earlier ones.
    pub fn admit(&mut self, origin: Origin, serial: u64) -> bool {
        let holder = self.holder(origin.hello.node);
        let holder =
            holder.filter(|held| held.process == origin.hello.process && held.serial <= serial);
        holder.map(|held| held.serial = serial).is_some()
    }

    /// Whether that was the connection of a node's heartbeats.
    pub fn closed(&mut self, origin: Origin) -> bool {
        let holder = self.holder(origin.hello.node);
        let holder = holder.filter(|held| held.connection == Some(origin.connection));
        holder.map(|held| held.connection = None).is_some()
    }

    fn holder(&mut self, node: NodeId) -> Option<&mut Holder> {
        self.all.get_mut(&node)?.holder.as_mut()
    }

    /// The nodes that have a session and no connection, and so may be dead.
    pub fn suspects(&self) -> impl Iterator<Item = NodeId> {
        let is_connected = |held: &Holder| held.connection.is_some();
        (self.others())
            .filter(move |(_, session)| !session.holder.as_ref().is_some_and(is_connected))
            .map(|(node, _)| node)
    }

    /// Ends the session of a node whose port refuses, unless it was heard since the attempt began.
    pub fn refused(&mut self, node: NodeId, tried: Instant) -> bool {
        let is_suspect = self.suspects().any(|suspect| suspect == node);
        let is_old = |held: &Holder| held.heard <= tried;
        let session = self.all.get_mut(&node).filter(|_| is_suspect);
        let session = session.filter(|session| session.holder.as_ref().is_none_or(is_old));
        session.map(|session| session.deadline = None).is_some()
    }

    /// The controller could not have heard anybody for this long.
    pub fn excuse(&mut self, lost: Duration, now: Instant) {
        for deadline in self
            .all
            .values_mut()
            .filter_map(|session| session.deadline.as_mut())
        {
            *deadline = (*deadline + lost).min(now + self.timeout);
        }
    }

    /// Ends the sessions of the silent nodes, and names them.
    pub fn expire(&mut self, now: Instant) -> Vec<NodeId> {
        let others = self.all.iter_mut().filter(|(node, _)| **node != self.own);
        let expire = |(&node, session): (&NodeId, &mut Session)| {
            session
                .deadline
                .take_if(|deadline| *deadline <= now)
                .map(|_| node)
        };
        others.filter_map(expire).collect()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.others()
            .filter_map(|(_, session)| session.deadline)
            .min()
    }

    fn others(&self) -> impl Iterator<Item = (NodeId, &Session)> {
        self.lasting().filter(|(node, _)| *node != self.own)
    }

    pub fn lasting(&self) -> impl Iterator<Item = (NodeId, &Session)> {
        let lasting = self
            .all
            .iter()
            .filter(|(_, session)| session.deadline.is_some());
        lasting.map(|(&node, session)| (node, session))
    }

    pub fn get(&self, node: NodeId) -> Option<&Session> {
        self.all.get(&node)
    }

    /// The changes of state that the image lacks.
    pub fn due(&self, image: &Image) -> Vec<(Caller, NodeState)> {
        let due = image.nodes().filter_map(|node| {
            let session = self.all.get(&node.id).filter(|s| s.deadline.is_some());
            let state = match session.map(|session| (session.live_beat(), session)) {
                None => NodeState::Fenced,
                Some((None, _)) => node.state,
                // A restart. If the node is all there is, its registration is soon enough.
                Some((Some(beat), _)) if beat.incarnation != Some(node.incarnation) => {
                    if image.nodes().len() == 1 && node.id == self.own {
                        node.state
                    } else {
                        NodeState::Fenced
                    }
                }
                // Only a node that has seen its fence may lead again, and not just to stop.
                Some((Some(beat), session)) if node.state == NodeState::Fenced => {
                    let is_fit = session.is_caught_up() && beat.state == NodeState::Active;
                    if is_fit {
                        NodeState::Active
                    } else {
                        node.state
                    }
                }
                Some((Some(beat), _)) => beat.state,
            };
            let caller = Caller {
                node: node.id,
                incarnation: node.incarnation,
            };
            (state != node.state).then_some((caller, state))
        });
        due.collect()
    }

    pub fn begin_fence(&mut self, node: NodeId) {
        self.fencing.insert(node);
    }

    /// The fences are in an image of `applied` entries, or will never be.
    pub fn end_fences(&mut self, applied: u64) {
        for node in std::mem::take(&mut self.fencing) {
            self.all
                .entry(node)
                .and_modify(|session| session.barrier = applied);
        }
    }
}

fn check_fit(node: NodeId, beat: &Beat, image: &Image) -> Result<(), Refusal> {
    let ours = image.cluster_id();
    if let Some(theirs) = beat.cluster.filter(|&theirs| theirs != ours) {
        return Err(Refusal::Cluster { theirs, ours });
    }
    for (name, level) in image.features() {
        let (lowest, highest) = beat.features.get(name).copied().unwrap_or_default();
        if !(lowest..=highest).contains(&level) {
            return Err(Refusal::Feature(name.to_owned(), level));
        }
    }
    match (beat.incarnation, image.node(node)) {
        (Some(_), None) => Err(Refusal::Unregistered(node)),
        (Some(own), Some(known)) if own != known.incarnation => Err(Refusal::Replaced(node)),
        _ => Ok(()),
    }
}
