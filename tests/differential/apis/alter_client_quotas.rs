//! AlterClientQuotas. No quota here applies to another story.

use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};

use super::describe_client_quotas::{EXACT, await_values, filter};
use crate::rig::{Aliases, Normalise, compare, text, versions};

pub const PRODUCE: &str = "producer_byte_rate";
pub const FETCH: &str = "consumer_byte_rate";
pub const CONNECT: &str = "connection_creation_rate";

impl Normalise for AlterClientQuotasResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        for entry in &mut self.entries {
            entry.error_message = None;
            entry.entity.sort_by_key(|part| part.entity_type.clone());
        }
        self.entries.sort_by_key(|entry| format!("{entry:?}"));
    }
}

/// No name is the default, and no value removes the quota.
pub fn entry(entity: &[(&str, Option<&str>)], ops: &[(&str, Option<f64>)]) -> EntryData {
    let entity = entity.iter().map(|&(kind, name)| {
        EntityData::default()
            .with_entity_type(text(kind))
            .with_entity_name(name.map(text))
    });
    let ops = ops.iter().map(|&(key, value)| {
        OpData::default()
            .with_key(text(key))
            .with_remove(value.is_none())
            .with_value(value.unwrap_or(0.0))
    });
    (EntryData::default().with_entity(entity.collect())).with_ops(ops.collect())
}

pub fn request(entries: impl Into<Vec<EntryData>>) -> AlterClientQuotasRequest {
    AlterClientQuotasRequest::default().with_entries(entries.into())
}

#[test]
fn quotas_are_set_checked_and_removed() {
    compare("alter-client-quotas", |s| {
        for v in versions::<AlterClientQuotasRequest>() {
            let name = s.name(&format!("v{v}"));
            let user = [("user", Some(name.as_str()))];
            let own = filter(&[("user", EXACT, Some(&name))]);
            let ops = [(PRODUCE, Some(1000.0)), ("request_percentage", Some(0.5))];
            s.step("set", v, &request([entry(&user, &ops)]));
            let trial = request([entry(&user, &[(PRODUCE, None)])]).with_validate_only(true);
            s.step("only validated", v, &trial);
            let half = [(PRODUCE, Some(7.0)), (FETCH, Some(-1.0))];
            s.step("one bad value", v, &request([entry(&user, &half)]));
            s.step("more", v, &request([entry(&user, &[(FETCH, Some(5.0))])]));
            await_values(s, &own, 3);
            s.step("what is set", 1, &own);

            let ops = [(PRODUCE, None), (FETCH, None), ("request_percentage", None)];
            s.step("removed", v, &request([entry(&user, &ops)]));
            await_values(s, &own, 0);
            let ops = [(PRODUCE, None), ("no.such.key", None)];
            s.step("removed again", v, &request([entry(&user, &ops)]));
            s.step("nothing", v, &request([]));
        }
    });
}

#[test]
fn bad_entities_and_values_are_refused() {
    compare("alter-client-quotas-refused", |s| {
        let name = s.name("u");
        let (user, ip) = (("user", Some(name.as_str())), ("ip", Some("192.0.2.1")));
        let fine = [(PRODUCE, Some(1.0))];
        let cases = [
            ("no entity", entry(&[], &fine)),
            ("an unknown type", entry(&[("group", Some("g"))], &fine)),
            ("an empty name", entry(&[("user", Some(""))], &fine)),
            ("an ip with a user", entry(&[ip, user], &fine)),
            ("a user's key for an ip", entry(&[ip], &fine)),
            ("an ip's key", entry(&[user], &[(CONNECT, Some(1.0))])),
            ("an unknown key", entry(&[user], &[("x", Some(1.0))])),
            ("a key twice", entry(&[user], &[fine[0], fine[0]])),
            ("zero", entry(&[user], &[(PRODUCE, Some(0.0))])),
            ("a fraction", entry(&[user], &[(PRODUCE, Some(1.5))])),
            ("too large", entry(&[user], &[(PRODUCE, Some(1e19))])),
            ("too many", entry(&[ip], &[(CONNECT, Some(3e9))])),
            ("no operation", entry(&[user], &[])),
            (
                "controller_mutation_rate",
                entry(&[user], &[("controller_mutation_rate", Some(1.0))]),
            ),
        ];
        for (label, entry) in cases {
            s.step(label, 1, &request([entry]).with_validate_only(true));
        }
        let twice = request([entry(&[user], &fine), entry(&[user], &fine)]);
        s.step("an entity twice", 1, &twice.with_validate_only(true));
    });
}
