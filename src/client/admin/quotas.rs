//! The quotas of users, client ids and addresses.

use std::{collections::BTreeMap, fmt};

use kafka_protocol::messages::{
    AlterClientQuotasRequest, DescribeClientQuotasRequest,
    alter_client_quotas_request::{EntityData, EntryData, OpData},
    describe_client_quotas_response,
};

use super::{
    Admin,
    calls::{Whom, check, only, since, wire},
};
use crate::client::Pending;

const USER: &str = "user";
const CLIENT_ID: &str = "client-id";
const IP: &str = "ip";

/// By entity, the values under keys such as `producer_byte_rate`.
pub type Quotas = BTreeMap<QuotaEntity, BTreeMap<String, f64>>;

/// Whom quotas bind: a user, a client id, both, or an address.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct QuotaEntity {
    pub user: Option<QuotaName>,
    pub client_id: Option<QuotaName>,
    pub ip: Option<QuotaName>,
}

/// One part of an entity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum QuotaName {
    /// Each one that has no quota of its own.
    Default,
    Named(String),
}

impl QuotaEntity {
    /// Kafka's word for each part that is there, and its name unless it is the default.
    pub fn parts(&self) -> impl Iterator<Item = (&'static str, Option<&str>)> {
        let parts = [
            (USER, &self.user),
            (CLIENT_ID, &self.client_id),
            (IP, &self.ip),
        ];
        parts
            .into_iter()
            .filter_map(|(kind, name)| match name.as_ref()? {
                QuotaName::Default => Some((kind, None)),
                QuotaName::Named(name) => Some((kind, Some(name.as_str()))),
            })
    }

    fn of(parts: &[describe_client_quotas_response::EntityData]) -> Self {
        let name = |kind| {
            let part = parts.iter().find(|it| it.entity_type.as_str() == kind)?;
            let name = part.entity_name.as_deref();
            Some(name.map_or(QuotaName::Default, |name| QuotaName::Named(name.into())))
        };
        Self {
            user: name(USER),
            client_id: name(CLIENT_ID),
            ip: name(IP),
        }
    }
}

/// Such as `user=alice,client-id=<default>`.
impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |(kind, name): (_, Option<&str>)| {
            format!("{kind}={}", name.unwrap_or("<default>").escape_debug())
        };
        f.write_str(&Vec::from_iter(self.parts().map(part)).join(","))
    }
}

impl Admin {
    /// Every quota that is set.
    pub fn list_quotas(&self) -> Pending<Quotas> {
        self.run(async |calls| {
            let request = DescribeClientQuotasRequest::default();
            let listed = calls.ask("list the quotas", Whom::Any, since(0, &request), |reply| {
                check(reply.error_code, &reply.error_message)?;
                let entries = reply.entries.iter().flatten().map(|entry| {
                    let values = entry.values.iter().map(|it| (it.key.to_string(), it.value));
                    (QuotaEntity::of(&entry.entity), values.collect())
                });
                Ok(entries.collect())
            });
            listed.await
        })
    }

    /// Sets each key that has a value, and removes the others.
    pub fn alter_quotas(
        &self,
        entity: QuotaEntity,
        edits: impl IntoIterator<Item = (String, Option<f64>)>,
    ) -> Pending<()> {
        let parts = entity.parts().map(|(kind, name)| {
            (EntityData::default().with_entity_type(wire(kind))).with_entity_name(name.map(wire))
        });
        let edits = edits.into_iter().map(|(key, value)| {
            OpData::default()
                .with_key(wire(&key))
                .with_value(value.unwrap_or_default())
                .with_remove(value.is_none())
        });
        let entry = (EntryData::default().with_entity(parts.collect())).with_ops(edits.collect());
        let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
        self.run(async move |calls| {
            let action = format!("change the quotas of {entity}");
            let altered = calls.ask(&action, Whom::Any, since(0, &request), |reply| {
                only(reply.entries).and_then(|it| check(it.error_code, &it.error_message))
            });
            altered.await
        })
    }
}
