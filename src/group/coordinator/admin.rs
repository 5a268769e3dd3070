//! Listing, describing and deleting groups.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{consumer_group_describe_response, describe_groups_response};

use super::{Coordinator, Kind};
use crate::group::{Name, Refusal, World, embedded};

pub(super) fn not_found(id: &str) -> Refusal {
    let message = format!("Group {id:.1000} not found.");
    Refusal::new(ResponseError::GroupIdNotFound, message)
}

/// Clients take this code as the sign to try the other protocol's request.
pub(super) fn other_kind(id: &str, wanted: &str) -> Refusal {
    let message = format!("Group {id:.1000} is not a {wanted} group.");
    Refusal::new(ResponseError::GroupIdNotFound, message)
}

impl Coordinator {
    pub fn list(&self) -> impl Iterator<Item = ListedGroup> {
        self.groups.iter().map(|(id, group)| {
            let (kind, protocol_type, state) = match &group.kind {
                Kind::Classic(group) => {
                    ("classic", group.protocol_type.clone(), group.state_name())
                }
                Kind::Consumer(group) => {
                    ("consumer", embedded::CONSUMER.into(), group.state_name())
                }
            };
            ListedGroup::default()
                .with_group_id(id.clone().into())
                .with_protocol_type(protocol_type)
                .with_group_state(state.into())
                .with_group_type(kind.into())
        })
    }

    pub fn describe_classic(
        &self,
        id: &Name,
    ) -> Result<describe_groups_response::DescribedGroup, Refusal> {
        match &self.groups.get(id).ok_or_else(|| not_found(id))?.kind {
            Kind::Classic(group) => Ok(group.describe()),
            Kind::Consumer(_) => Err(other_kind(id, "classic")),
        }
    }

    pub fn describe_consumer(
        &self,
        world: World,
        id: &Name,
    ) -> Result<consumer_group_describe_response::DescribedGroup, Refusal> {
        match &self.groups.get(id).ok_or_else(|| not_found(id))?.kind {
            Kind::Consumer(group) => Ok(group.describe(world)),
            Kind::Classic(_) => Err(other_kind(id, "consumer")),
        }
    }

    /// Deletes a step's worth of the offsets of a group that [`Self::delete`] would delete, if it
    /// has more than that. Returns whether it did.
    pub fn shed(&mut self, world: World, id: &Name) -> bool {
        let visited = self.visit(world, id, |group, step| {
            group.kind.is_empty() && group.offsets.shed(step)
        });
        visited.unwrap_or(false)
    }

    pub fn delete(&mut self, world: World, id: &Name) -> Result<(), ResponseError> {
        let visited = self.visit(world, id, |group, step| {
            if !group.kind.is_empty() {
                return Err(ResponseError::NonEmptyGroup);
            }
            group.offsets.delete_all(step);
            group.erase_membership(step);
            Ok(())
        });
        visited.unwrap_or(Err(ResponseError::GroupIdNotFound))
    }
}
