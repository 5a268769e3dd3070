//! Making sure that a partition is in a transaction before it takes the first write.

use kafka_protocol::ResponseError;

use super::calls::code;
use crate::batch::Identity;
use crate::group::{self, World, place_of};
use crate::model::{Guard, PartitionId};
use crate::partition::TransactionError;
use crate::peer::{Call, Codes, Enlist};
use crate::shard::Shard;
use crate::transaction::{Member, Protocol, STATE_TOPIC};

impl Shard {
    /// Asks the id's coordinator, wherever it is. Under [`Protocol::V2`] that adds the partitions;
    /// otherwise one that the transaction lacks gets `TRANSACTION_ABORTABLE`.
    pub async fn enlist(
        &self,
        (id, producer): (&str, Identity),
        protocol: Protocol,
        partitions: Vec<PartitionId>,
        coordinator_epoch: i32,
    ) -> Vec<Result<(), ResponseError>> {
        let coordinator = self.image().topic(STATE_TOPIC).and_then(|topic| {
            topic.partitions[place_of(id, topic.partitions.len())?].leader_broker()
        });
        let Some(coordinator) = coordinator else {
            return vec![Err(ResponseError::CoordinatorNotAvailable); partitions.len()];
        };
        let enlist = Enlist {
            id: id.into(),
            producer,
            adds: protocol == Protocol::V2,
            partitions,
            coordinator_epoch,
        };
        self.call(coordinator, Call::Enlist(enlist)).await
    }

    pub(super) async fn answer_enlist(&self, enlist: Enlist) -> Codes {
        let image = self.image().clone();
        let member = |id: &PartitionId| {
            let topic = image.topic_by_id(id.topic)?;
            (topic.partition(id.index)).map(|_| (topic.name.as_str().into(), id.index))
        };
        let members: Option<Vec<_>> = enlist.partitions.iter().map(member).collect();
        let epoch = self
            .coordinator_of(&enlist.id)
            .await
            .map(|host| host.partition.epoch());
        let outcomes = match members {
            // It has been replaced, and its successor has ended a transaction of this producer.
            _ if epoch.is_ok_and(|epoch| epoch.0 < enlist.coordinator_epoch) => {
                vec![Err(ResponseError::NotCoordinator); enlist.partitions.len()]
            }
            Some(members) => {
                (self.admit((&enlist.id, enlist.producer), enlist.adds, &members)).await
            }
            // One of the two brokers has older metadata.
            None => vec![Err(ResponseError::CoordinatorLoadInProgress); enlist.partitions.len()],
        };
        outcomes.into_iter().map(code).collect()
    }

    /// The coordinator's side of [`Self::enlist`]. The partitions exist.
    pub async fn admit(
        &self,
        (id, producer): (&str, Identity),
        adds: bool,
        members: &[Member],
    ) -> Vec<Result<(), ResponseError>> {
        let admitted = self.transact(id, |all, now| {
            if adds {
                all.add(id, producer, members, now)?;
            }
            all.verify(id, producer, members)
        });
        let outcome = |is_in: bool| {
            (is_in || !Guard::VerifiedWrites.holds())
                .then_some(())
                .ok_or(ResponseError::TransactionAbortable)
        };
        match admitted.await {
            Ok(found) => found.into_iter().map(outcome).collect(),
            Err(error) => vec![Err(error); members.len()],
        }
    }

    /// Like [`Self::coordinate`], for offsets that are part of the producer's transaction. `refuse`
    /// turns the transaction coordinator's errors into the request's.
    pub async fn coordinate_in_transaction<T>(
        &self,
        group: &str,
        (id, producer): (&str, Identity),
        protocol: Protocol,
        refuse: impl FnOnce(ResponseError) -> ResponseError,
        act: impl FnOnce(&mut group::Coordinator, World) -> T,
    ) -> Result<T, ResponseError> {
        let host = self.groups_of(group).await?;
        let partition = &host.partition;
        let permit = partition.permit(producer, protocol == Protocol::V2);
        let permit = permit.map_err(for_coordinator)?;
        if permit.needs_coordinator {
            let enlisted = self.enlist(
                (id, producer),
                protocol,
                vec![partition.id],
                permit.coordinator_epoch,
            );
            enlisted.await[0].map_err(refuse)?;
        }
        host.in_step().await?;
        host.check_commits()?;
        let written = host.run(self, |all, world| {
            (partition.check_permit(producer, permit)).map(|()| act(all, world))
        });
        let result = written.await?.map_err(for_coordinator)?;
        host.settle().await.map(|()| result)
    }
}

fn for_coordinator(cause: TransactionError) -> ResponseError {
    match cause {
        TransactionError::Declined(_) => ResponseError::NotCoordinator,
        TransactionError::TooManyOpen | TransactionError::Unsure => {
            ResponseError::CoordinatorLoadInProgress
        }
        cause => cause.into(),
    }
}
