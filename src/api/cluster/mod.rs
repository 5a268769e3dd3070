//! What the control-plane handlers of one core and listener share, on that core or off it.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use crate::config::Config;
use crate::controller::{ControllerHandle, InvalidName, Unanswered};
use crate::metadata::{Address, Image, Node, NodeState, Partition, Replica};
use crate::model::{BrokerId, CoreIndex, LogLimit, PartitionId};
use crate::runtime::now;

/// Clients retry at once, so a further warning within this time is dropped.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// Likewise a further line about a denial.
const DENIAL_INTERVAL: Duration = Duration::from_secs(1);

const UNANSWERED: &str = "The controller did not answer: its quorum is out of reach, or this node \
    is stopping. The change may or may not have been made.";

pub struct Cluster {
    pub(super) config: Arc<Config>,
    pub(super) controller: ControllerHandle,
    core: CoreIndex,
    listener: String,
    warnings: LogLimit,
    denials: LogLimit,
}

/// One core of one node, as a client of this listener reaches it.
pub(super) struct Broker<'a> {
    pub id: BrokerId,
    node: &'a Node,
    address: &'a Address,
}

impl Broker<'_> {
    pub fn host(&self) -> StrBytes {
        self.address.host.clone().into()
    }

    pub fn port(&self) -> i32 {
        self.address.port.into()
    }

    pub fn is_fenced(&self) -> bool {
        self.node.state == NodeState::Fenced
    }

    pub fn rack(&self) -> StrBytes {
        self.node.advertised_rack().into_owned().into()
    }
}

impl Cluster {
    pub fn new(
        config: Arc<Config>,
        controller: ControllerHandle,
        core: CoreIndex,
        listener_name: impl Into<String>,
    ) -> Self {
        Self {
            config,
            controller,
            core,
            listener: listener_name.into(),
            warnings: LogLimit::new(WARNING_INTERVAL),
            denials: LogLimit::new(DENIAL_INTERVAL),
        }
    }

    pub fn listener(&self) -> &str {
        &self.listener
    }

    pub async fn until_unfenced(&self) {
        let is_unfenced = |node: &Arc<Node>| node.state != NodeState::Fenced;
        let holds = |image: &Arc<Image>| image.node(self.config.node_id).is_some_and(is_unfenced);
        drop(self.controller.images().wait_for(holds).await);
    }

    /// Whom clients are told to send admin requests. Any listed broker will do, so if possible the
    /// one that they asked.
    pub(super) fn controller_id(&self, image: &Image) -> BrokerId {
        let own = BrokerId::of(self.config.node_id, self.core);
        let listed = || self.brokers(image).map(|broker| broker.id);
        (listed().find(|&id| id == own).or_else(|| listed().next())).unwrap_or(BrokerId(-1))
    }

    /// Those that clients may use: by node, then by core.
    pub(super) fn brokers<'a>(&'a self, image: &'a Image) -> impl Iterator<Item = Broker<'a>> {
        (self.registered_brokers(image)).filter(|broker| !broker.is_fenced())
    }

    /// Whether the broker is one of [`Self::brokers`].
    pub(super) fn lists(&self, image: &Image, broker: BrokerId) -> bool {
        image.broker(broker).is_some_and(|(node, core)| {
            node.state != NodeState::Fenced && node.address(&self.listener, core).is_some()
        })
    }

    /// The replicas that a client of this listener could not read from.
    pub(super) fn offline_replicas(
        &self,
        image: &Image,
        partition: &Partition,
    ) -> impl Iterator<Item = BrokerId> {
        let is_offline = |replica: &&Replica| {
            !self.lists(image, replica.broker())
                || !image.is_online(replica)
                || partition.lost.contains(&replica.node)
        };
        (partition.replicas.iter().filter(is_offline)).map(Replica::broker)
    }

    /// With those of fenced nodes.
    pub(super) fn registered_brokers<'a>(
        &'a self,
        image: &'a Image,
    ) -> impl Iterator<Item = Broker<'a>> {
        image.nodes().flat_map(move |node| {
            node.cores().filter_map(move |core| {
                let id = BrokerId::of(node.id, core);
                let address = node.address(&self.listener, core)?;
                Some(Broker { id, node, address })
            })
        })
    }

    /// For names that a request to the controller is made from: they may have been given through
    /// another node a moment ago.
    pub(super) async fn fresh_image(&self) -> Result<Arc<Image>, Unanswered> {
        // Even an empty request returns only once this node's image is as new as the controller's.
        self.controller.delete_topics(Vec::new()).await?;
        Ok(self.controller.image())
    }

    /// For a refusal whose reply has no room for the cause.
    pub fn warn(&self, message: &str) {
        if self.warnings.admit(now()).is_some() {
            tracing::warn!("{message}");
        }
    }

    pub(super) fn may_log_denial(&self) -> bool {
        self.denials.admit(now()).is_some()
    }
}

pub(super) fn find_partition(
    image: &Image,
    topic: &str,
    index: i32,
) -> Result<PartitionId, Refusal> {
    let topic = image.topic(topic).ok_or_else(Refusal::unknown_topic)?;
    if topic.partition(index).is_none() {
        let message = format!(
            "The topic has partitions 0 to {}.",
            topic.partitions.len() - 1
        );
        return Err(Refusal::new(
            ResponseError::UnknownTopicOrPartition,
            message,
        ));
    }
    let topic = topic.id;
    Ok(PartitionId { topic, index })
}

/// An error code and the words that go with it.
#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub code: i16,
    pub message: StrBytes,
}

impl Refusal {
    pub fn new(error: ResponseError, message: impl ToString) -> Self {
        Self {
            code: error.code(),
            message: message.to_string().into(),
        }
    }

    /// The error code and the message of a reply.
    pub fn fields(outcome: Result<(), Self>) -> (i16, Option<StrBytes>) {
        outcome.map_or_else(
            |refusal| (refusal.code, Some(refusal.message)),
            |()| (0, None),
        )
    }

    /// [`Unanswered`], for the requests whose clients do not look for the controller.
    pub fn timed_out() -> Self {
        Self::new(ResponseError::RequestTimedOut, UNANSWERED)
    }

    pub fn unknown_topic() -> Self {
        Self::new(
            ResponseError::UnknownTopicOrPartition,
            "No topic has this name.",
        )
    }
}

impl From<InvalidName> for Refusal {
    fn from(error: InvalidName) -> Self {
        Self::new(ResponseError::InvalidTopicException, error)
    }
}

impl From<Unanswered> for Refusal {
    /// Clients look for the controller again, and retry.
    fn from(_: Unanswered) -> Self {
        Self::new(ResponseError::NotController, UNANSWERED)
    }
}
