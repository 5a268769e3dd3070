//! The resources that the config APIs name.

use kafka_protocol::ResponseError;

use super::access::Access;
use super::cluster::{Cluster, Refusal};
use crate::config::Shown;
use crate::controller::Target;
use crate::metadata::{Image, Resource};
use crate::model::{BrokerId, NodeId};
use crate::security::acl::{self, Operation};

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const BROKER_LOGGER: i8 = 8;
pub const CLIENT_METRICS: i8 = 16;
pub const GROUP: i8 = 32;

pub const TYPES: [i8; 5] = [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP];

pub enum Named {
    /// Its settings are in the metadata.
    Stored(Target),
    /// Those of this node.
    Loggers,
}

pub fn invalid(message: impl ToString) -> Refusal {
    Refusal::new(ResponseError::InvalidRequest, message)
}

pub fn unknown_type(kind: i8) -> Refusal {
    invalid(format!("The resource type {kind} is unknown."))
}

/// Checks the right that goes with the resource's type.
pub fn require(access: &Access, operation: Operation, kind: i8, name: &str) -> Result<(), Refusal> {
    let resource = match kind {
        TOPIC => acl::Resource::Topic(name),
        GROUP => acl::Resource::Group(name),
        BROKER | BROKER_LOGGER | CLIENT_METRICS => acl::Resource::Cluster,
        _ => return Err(unknown_type(kind)),
    };
    Ok(access.require(operation, resource)?)
}

pub fn parse(cluster: &Cluster, image: &Image, kind: i8, name: &str) -> Result<Named, Refusal> {
    let target = match (kind, name) {
        (TOPIC, _) => Target::Topic(name.into()),
        (BROKER, "") => Target::Cluster,
        (BROKER, _) => Target::Node(node(image, name)?),
        (BROKER_LOGGER, _) => return loggers(cluster, node(image, name)?),
        (GROUP, "") => return Err(invalid("A group's name cannot be empty.")),
        (GROUP, _) => Target::Group(name.into()),
        (CLIENT_METRICS, _) => return Err(invalid("Client metrics are not offered.")),
        _ => return Err(unknown_type(kind)),
    };
    Ok(Named::Stored(target))
}

/// The id of any of a node's cores names the node. So does that of an unregistered node while it
/// has settings to remove.
fn node(image: &Image, name: &str) -> Result<NodeId, Refusal> {
    let not_a_number = |_| {
        invalid(format!(
            "The broker id '{}' is not an integer.",
            Shown(name)
        ))
    };
    let id = BrokerId(name.parse().map_err(not_a_number)?);
    let is_remembered =
        |node| image.node(node).is_none() && !image.settings(&Resource::Node(node)).is_empty();
    match id.split() {
        Some((node, _)) if image.broker(id).is_some() || is_remembered(node) => Ok(node),
        _ => Err(invalid(format!(
            "Broker {id} is not a core of any registered node."
        ))),
    }
}

fn loggers(cluster: &Cluster, node: NodeId) -> Result<Named, Refusal> {
    let own = cluster.config.node_id;
    if node != own {
        return Err(invalid(format!(
            "Only node {node} has its loggers, and node {own} got the request."
        )));
    }
    Ok(Named::Loggers)
}
