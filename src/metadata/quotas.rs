//! The quotas that operators have set, and which of them applies to a client.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::Record;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum QuotaKind {
    /// Bytes a second.
    Produce,
    Fetch,
    /// Percent of one thread.
    Request,
    /// New connections a second.
    Connection,
}

/// One part of a [`QuotaEntity`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum QuotaName {
    #[default]
    Absent,
    /// Each name that has no quota of its own.
    Default,
    Given(Arc<str>),
}

/// Whom a quota is for. An address stands alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QuotaEntity {
    pub user: QuotaName,
    pub client_id: QuotaName,
    /// In its canonical spelling.
    pub ip: QuotaName,
}

/// A finite number above 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate(pub f64);

impl Eq for Rate {}

pub type Rates = BTreeMap<QuotaKind, Rate>;

/// The quota that applies to a client, and the names that it shares with those who draw on it too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClientQuota<'a> {
    pub rate: f64,
    pub user: Option<&'a str>,
    pub client_id: Option<&'a str>,
}

/// No entry is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quotas(OrdMap<QuotaEntity, Rates>);

impl Quotas {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&QuotaEntity, &Rates)> {
        self.0.iter()
    }

    pub fn get(&self, entity: &QuotaEntity) -> Option<&Rates> {
        self.0.get(entity)
    }

    /// Whether both are sure to be the same.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }

    /// The most specific quota of this kind, in Kafka's order.
    pub fn of_client<'a>(
        &self,
        kind: QuotaKind,
        user: &'a str,
        client_id: &'a str,
    ) -> Option<ClientQuota<'a>> {
        let names = |name: &str| {
            let given = QuotaName::Given(name.into());
            [given, QuotaName::Default, QuotaName::Absent]
        };
        let client_ids = names(client_id);
        let entities = names(user).into_iter().flat_map(|user| {
            client_ids.iter().map(move |client_id| QuotaEntity {
                user: user.clone(),
                client_id: client_id.clone(),
                ip: QuotaName::Absent,
            })
        });
        { entities }.find_map(|entity| {
            Some(ClientQuota {
                rate: self.rate(&entity, kind)?,
                user: (entity.user != QuotaName::Absent).then_some(user),
                client_id: (entity.client_id != QuotaName::Absent).then_some(client_id),
            })
        })
    }

    /// New connections a second.
    pub fn of_address(&self, address: IpAddr) -> Option<f64> {
        let names = [
            QuotaName::Given(address.to_string().into()),
            QuotaName::Default,
        ];
        names.into_iter().find_map(|ip| {
            let entity = QuotaEntity {
                ip,
                ..QuotaEntity::default()
            };
            self.rate(&entity, QuotaKind::Connection)
        })
    }

    fn rate(&self, entity: &QuotaEntity, kind: QuotaKind) -> Option<f64> {
        Some(self.get(entity)?.get(&kind)?.0)
    }

    pub(super) fn replace(&mut self, entity: QuotaEntity, rates: Rates) {
        match rates.is_empty() {
            true => self.0.remove(&entity),
            false => self.0.insert(entity, rates),
        };
    }

    pub(super) fn records(&self) -> impl Iterator<Item = Record> {
        (self.iter()).map(|(entity, rates)| Record::Quotas(entity.clone(), rates.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_quota_applies_in_kafkas_order() {
        let name = |text: &str| match text {
            "" => QuotaName::Absent,
            "*" => QuotaName::Default,
            _ => QuotaName::Given(text.into()),
        };
        let order = ["u/c", "u/*", "u/", "*/c", "*/*", "*/", "/c", "/*"];
        let entities = order.map(|text| {
            let (user, client_id) = text.split_once('/').unwrap();
            QuotaEntity {
                user: name(user),
                client_id: name(client_id),
                ip: name(""),
            }
        });
        let mut quotas = Quotas::default();
        for (rate, entity) in (1..).zip(&entities) {
            let rates = [(QuotaKind::Fetch, Rate(rate.into()))];
            quotas.replace(entity.clone(), rates.into());
        }
        assert_eq!(quotas.of_client(QuotaKind::Produce, "u", "c"), None);
        for ((rate, text), entity) in (1..).zip(order).zip(entities) {
            let expected = ClientQuota {
                rate: rate.into(),
                user: (!text.starts_with('/')).then_some("u"),
                client_id: (!text.ends_with('/')).then_some("c"),
            };
            assert_eq!(quotas.of_client(QuotaKind::Fetch, "u", "c"), Some(expected));
            quotas.replace(entity, Rates::new());
        }
        assert!(quotas.is_empty());
    }
}
