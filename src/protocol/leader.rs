//! The hints with which Produce and Fetch replies send a client to a partition's leader.

use super::writer::Writer;
use crate::model::{BrokerId, LeaderEpoch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CurrentLeader {
    pub id: BrokerId,
    pub epoch: LeaderEpoch,
}

impl CurrentLeader {
    pub(super) fn write(self, writer: &mut Writer<'_>) {
        writer.i32(self.id.0);
        writer.i32(self.epoch.0);
        writer.tagged_fields(0);
    }
}

/// The address of a broker that a [`CurrentLeader`] names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeEndpoint {
    pub id: BrokerId,
    pub host: String,
    pub port: u16,
    pub rack: Option<String>,
}

/// Ends a reply. In both APIs the endpoints are its only tagged field.
#[inline]
pub(super) fn write_endpoints(writer: &mut Writer<'_>, endpoints: &[NodeEndpoint]) {
    if endpoints.is_empty() {
        return writer.tagged_fields(0);
    }
    writer.tagged_fields(1);
    writer.tagged_field(0, |writer| {
        writer.length(Some(endpoints.len()));
        for endpoint in endpoints {
            writer.i32(endpoint.id.0);
            writer.string(Some(&endpoint.host));
            writer.i32(endpoint.port.into());
            writer.string(endpoint.rack.as_deref());
            writer.tagged_fields(0);
        }
    });
}
