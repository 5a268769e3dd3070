//! Manages a cluster: topics, groups, settings, quotas, ACLs and users.

mod acls;
mod brokers;
mod calls;
mod configs;
mod groups;
mod offsets;
mod quotas;
mod topics;
mod users;

use std::{collections::BTreeMap, time::Duration};

use self::calls::Calls;
pub use self::{
    acls::{Acl, Operation, Pattern, Permission, ResourceType},
    brokers::{Broker, Brokers, Quorum, Reassignment, Voter},
    calls::UnknownName,
    configs::{ConfigEdit, ConfigEntry, ConfigResource, ConfigSource},
    groups::{Group, GroupListing, Member},
    offsets::{Offsets, Position},
    quotas::{QuotaEntity, QuotaName, Quotas},
    topics::{NewTopic, Partition, Topic},
    users::{Credential, Scram},
};
use super::{Address, Config, Error, Pending, driver::Driver, net::Target};
pub use crate::model::{BrokerId, NodeId, TopicId};

/// An admin client, which any number of threads can share.
///
/// Every call starts at once, and its result can be awaited or waited for. While brokers are down
/// or refuse only for now, it tries again for `default.api.timeout.ms`. If the answer to a change
/// is lost, the repeat may find it made: a topic then "already exists", or is unknown.
///
/// ```no_run
/// use bobbin::client::admin::{NewTopic, Position};
/// use bobbin::client::{Admin, Config};
///
/// let admin = Admin::new(&Config::new("localhost:9092"))?;
/// let orders = NewTopic { partitions: Some(6), ..NewTopic::named("orders") };
/// admin.create_topic(orders).wait()?;
///
/// let orders = admin.describe_topic("orders").wait()?;
/// for (partition, end) in admin.offsets(orders.partition_names(), Position::End).wait()? {
///     println!("{partition} ends at {end}");
/// }
/// # Ok::<(), bobbin::client::Error>(())
/// ```
#[derive(Debug)]
pub struct Admin {
    driver: Driver,
    limit: Duration,
}

impl Admin {
    /// Checks the settings and starts the client's thread. Nothing connects before the first call.
    pub fn new(config: &Config) -> Result<Self, Error> {
        Ok(Self {
            limit: config.millis("default.api.timeout.ms", 60_000)?,
            driver: Driver::start("admin", config)?,
        })
    }

    /// Connects and logs in to some broker, trying each only once. No other call needs this first:
    /// it is for a program that would rather fail at once than wait for a cluster.
    pub fn connect(&self) -> Pending<()> {
        self.run(async |calls| calls.cluster.link(Target::Any).await.map(drop))
    }

    /// Those of the brokers that were up when a topic was last looked up.
    #[doc(hidden)]
    pub fn addresses(&self) -> Pending<BTreeMap<BrokerId, Address>> {
        self.run(async |calls| {
            let metadata = calls.cluster.metadata();
            Ok((metadata.brokers().map(|(id, at)| (id, at.clone()))).collect())
        })
    }

    fn run<T: Send + 'static>(
        &self,
        job: impl AsyncFnOnce(&Calls) -> Result<T, Error> + Send + 'static,
    ) -> Pending<T> {
        let limit = self.limit;
        (self.driver).run(move |cluster| async move { job(&Calls { cluster, limit }).await })
    }
}

fn owned(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let names = names.into_iter();
    names.map(|name| name.as_ref().to_owned()).collect()
}
