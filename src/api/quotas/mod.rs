//! The APIs of quotas, and Kafka's names for their parts.

pub mod alter_client_quotas;
pub mod describe_client_quotas;

use crate::metadata::{QuotaEntity, QuotaKind, QuotaName};

const USER: &str = "user";
const CLIENT_ID: &str = "client-id";
const IP: &str = "ip";

const KEYS: [(&str, QuotaKind); 4] = [
    ("producer_byte_rate", QuotaKind::Produce),
    ("consumer_byte_rate", QuotaKind::Fetch),
    ("request_percentage", QuotaKind::Request),
    ("connection_creation_rate", QuotaKind::Connection),
];

/// The parts that it has, each with its type. No name means the default.
fn parts(entity: &QuotaEntity) -> impl Iterator<Item = (&'static str, Option<&str>)> {
    let all = [
        (USER, &entity.user),
        (CLIENT_ID, &entity.client_id),
        (IP, &entity.ip),
    ];
    all.into_iter().filter_map(|(kind, name)| match name {
        QuotaName::Absent => None,
        QuotaName::Default => Some((kind, None)),
        QuotaName::Given(name) => Some((kind, Some(&**name))),
    })
}

/// The one spelling of an address under which its quota is kept.
fn canonical(address: &str) -> Option<String> {
    let address: std::net::IpAddr = address.parse().ok()?;
    Some(address.to_canonical().to_string())
}
