//! Cluster decisions and the quorum, on one unpinned thread that is mostly idle.
//!
//! Every node runs `member/`, which reports to the active controller and passes requests on to it.
//! A node with the controller role also keeps the metadata log in `quorum/`, and runs `leader/`
//! while it leads. There `decide/` turns requests into records. `net/` connects the nodes.

#[cfg(test)]
mod alone;
mod decide;
mod feed;
mod handle;
mod home;
mod hub;
mod leader;
mod lease;
mod member;
mod net;
mod presence;
mod quorum;
mod request;
mod task;
#[cfg(test)]
mod tests;
mod thread;

#[cfg(test)]
pub use alone::Controller;
pub use decide::{
    AlterError, Alteration, CreateError, Decider, Decision, DirectoryMoveError, ElectError,
    Election, FeatureError, FeatureUpdate, GrowError, Growth, InSyncProposal, InvalidAssignment,
    InvalidName, MAX_PARTITIONS_PER_REQUEST, NewTopic, ReassignError, RegisterError, Registration,
    Target, TooManyPartitions, UnknownTopic, UnregisterError, Upkeep, UserChange, UserError,
    check_name, default_replication_factor,
};
pub use decide::{MAX_ACLS, TooManyAcls};
pub use decide::{QuotaChange, TooManyQuotas};
pub use handle::{ControllerHandle, Unanswered};
pub use home::Home;
pub use leader::{QuorumView, ReplicaView, VoterChange, VoterError};
pub use lease::Lease;
pub use net::message;
pub use quorum::{DIRECTORY as METADATA_DIRECTORY, FileError, QuorumError};
pub use request::{Caller, Request, Response};
pub use task::{ControllerError, ControllerTask, Site};
pub use thread::ControllerThread;

/// With this many requests waiting, a further one waits in its caller.
const MAX_QUEUED_REQUESTS: usize = 256;
