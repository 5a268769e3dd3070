//! TxnOffsetCommit, and the markers that decide what becomes of its offsets.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::OffsetCommitRequest;

use super::{Coordinator, Group, Kind};
use crate::batch::Marker;
use crate::group::{Name, World};
use crate::model::{PartitionId, ProducerId};

impl Coordinator {
    /// Writes the marker, which the partition has checked, and ends its producer's offsets.
    pub fn mark(&mut self, world: World, marker: Marker) {
        self.outbox.spool.mark(marker, world.wall);
        for id in self.pending.remove(&marker.producer.id).unwrap_or_default() {
            self.visit(world, &id, |group, _| group.offsets.resolve(marker));
        }
    }

    pub(super) fn replay_marker(&mut self, marker: Marker) {
        for id in self.pending.remove(&marker.producer.id).unwrap_or_default() {
            if let Some(group) = self.groups.get_mut(&id) {
                group.offsets.resolve(marker);
                if group.is_blank() {
                    self.groups.remove(&id);
                }
            }
        }
    }

    pub(super) fn note_pending(&mut self, producer: ProducerId, group: &Name) {
        let groups = self.pending.entry(producer).or_default();
        groups.insert(group.clone());
    }
}

impl Group {
    /// The request comes from a producer, so it is no heartbeat, and it need not name a member.
    pub(super) fn admit_transaction(
        &mut self,
        request: &OffsetCommitRequest,
        partitions: impl Iterator<Item = PartitionId>,
    ) -> Result<(), ResponseError> {
        let (epoch, instance) = (
            request.generation_id_or_member_epoch,
            request.group_instance_id.as_ref(),
        );
        let is_anonymous = request.member_id.is_empty() && instance.is_none();
        if epoch < 0 && (is_anonymous || self.kind.is_empty()) {
            return Ok(());
        }
        match &mut self.kind {
            Kind::Classic(group) => group.check_member(&request.member_id, instance, epoch),
            Kind::Consumer(group) => group.admit_commit(request, i16::MAX, partitions),
        }
    }
}
