//! What nodes say on the controller listener, in version 1 of the peer protocol.
//!
//! The encoding numbers variants by position and does not name fields. So a released message never
//! changes: a new shape is a new variant at the end, sent only under a newer protocol version.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::Seed;
use crate::controller::leader::{QuorumView, VoterChange, VoterError};
use crate::controller::quorum::{Member, RaftAnswer, RaftCall, RaftId};
use crate::controller::{Request, Response};
use crate::metadata::{Address, Change, Image, NodeState};
use crate::model::{ClusterId, DirectoryId, Incarnation, NodeId};
use crate::runtime::unpinned;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// Absent until a new node has joined one.
    pub cluster: Option<ClusterId>,
    pub node: NodeId,
    /// Chosen at random by each start.
    pub process: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Call {
    Status,
    /// For the member with this id, which a node with another disk is not.
    Raft(RaftId, RaftCall),
    Beat(Beat),
    /// The number rises with each call of a process, so that one which it gave up on cannot take
    /// effect after a later one. Without requests, it asks how far the log is committed.
    Decide(u64, Arc<Vec<Request>>),
    /// Waits for what follows this many entries.
    Follow(u64),
    DescribeQuorum,
    ChangeVoters(VoterChange),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// Nothing was done. The call may be repeated, here or elsewhere.
    NotLeader,
    /// It may or may not take effect.
    Unknown,
    Status(Status),
    Raft(RaftAnswer),
    Beat(Result<Ack, Refusal>),
    /// With the number of entries after which an image holds the outcome.
    Decided(u64, Vec<Response>),
    /// With the number of entries that the image holds after them.
    Changes(u64, Vec<Change>),
    /// Likewise, in place of all that came before.
    Snapshot(u64, Packed),
    Quorum(QuorumView),
    VotersChanged(Result<(), VoterError>),
}

/// A whole image, encoded away from the controller's thread.
#[derive(Clone, Serialize, Deserialize)]
pub struct Packed(pub Vec<u8>);

/// What a controller knows without a quorum.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub hello: Hello,
    pub seat: Seat,
    pub seeds: Vec<Seed>,
    /// Neither its metadata log nor its data directories were ever part of a cluster.
    pub is_empty: bool,
    /// It is the active controller.
    pub leads: bool,
    pub leader: Option<Address>,
}

/// The place in the quorum that a controller has, or asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub id: RaftId,
    pub member: Member,
    pub wants_vote: bool,
}

/// A node's heartbeat. The first one is also its request to join.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Beat {
    pub cluster: Option<ClusterId>,
    pub seat: Option<Seat>,
    /// Those that it had before this start. They tell a restart from another node with its id.
    pub directories: Vec<DirectoryId>,
    /// Absent until it has registered, and for a node that is only a controller.
    pub incarnation: Option<Incarnation>,
    pub state: NodeState,
    pub applied: u64,
    pub features: BTreeMap<String, (i16, i16)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ack {
    /// From the sending of the heartbeat.
    pub lease: Duration,
    /// The lease counts only with an image of this many entries, which holds every fence so far.
    pub barrier: u64,
    /// The quorum's membership has caught up with the node's seat.
    pub is_seated: bool,
    pub controllers: Vec<Address>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Refusal {
    /// Passes by itself if the other process is gone.
    #[error(
        "another process with node.id={0} is alive in this cluster. Give each node an id of its own"
    )]
    Taken(NodeId),
    #[error("another process has registered with node.id={0}. Give each node an id of its own")]
    Replaced(NodeId),
    #[error("node {0} was unregistered. Start it again to bring it back")]
    Unregistered(NodeId),
    #[error(
        "this node's data is of cluster {theirs}, and the quorum is of cluster {ours}. Check \
         log.dirs and the controller.quorum settings"
    )]
    Cluster { theirs: ClusterId, ours: ClusterId },
    #[error(
        "the cluster uses level {1} of {0}, which this node does not support. Run a version of \
         Bobbin that does"
    )]
    Feature(String, i16),
}

impl Packed {
    pub async fn of(image: Arc<Image>) -> Self {
        let pack = move || postcard::to_stdvec(&Change::new(image.to_records()));
        Self(unpinned::blocking(pack).await.expect("plain data"))
    }

    pub async fn unpack(self) -> Option<Arc<Image>> {
        let unpack = move || {
            let mut image = Image::default();
            image
                .apply_change(postcard::from_bytes(&self.0).ok()?)
                .ok()?;
            Some(Arc::new(image))
        };
        unpinned::blocking(unpack).await
    }
}
