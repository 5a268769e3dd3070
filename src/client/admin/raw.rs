//! What `bobbin bench` needs beside the public calls, since it sends prebuilt batches over sockets
//! that it drives itself.

use std::collections::BTreeMap;

use bytes::Bytes;
use kafka_protocol::{
    messages::{
        FetchRequest,
        fetch_request::{FetchPartition, FetchTopic},
    },
    protocol::VersionRange,
};

use super::{
    Admin,
    calls::{Fault, Whom, check, only, wire},
};
use crate::{
    batch::Identity,
    client::{
        Address, Error, Pending, TopicPartition,
        fetch::Limits,
        net::{Detached, Target},
        producer::transaction::new_identity,
    },
    model::{BrokerId, Offset},
};

/// Later versions name a topic by its id.
const FETCH_VERSIONS: VersionRange = VersionRange { min: 4, max: 12 };

impl Admin {
    /// One attempt at a connection that has logged in, and is the caller's from then on.
    pub(crate) fn detach(&self, address: &Address) -> Pending<Detached> {
        let address = address.clone();
        self.run(async move |calls| calls.cluster.detach(&address).await)
    }

    /// Those of the brokers that were up when a topic was last looked up.
    pub(crate) fn addresses(&self) -> Pending<BTreeMap<BrokerId, Address>> {
        self.run(async |calls| {
            let metadata = calls.cluster.metadata();
            Ok((metadata.brokers().map(|(id, at)| (id, at.clone()))).collect())
        })
    }

    pub(crate) fn coordinator(&self, group: &str) -> Pending<Address> {
        let group = group.to_owned();
        self.run(async move |calls| {
            let link = calls.persist("find a coordinator", async || {
                calls.link(Whom::Coordinator(&group)).await
            });
            Ok(link.await?.address().clone())
        })
    }

    /// For an idempotent producer without transactions.
    pub(crate) fn new_producer(&self) -> Pending<Identity> {
        self.run(async |calls| {
            let attempt = async || new_identity(calls.cluster.clone()).await;
            calls.persist("get a producer id", attempt).await
        })
    }

    /// One attempt to read a log as it is stored. The last batch may be cut short.
    pub(crate) fn batches(
        &self,
        leader: BrokerId,
        name: &TopicPartition,
        from: Offset,
        limits: Limits,
    ) -> Pending<Bytes> {
        let partition = FetchPartition::default()
            .with_partition(name.partition)
            .with_fetch_offset(from.0)
            .with_partition_max_bytes(limits.partition_max_bytes);
        let topic = FetchTopic::default().with_topic(wire(&name.topic));
        let request = FetchRequest::default()
            .with_max_wait_ms(limits.max_wait_ms)
            .with_min_bytes(limits.min_bytes)
            .with_max_bytes(limits.max_bytes)
            .with_isolation_level(limits.isolation as i8)
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        let action = format!("fetch from {name}");
        self.run(async move |calls| -> Result<Bytes, Error> {
            let link = calls.cluster.link(Target::Broker(leader)).await?;
            let reply = link.call_in(&request, FETCH_VERSIONS).await?;
            let read = || -> Result<Bytes, Fault> {
                check(reply.error_code, &None)?;
                let fetched = only(only(reply.responses)?.partitions)?;
                check(fetched.error_code, &None)?;
                Ok(fetched.records.unwrap_or_default())
            };
            read().map_err(|fault| fault.of(&action, &link))
        })
    }
}
