//! DescribeClientQuotas, v0 and v1.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use super::{CLIENT_ID, IP, KEYS, USER, canonical, parts};
use crate::api::access::Refuse;
use crate::api::cluster::{Cluster, Refusal};
use crate::api::resource::invalid;
use crate::config::Shown;
use crate::metadata::{QuotaEntity, Rates};

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;

/// What an entity's part of one type must be.
enum Wanted {
    /// No name means the default.
    Name(Option<String>),
    Any,
}

pub async fn handle(
    cluster: &Cluster,
    request: DescribeClientQuotasRequest,
    version: i16,
) -> DescribeClientQuotasResponse {
    let filter = match filter(&request.components) {
        Ok(filter) => filter,
        Err(refusal) => return request.refuse(refusal, version),
    };
    let matches = |entity: &QuotaEntity| {
        let fitting = parts(entity).filter(|(kind, name)| match filter.get(kind) {
            Some(Wanted::Name(wanted)) => wanted.as_deref() == *name,
            Some(Wanted::Any) => true,
            None => false,
        });
        fitting.count() == filter.len() && !(request.strict && parts(entity).count() > filter.len())
    };
    let image = cluster.controller.image();
    let found = image.quotas().iter().filter(|(entity, _)| matches(entity));
    DescribeClientQuotasResponse::default().with_entries(Some(found.map(entry).collect()))
}

impl Refuse for DescribeClientQuotasRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> DescribeClientQuotasResponse {
        DescribeClientQuotasResponse::default()
            .with_error_code(refusal.code)
            .with_error_message(Some(refusal.message))
            .with_entries(None)
    }
}

fn filter(components: &[ComponentData]) -> Result<BTreeMap<&str, Wanted>, Refusal> {
    let mut filter = BTreeMap::new();
    for component in components {
        let kind = &*component.entity_type;
        if kind.is_empty() || filter.contains_key(kind) {
            return Err(invalid("Each part of a filter needs a type of its own."));
        }
        if ![USER, CLIENT_ID, IP].contains(&kind) {
            let problem = format!("'{}' is not a type of entity.", Shown(kind));
            return Err(Refusal::new(ResponseError::UnsupportedVersion, problem));
        }
        let wanted = match (component.match_type, component._match.as_deref()) {
            (EXACT, Some(name)) => {
                let address = canonical(name).filter(|_| kind == IP);
                Wanted::Name(Some(address.unwrap_or_else(|| name.into())))
            }
            (DEFAULT, None) => Wanted::Name(None),
            (ANY, None) => Wanted::Any,
            (EXACT..=ANY, _) => return Err(invalid("Only an exact match has a name, and must.")),
            (other, _) => return Err(invalid(format!("There is no match type {other}."))),
        };
        filter.insert(kind, wanted);
    }
    if filter.contains_key(IP) && filter.len() > 1 {
        return Err(invalid("An ip cannot be combined with another entity."));
    }
    Ok(filter)
}

fn entry((entity, rates): (&QuotaEntity, &Rates)) -> EntryData {
    let parts = parts(entity).map(|(kind, name)| {
        EntityData::default()
            .with_entity_type(kind.into())
            .with_entity_name(name.map(|name| name.to_owned().into()))
    });
    let values = KEYS.iter().filter_map(|&(key, kind)| {
        let value = ValueData::default().with_key(key.into());
        Some(value.with_value(rates.get(&kind)?.0))
    });
    EntryData::default()
        .with_entity(parts.collect())
        .with_values(values.collect())
}
