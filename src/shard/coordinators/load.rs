//! Building a coordinator from its log, while the core goes on serving.

use std::rc::Rc;

use anyhow::{Context, ensure};

use super::{Host, Machine};
use crate::batch;
use crate::model::PartitionId;
use crate::partition::Declined;
use crate::protocol::TopicRef;
use crate::runtime::yield_if_due;
use crate::shard::{NotServed, Shard};

const READ_BYTES: usize = 512 << 10;

impl Shard {
    pub(super) async fn load_coordinator<M: Machine>(
        &self,
        id: PartitionId,
    ) -> anyhow::Result<Rc<Host<M>>> {
        let found = self.find(TopicRef::Id(id.topic), id.index).await;
        let partition = found.map_err(|cause| match cause {
            NotServed::Unavailable(cause) => cause.into(),
            _ => Declined::NotLeader,
        })?;
        let term = partition.term().ok_or(Declined::NotLeader)?;
        // An earlier coordinator's last appends may still be on their way.
        let (log, end) = (partition.log(), partition.log().end_offset());
        partition.all_committed(term).await?;

        let mut coordinator = M::new(self);
        let mut offset = log.start_offset();
        while offset < end {
            let (bytes, next) = partition.read_bytes(offset, READ_BYTES).await?;
            ensure!(partition.term() == Some(term), Declined::NotLeader);
            ensure!(
                next > offset,
                "the log has no batch from offset {offset} on"
            );
            for stored in batch::split(&bytes) {
                let loaded = stored
                    .map_err(Into::into)
                    .and_then(|b| coordinator.load(b.1));
                loaded
                    .with_context(|| format!("cannot load the batches from offset {offset} on"))?;
                yield_if_due().await;
            }
            offset = next;
        }
        coordinator.resume(self).await;
        Ok(Rc::new(Host::new(coordinator, partition, term)))
    }
}
