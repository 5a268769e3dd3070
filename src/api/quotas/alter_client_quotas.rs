//! AlterClientQuotas, v0 and v1. The reply waits for the commit.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_client_quotas_request::{self, OpData};
use kafka_protocol::messages::alter_client_quotas_response::{EntityData, EntryData};
use kafka_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};
use kafka_protocol::protocol::StrBytes;

use super::{CLIENT_ID, IP, KEYS, USER, canonical};
use crate::api::access::Refuse;
use crate::api::cluster::{Cluster, Refusal};
use crate::api::resource::invalid;
use crate::config::Shown;
use crate::controller::QuotaChange;
use crate::metadata::{QuotaEntity, QuotaKind, QuotaName, Rate};

/// An entity with a longer name is refused.
const MAX_NAME_BYTES: usize = 1024;

/// Each type with its name. As in Kafka, the last of a type counts.
type Named = BTreeMap<StrBytes, Option<StrBytes>>;

pub async fn handle(
    cluster: &Cluster,
    request: AlterClientQuotasRequest,
    _version: i16,
) -> AlterClientQuotasResponse {
    let mut asked = IndexMap::<Named, Result<QuotaChange, Refusal>>::new();
    for entry in request.entries {
        let named = named(entry.entity);
        let change = match asked.contains_key(&named) {
            true => Err(invalid("The request names this entity more than once.")),
            false => change(&named, &entry.ops),
        };
        asked.insert(named, change);
    }
    let changes = asked.values().flatten().cloned().collect();
    let answer = (cluster.controller).alter_quotas(changes, request.validate_only);
    let mut outcomes = answer.await.map(Vec::into_iter);
    let entries = asked.into_iter().map(|(named, change)| {
        let outcome = change.and_then(|_| {
            let outcome = outcomes.as_mut().map_err(|error| *error)?.next();
            (outcome.expect("one for each change"))
                .map_err(|error| Refusal::new(ResponseError::PolicyViolation, error))
        });
        answer_for(named, outcome)
    });
    AlterClientQuotasResponse::default().with_entries(entries.collect())
}

impl Refuse for AlterClientQuotasRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> AlterClientQuotasResponse {
        let entries = self.entries.into_iter();
        let entries = entries.map(|entry| answer_for(named(entry.entity), Err(refusal.clone())));
        AlterClientQuotasResponse::default().with_entries(entries.collect())
    }
}

fn named(parts: Vec<alter_client_quotas_request::EntityData>) -> Named {
    let parts = parts.into_iter();
    (parts.map(|part| (part.entity_type, part.entity_name))).collect()
}

fn answer_for(named: Named, outcome: Result<(), Refusal>) -> EntryData {
    let (code, message) = Refusal::fields(outcome);
    let part = |(kind, name)| {
        EntityData::default()
            .with_entity_type(kind)
            .with_entity_name(name)
    };
    EntryData::default()
        .with_error_code(code)
        .with_error_message(message)
        .with_entity(named.into_iter().map(part).collect())
}

fn change(named: &Named, ops: &[OpData]) -> Result<QuotaChange, Refusal> {
    let entity = entity(named)?;
    let is_address = entity.ip != QuotaName::Absent;
    let (mut seen, mut rates) = (HashSet::new(), Vec::new());
    for op in ops {
        let refuse = |problem: &str| invalid(format!("'{}' {problem}.", Shown(&op.key)));
        if !seen.insert(&op.key) {
            return Err(refuse("is given more than once"));
        }
        let known = KEYS.iter().find(|(key, _)| *key == &*op.key);
        let kind = known.map(|&(_, kind)| kind);
        match kind.filter(|&kind| (kind == QuotaKind::Connection) == is_address) {
            Some(kind) if op.remove => rates.push((kind, None)),
            Some(kind) => rates.push((kind, Some(rate(kind, op.value).map_err(refuse)?))),
            None if op.remove => {}
            None if &*op.key == "controller_mutation_rate" => {
                return Err(refuse(
                    "is not offered, so it would limit nothing. Use ACLs to say who may create \
                     and delete topics, and request_percentage to slow a client",
                ));
            }
            None => return Err(refuse("is not a quota of such an entity")),
        }
    }
    Ok(QuotaChange { entity, rates })
}

fn entity(named: &Named) -> Result<QuotaEntity, Refusal> {
    let mut entity = QuotaEntity::default();
    for (kind, name) in named {
        let part = match &**kind {
            USER => &mut entity.user,
            CLIENT_ID => &mut entity.client_id,
            IP if named.len() == 1 => &mut entity.ip,
            IP => return Err(invalid("An ip cannot be combined with another entity.")),
            _ => {
                let problem = format!("'{}' is not a type of entity.", Shown(kind));
                return Err(invalid(problem));
            }
        };
        *part = match name.as_deref() {
            None => QuotaName::Default,
            Some(name) if !(1..=MAX_NAME_BYTES).contains(&name.len()) => {
                let problem = format!("An entity's name has 1 to {MAX_NAME_BYTES} bytes.");
                return Err(invalid(problem));
            }
            Some(name) if &**kind == IP => {
                let problem = || format!("'{}' is not an IP address.", Shown(name));
                QuotaName::Given(canonical(name).ok_or_else(|| invalid(problem()))?.into())
            }
            Some(name) => QuotaName::Given(name.into()),
        };
    }
    match named.is_empty() {
        true => Err(invalid("An entity names a user, a client-id or an ip.")),
        false => Ok(entity),
    }
}

fn rate(kind: QuotaKind, value: f64) -> Result<Rate, &'static str> {
    let (most, is_whole) = match kind {
        QuotaKind::Produce | QuotaKind::Fetch => (i64::MAX as f64, true),
        QuotaKind::Request => (f64::MAX, false),
        QuotaKind::Connection => (i32::MAX.into(), true),
    };
    if value.is_nan() || value <= 0.0 {
        Err("must be greater than 0")
    } else if value > most {
        Err("is too large")
    } else if is_whole && value.fract() > 1e-6 {
        Err("must be a whole number")
    } else {
        Ok(Rate(value))
    }
}
