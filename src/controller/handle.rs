//! How other threads ask the controller for a change. Works on any executor.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};

use super::decide::{
    Alteration, Altered, Created, DirectoryMoveError, ElectError, Election, FeatureError,
    FeatureUpdate, Grown, Growth, InSyncProposal, NewTopic, ReassignError, RegisterError,
    Registration, TooManyAcls, UnknownTopic, UnregisterError, UserChange, UserError,
};
use super::decide::{QuotaChange, TooManyQuotas};
use super::presence::Presence;
use super::request::{Caller, Request, Response};
use crate::config::Config;
use crate::metadata::{Image, RemovedReplica, User};
use crate::model::acl::Acl;
use crate::model::{
    BrokerId, DirectoryId, Incarnation, LeaderEpoch, NodeId, PartitionId, PartitionVersion, TopicId,
};
use crate::security::sasl::server::Logins;
use crate::security::tls::NodeTls;

/// The node is stopping, or no quorum answered in time. The change may or may not be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the controller did not answer")]
pub struct Unanswered;

pub(super) type Asked = (Request, oneshot::Sender<Response>);

/// Asks, and unpacks the kind of response that belongs to the request.
macro_rules! ask {
    ($handle:ident, $request:expr, $kind:ident) => {
        match $handle.ask($request).await? {
            Response::$kind(answer) => Ok(answer),
            _ => Err(Unanswered),
        }
    };
}

/// Each change returns once it is durable and an image that holds it is published. Changes that
/// wait at the same time share one commit. Answers are in the order of what was asked.
#[derive(Clone)]
pub struct ControllerHandle {
    pub(super) config: Arc<Config>,
    /// The controller's connections and the cores' have it in common.
    pub tls: Arc<NodeTls>,
    pub logins: Arc<Logins>,
    pub(super) presence: Presence,
    requests: mpsc::Sender<Asked>,
    images: watch::Receiver<Arc<Image>>,
}

impl ControllerHandle {
    pub(super) fn new(
        config: Arc<Config>,
        tls: Arc<NodeTls>,
        logins: Arc<Logins>,
        presence: Presence,
        requests: mpsc::Sender<Asked>,
        images: watch::Receiver<Arc<Image>>,
    ) -> Self {
        Self {
            config,
            tls,
            logins,
            presence,
            requests,
            images,
        }
    }

    /// The latest image.
    pub fn image(&self) -> Arc<Image> {
        self.images.borrow().clone()
    }

    /// Every new image, or the latest for a slow reader. Closes when the controller stops or fails.
    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.images.clone()
    }

    /// This node, as it last registered through any clone of this handle.
    pub fn caller(&self) -> Caller {
        Caller {
            node: self.config.node_id,
            incarnation: self.presence.wish.borrow().incarnation.unwrap_or_default(),
        }
    }

    /// Announces this node, which is fenced afterwards. Every start calls it before it appends,
    /// and not again once it is answered.
    pub async fn register(
        &self,
        registration: Registration,
    ) -> Result<Result<Incarnation, RegisterError>, Unanswered> {
        let registered = ask!(self, Request::Register(registration), Registered)?;
        let note = |&given: &_| {
            self.presence
                .wish
                .send_modify(|wish| wish.incarnation = Some(given))
        };
        Ok(registered.inspect(note))
    }

    /// Takes the directory's replicas offline until the node registers again.
    pub async fn directory_failed(&self, directory: DirectoryId) -> Result<(), Unanswered> {
        let request = Request::DirectoryFailed(self.caller(), directory);
        ask!(self, request, Done)
    }

    /// A proposal that names the current leader, epoch and version always ends that version,
    /// whether or not it is accepted. The image shows which.
    pub async fn alter_in_sync(&self, proposals: Vec<InSyncProposal>) -> Result<(), Unanswered> {
        ask!(self, Request::AlterInSync(self.caller(), proposals), Done)
    }

    /// Says that this node's log is missing or damaged. It counts only in that epoch, so that a
    /// late copy cannot take out the rebuilt replica.
    pub async fn replica_lost(
        &self,
        id: PartitionId,
        epoch: LeaderEpoch,
    ) -> Result<(), Unanswered> {
        ask!(self, Request::ReplicaLost(self.caller(), id, epoch), Done)
    }

    /// Says that these, of what [`Image::removals`] lists for this node, are durably removed.
    pub async fn confirm_removal(
        &self,
        removed: Vec<(TopicId, RemovedReplica)>,
    ) -> Result<(), Unanswered> {
        ask!(self, Request::ConfirmRemoval(self.caller(), removed), Done)
    }

    /// Says that the copy in `directory` is complete. It always ends `version`; if that was the
    /// current one, the copy becomes the replica and the old one is listed for removal.
    pub async fn finish_directory_move(
        &self,
        partition: PartitionId,
        directory: DirectoryId,
        version: PartitionVersion,
    ) -> Result<(), Unanswered> {
        let request = Request::FinishDirectoryMove(self.caller(), partition, directory, version);
        ask!(self, request, Done)
    }

    /// A block of producer ids that nobody else ever gets.
    pub async fn allocate_producer_ids(&self) -> Result<Range<i64>, Unanswered> {
        ask!(self, Request::AllocateProducerIds, ProducerIds)
    }

    pub async fn create_topics(
        &self,
        topics: Vec<NewTopic>,
        validate_only: bool,
    ) -> Result<Created, Unanswered> {
        let request = Request::CreateTopics {
            topics,
            validate_only,
        };
        ask!(self, request, Created)
    }

    pub async fn add_partitions(
        &self,
        growths: Vec<Growth>,
        validate_only: bool,
    ) -> Result<Grown, Unanswered> {
        let request = Request::AddPartitions {
            growths,
            validate_only,
        };
        ask!(self, request, Grown)
    }

    pub async fn alter_settings(
        &self,
        alterations: Vec<Alteration>,
        validate_only: bool,
    ) -> Result<Altered, Unanswered> {
        let request = Request::AlterSettings {
            alterations,
            validate_only,
        };
        ask!(self, request, Altered)
    }

    pub async fn alter_quotas(
        &self,
        changes: Vec<QuotaChange>,
        validate_only: bool,
    ) -> Result<Vec<Result<(), TooManyQuotas>>, Unanswered> {
        let request = Request::AlterQuotas {
            changes,
            validate_only,
        };
        ask!(self, request, QuotasAltered)
    }

    pub async fn delete_topics(
        &self,
        topics: Vec<TopicId>,
    ) -> Result<Vec<Result<(), UnknownTopic>>, Unanswered> {
        ask!(self, Request::DeleteTopics(topics), Deleted)
    }

    pub async fn create_acls(
        &self,
        acls: Vec<Arc<Acl>>,
    ) -> Result<Vec<Result<(), TooManyAcls>>, Unanswered> {
        ask!(self, Request::CreateAcls(acls), AclsCreated)
    }

    pub async fn delete_acls(&self, acls: Vec<Arc<Acl>>) -> Result<(), Unanswered> {
        ask!(self, Request::DeleteAcls(acls), Done)
    }

    pub async fn elect_leaders(
        &self,
        election: Election,
        partitions: Vec<PartitionId>,
    ) -> Result<Vec<Result<(), ElectError>>, Unanswered> {
        ask!(self, Request::ElectLeaders(election, partitions), Elected)
    }

    /// Gives each partition these brokers, or with `None` cancels its reassignment.
    pub async fn reassign(
        &self,
        targets: Vec<(PartitionId, Option<Vec<BrokerId>>)>,
        allow_replication_factor_change: bool,
    ) -> Result<Vec<Result<(), ReassignError>>, Unanswered> {
        let request = Request::Reassign {
            targets,
            allow_replication_factor_change,
        };
        ask!(self, request, Reassigned)
    }

    /// Starts to move this node's replicas. Naming a replica's own directory cancels its move.
    pub async fn move_to_directory(
        &self,
        moves: Vec<(PartitionId, DirectoryId)>,
    ) -> Result<Vec<Result<(), DirectoryMoveError>>, Unanswered> {
        let request = Request::MoveToDirectory(self.config.node_id, moves);
        ask!(self, request, Moved)
    }

    pub async fn alter_users(
        &self,
        changes: Vec<UserChange>,
    ) -> Result<Vec<Result<(), UserError>>, Unanswered> {
        ask!(self, Request::AlterUsers(changes), UsersAltered)
    }

    /// Creates those of a file's users whose names are new to the cluster.
    pub async fn add_first_users(&self, users: BTreeMap<String, User>) -> Result<(), Unanswered> {
        ask!(self, Request::AddFirstUsers(users), Done)
    }

    pub async fn unregister_node(
        &self,
        node: NodeId,
    ) -> Result<Result<(), UnregisterError>, Unanswered> {
        ask!(self, Request::UnregisterNode(node), Unregistered)
    }

    /// Makes all the updates or none.
    pub async fn update_features(
        &self,
        updates: Vec<FeatureUpdate>,
        validate_only: bool,
    ) -> Result<Result<(), FeatureError>, Unanswered> {
        let request = Request::UpdateFeatures {
            updates,
            validate_only,
        };
        ask!(self, request, FeaturesUpdated)
    }

    async fn ask(&self, request: Request) -> Result<Response, Unanswered> {
        let (reply, answer) = oneshot::channel();
        let sent = self.requests.send((request, reply)).await;
        sent.map_err(|_| Unanswered)?;
        answer.await.map_err(|_| Unanswered)
    }
}
