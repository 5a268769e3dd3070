//! What the sender of one request may do, by the ACLs as they are when it begins to run. It can
//! leave the core with its request.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::Request;

use super::cluster::{Cluster, Refusal};
use super::{Caller, Context};
use crate::config::Shown;
use crate::metadata::{Acls, Image};
use crate::metrics::CoreMetrics;
use crate::protocol::TopicRef;
use crate::security::acl::{Operation, Resource, ResourceType, Rights, Subject};
use crate::security::{Identity, Principal};

/// Empty without an authorizer.
pub(super) struct Access(Option<Checked>);

struct Checked {
    identity: Identity,
    acls: Arc<Acls>,
    cluster: Arc<Cluster>,
    metrics: Arc<CoreMetrics>,
}

/// A denial that has been counted and logged.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("Authorization failed: this takes the operation {0:?} on the resource of type {1:?}.")]
pub(super) struct Denied(Operation, ResourceType);

/// A request that is refused as a whole, unless its sender has a right on the cluster.
pub(super) trait Refuse: Request {
    fn refuse(self, refusal: Refusal, version: i16) -> Self::Response;
}

impl Access {
    #[cfg(test)]
    pub const UNRESTRICTED: Self = Self(None);

    pub fn new(context: &Context, caller: &Caller) -> Self {
        let shard = &context.shard;
        Self(shard.config.acl.is_some().then(|| Checked {
            identity: caller.identity().clone(),
            acls: shard.image().acls().clone(),
            cluster: context.cluster.clone(),
            metrics: shard.metrics.clone(),
        }))
    }

    fn subject(&self) -> Option<Subject<'_>> {
        let checked = self.0.as_ref()?;
        Subject::new(&checked.cluster.config, &checked.acls, &checked.identity)
    }

    /// `None` without an authorizer.
    pub fn principal(&self) -> Option<Principal> {
        (self.0.as_ref()).map(|checked| checked.identity.principal.clone())
    }

    pub fn rights(&self, resource: Resource) -> Rights {
        self.subject().map_or(Rights::ALL, |s| s.rights(resource))
    }

    /// For filtering a list, and for a right that another can stand in for: it leaves no trace.
    pub fn allows(&self, operation: Operation, resource: Resource) -> bool {
        self.rights(resource).has(operation)
    }

    /// For what the client has asked for by name.
    pub fn require(&self, operation: Operation, resource: Resource) -> Result<(), Denied> {
        let Some(checked) = (self.0.as_ref()).filter(|_| !self.allows(operation, resource)) else {
            return Ok(());
        };
        let (kind, name) = resource.parts();
        checked.metrics.authorization_denials.add_from_any_thread(1);
        if checked.cluster.may_log_denial() {
            let (Identity { principal, host }, name) = (&checked.identity, Shown(name));
            tracing::info!("Denied {operation:?} on {kind:?} '{name}' to {principal} from {host}");
        }
        Err(Denied(operation, kind))
    }

    /// An id that `image` lacks is refused too, since its topic may appear before it is used.
    pub fn require_topic(
        &self,
        operation: Operation,
        image: &Image,
        topic: TopicRef,
    ) -> Result<(), ResponseError> {
        let name = match topic {
            _ if self.0.is_none() => return Ok(()),
            TopicRef::Name(name) => name,
            TopicRef::Id(id) => &(image.topic_by_id(id).ok_or(ResponseError::UnknownTopicId)?).name,
        };
        Ok(self.require(operation, Resource::Topic(name))?)
    }

    /// For a new topic, on which `Create` can also be given for the whole cluster.
    pub fn require_creation(&self, topic: &str) -> Result<(), Denied> {
        match self.allows(Operation::Create, Resource::Cluster) {
            true => Ok(()),
            false => self.require(Operation::Create, Resource::Topic(topic)),
        }
    }

    /// For a producer id without a transactional id.
    pub fn require_idempotence(&self) -> Result<(), Denied> {
        match self.subject().is_none_or(Subject::may_write_to_some_topic) {
            true => Ok(()),
            false => self.require(Operation::IdempotentWrite, Resource::Cluster),
        }
    }

    /// For a reply's field of authorized operations.
    pub fn operations(&self, resource: Resource) -> i32 {
        let rights = self.rights(resource);
        match resource {
            Resource::Cluster if !rights.has(Operation::Describe) => 0,
            _ => rights.field_for(resource),
        }
    }
}

impl From<Denied> for ResponseError {
    fn from(Denied(_, kind): Denied) -> Self {
        match kind {
            ResourceType::Topic => Self::TopicAuthorizationFailed,
            ResourceType::Group => Self::GroupAuthorizationFailed,
            ResourceType::TransactionalId => Self::TransactionalIdAuthorizationFailed,
            _ => Self::ClusterAuthorizationFailed,
        }
    }
}

impl From<Denied> for Refusal {
    fn from(denied: Denied) -> Self {
        Self::new(denied.into(), denied)
    }
}

impl From<Denied> for crate::group::Refusal {
    fn from(denied: Denied) -> Self {
        ResponseError::from(denied).into()
    }
}
