//! The quorum as an operator is told it.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::sessions::Holder;
use super::{Office, directory_of};
use crate::controller::net::message::Answer;
use crate::metadata::Address;
use crate::model::{DirectoryId, NodeId};
use crate::runtime::now;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QuorumView {
    pub leader: NodeId,
    pub term: u64,
    /// How many entries are committed.
    pub high_watermark: u64,
    /// The voters, and the other nodes that are running, by node id.
    pub replicas: Vec<ReplicaView>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplicaView {
    pub node: NodeId,
    pub is_voter: bool,
    /// Absent without a metadata log, like the address.
    pub directory: Option<DirectoryId>,
    pub address: Option<Address>,
    pub log_end: u64,
    /// How long ago this controller last heard it, if it has.
    pub silence: Option<Duration>,
    /// How long ago it last had all that was committed.
    pub behind: Option<Duration>,
}

impl Office {
    pub fn describe(&self) -> Answer {
        if !self.is_upheld() {
            return Answer::NotLeader;
        }
        let (standing, sessions, ends) = (
            self.quorum.standing(),
            self.sessions(),
            self.quorum.log_ends(),
        );
        let (leader, high_watermark) = (self.config.node_id, self.feed.applied());
        let ago = |node, time: fn(&Holder) -> Option<Instant>| match node == leader {
            true => Some(Duration::ZERO),
            false => Some(now() - time(sessions.get(node)?.holder.as_ref()?)?),
        };
        let silence = |node| ago(node, |holder| Some(holder.heard));
        let behind = |node| ago(node, |holder| holder.caught_up);
        let members = standing.members.iter().map(|(&id, member)| ReplicaView {
            node: member.node,
            is_voter: standing.voters.contains(&id),
            directory: Some(directory_of(id)),
            address: standing.addresses.get(&id).cloned(),
            log_end: ends.get(&id).copied().unwrap_or(0),
            silence: silence(member.node),
            behind: behind(member.node),
        });
        let brokers = sessions.lasting().filter_map(|(node, session)| {
            let beat = session.live_beat().filter(|beat| beat.seat.is_none())?;
            Some(ReplicaView {
                node,
                is_voter: false,
                directory: None,
                address: None,
                log_end: beat.applied,
                silence: silence(node),
                behind: behind(node),
            })
        });
        let mut replicas: Vec<_> = members.chain(brokers).collect();
        replicas.sort_by_key(|replica| replica.node);
        Answer::Quorum(QuorumView {
            leader,
            term: self.term,
            high_watermark,
            replicas,
        })
    }
}
