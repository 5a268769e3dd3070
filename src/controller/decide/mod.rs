//! The controller's decisions. No I/O and no clock: each reads an image and returns the
//! records that change it.

mod acls;
mod announce;
mod balance;
mod create;
mod delete;
mod directories;
mod draft;
mod drain;
mod elect;
mod features;
mod grow;
mod in_sync;
mod names;
mod nodes;
mod placement;
mod quotas;
mod reassign;
mod respread;
mod settings;
mod settle;
#[cfg(test)]
mod tests;
mod upkeep;
mod users;

use std::ops::Range;

pub use acls::{MAX_ACLS, TooManyAcls};
pub use announce::announce;
pub use create::{
    CreateError, Created, InvalidAssignment, MAX_PARTITIONS_PER_REQUEST, NewTopic,
    TooManyPartitions, default_replication_factor,
};
pub use delete::UnknownTopic;
pub use directories::DirectoryMoveError;
pub use elect::{ElectError, Election};
pub use features::{FeatureError, FeatureUpdate};
pub use grow::{GrowError, Grown, Growth};
pub use in_sync::InSyncProposal;
pub use names::{InvalidName, check_name};
pub use nodes::{RegisterError, Registration, UnregisterError};
pub use quotas::{QuotaChange, TooManyQuotas};
pub use reassign::ReassignError;
pub use settings::{AlterError, Alteration, Altered, Target};
pub use upkeep::Upkeep;
pub use users::{UserChange, UserError};

use super::request::{Request, Response};
use crate::config::Config;
use crate::metadata::{Image, Record};
use crate::model::{ProducerId, TopicId};

/// A core asks again when it has used this many; a restart skips what was left.
const PRODUCER_ID_BLOCK: i64 = 1000;

pub struct Decider<'a> {
    pub image: &'a Image,
    pub config: &'a Config,
}

/// The reply is true once the records are committed.
#[must_use]
pub struct Decision<T = ()> {
    pub records: Vec<Record>,
    pub reply: T,
}

impl<T> Decision<T> {
    /// For a request that may only ask what would happen.
    pub fn unless(mut self, validate_only: bool) -> Self {
        if validate_only {
            self.records.clear();
        }
        self
    }

    pub fn map<U>(self, wrap: impl FnOnce(T) -> U) -> Decision<U> {
        Decision {
            records: self.records,
            reply: wrap(self.reply),
        }
    }
}

impl Decider<'_> {
    pub fn decide(&self, request: Request) -> Decision<Response> {
        use {Request as Q, Response as A};
        match request {
            Q::Register(registration) => self.register(registration).map(A::Registered),
            Q::SetState(of, state) => self.set_state(of.node, of.incarnation, state).map(A::Done),
            Q::DirectoryFailed(caller, id) => self.fail_directory(caller, id).map(A::Done),
            Q::AlterInSync(caller, sets) => self.alter_in_sync(caller, &sets).map(A::Done),
            Q::ReplicaLost(caller, id, epoch) => self.replica_lost(caller, id, epoch).map(A::Done),
            Q::ConfirmRemoval(caller, gone) => self.confirm_removal(caller, &gone).map(A::Done),
            Q::FinishDirectoryMove(caller, id, directory, version) => {
                (self.finish_directory_move(caller, id, directory, version)).map(A::Done)
            }
            Q::AllocateProducerIds => self.allocate_producer_ids().map(A::ProducerIds),
            Q::CreateTopics {
                topics,
                validate_only,
            } => {
                let decision = self.create_topics(topics, TopicId::random);
                decision.unless(validate_only).map(A::Created)
            }
            Q::AddPartitions {
                growths,
                validate_only,
            } => {
                let decision = self.add_partitions(&growths);
                decision.unless(validate_only).map(A::Grown)
            }
            Q::AlterSettings {
                alterations,
                validate_only,
            } => {
                let decision = self.alter_settings(alterations);
                decision.unless(validate_only).map(A::Altered)
            }
            Q::CreateAcls(acls) => self.create_acls(acls).map(A::AclsCreated),
            Q::DeleteAcls(acls) => self.delete_acls(acls).map(A::Done),
            Q::AlterUsers(changes) => self.alter_users(changes).map(A::UsersAltered),
            Q::AddFirstUsers(users) => self.add_first_users(users).map(A::Done),
            Q::DeleteTopics(topics) => self.delete_topics(&topics).map(A::Deleted),
            Q::ElectLeaders(election, ids) => self.elect_leaders(election, &ids).map(A::Elected),
            Q::Reassign {
                targets,
                allow_replication_factor_change: allow,
            } => self.reassign(&targets, allow).map(A::Reassigned),
            Q::MoveToDirectory(node, moves) => self.move_to_directory(node, &moves).map(A::Moved),
            Q::AlterQuotas {
                changes,
                validate_only,
            } => {
                let decision = self.alter_quotas(changes);
                decision.unless(validate_only).map(A::QuotasAltered)
            }
            Q::UnregisterNode(node) => self.unregister_node(node).map(A::Unregistered),
            Q::UpdateFeatures {
                updates,
                validate_only,
            } => {
                let decision = self.update_features(&updates);
                decision.unless(validate_only).map(A::FeaturesUpdated)
            }
        }
    }

    pub fn allocate_producer_ids(&self) -> Decision<Range<i64>> {
        let start = self.image.next_producer_id().0;
        let end = start + PRODUCER_ID_BLOCK;
        Decision {
            records: vec![Record::NextProducerId(ProducerId(end))],
            reply: start..end,
        }
    }
}
