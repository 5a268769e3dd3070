//! What the controller can be asked, and its answers. Any node can forward these, so they are part
//! of the messages between nodes: a released variant never changes, and new ones go at the end.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::decide::{
    Alteration, Altered, Created, DirectoryMoveError, ElectError, Election, FeatureError,
    FeatureUpdate, Grown, Growth, InSyncProposal, NewTopic, ReassignError, RegisterError,
    Registration, TooManyAcls, UnknownTopic, UnregisterError, UserChange, UserError,
};
use super::decide::{QuotaChange, TooManyQuotas};
use crate::metadata::{NodeState, RemovedReplica, User};
use crate::model::acl::Acl;
use crate::model::{
    BrokerId, DirectoryId, Incarnation, LeaderEpoch, NodeId, PartitionId, PartitionVersion, TopicId,
};

/// The node that speaks of itself. It is ignored once that node has registered again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub node: NodeId,
    pub incarnation: Incarnation,
}

/// `ControllerHandle` describes each. It has no `Debug`, since a setting may be a secret.
#[derive(Clone, Serialize, Deserialize)]
pub enum Request {
    Register(Registration),
    SetState(Caller, NodeState),
    DirectoryFailed(Caller, DirectoryId),
    AlterInSync(Caller, Vec<InSyncProposal>),
    ReplicaLost(Caller, PartitionId, LeaderEpoch),
    ConfirmRemoval(Caller, Vec<(TopicId, RemovedReplica)>),
    FinishDirectoryMove(Caller, PartitionId, DirectoryId, PartitionVersion),
    AllocateProducerIds,
    CreateTopics {
        topics: Vec<NewTopic>,
        validate_only: bool,
    },
    AddPartitions {
        growths: Vec<Growth>,
        validate_only: bool,
    },
    AlterSettings {
        alterations: Vec<Alteration>,
        validate_only: bool,
    },
    DeleteTopics(Vec<TopicId>),
    ElectLeaders(Election, Vec<PartitionId>),
    Reassign {
        targets: Vec<(PartitionId, Option<Vec<BrokerId>>)>,
        allow_replication_factor_change: bool,
    },
    MoveToDirectory(NodeId, Vec<(PartitionId, DirectoryId)>),
    UnregisterNode(NodeId),
    UpdateFeatures {
        updates: Vec<FeatureUpdate>,
        validate_only: bool,
    },
    CreateAcls(Vec<Arc<Acl>>),
    DeleteAcls(Vec<Arc<Acl>>),
    AlterQuotas {
        changes: Vec<QuotaChange>,
        validate_only: bool,
    },
    AlterUsers(Vec<UserChange>),
    AddFirstUsers(BTreeMap<String, User>),
}

/// Lists are in the order of the request's.
#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    Done(()),
    Registered(Result<Incarnation, RegisterError>),
    ProducerIds(Range<i64>),
    Created(Created),
    Grown(Grown),
    Altered(Altered),
    Deleted(Vec<Result<(), UnknownTopic>>),
    Elected(Vec<Result<(), ElectError>>),
    Reassigned(Vec<Result<(), ReassignError>>),
    Moved(Vec<Result<(), DirectoryMoveError>>),
    Unregistered(Result<(), UnregisterError>),
    FeaturesUpdated(Result<(), FeatureError>),
    AclsCreated(Vec<Result<(), TooManyAcls>>),
    QuotasAltered(Vec<Result<(), TooManyQuotas>>),
    UsersAltered(Vec<Result<(), UserError>>),
}
