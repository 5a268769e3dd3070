//! DescribeClientQuotas.

use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use super::alter_client_quotas::{CONNECT, FETCH, entry, request};
use crate::rig::{Aliases, Normalise, Session, compare, eventually, text, versions};

pub const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;

impl Normalise for DescribeClientQuotasResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.error_message = None;
        let Some(entries) = &mut self.entries else {
            return;
        };
        for entry in entries.iter_mut() {
            entry.entity.sort_by_key(|part| part.entity_type.clone());
            entry.values.sort_by_key(|value| value.key.clone());
        }
        entries.sort_by_key(|entry| format!("{entry:?}"));
    }
}

pub fn filter(parts: &[(&str, i8, Option<&str>)]) -> DescribeClientQuotasRequest {
    let parts = parts.iter().map(|&(kind, match_type, name)| {
        ComponentData::default()
            .with_entity_type(text(kind))
            .with_match_type(match_type)
            .with_match(name.map(text))
    });
    DescribeClientQuotasRequest::default().with_components(parts.collect())
}

pub fn await_values(s: &mut Session, filter: &DescribeClientQuotasRequest, count: usize) {
    eventually("the quotas have changed", || {
        let entries = s.call(1, filter).entries?;
        (entries.iter().flat_map(|entry| &entry.values).count() == count).then_some(())
    });
}

#[test]
fn filters_match_by_type_name_and_default() {
    compare("describe-client-quotas", |s| {
        let (own, address) = (s.name("n"), "192.0.2.7");
        let name = Some(own.as_str());
        let rate = |rate| [(FETCH, Some(rate))];
        let entries = [
            entry(&[("ip", Some(address))], &[(CONNECT, Some(9.0))]),
            entry(&[("client-id", name)], &rate(1.0)),
            entry(&[("user", None), ("client-id", name)], &rate(2.0)),
            entry(&[("user", name)], &rate(3.0)),
            entry(&[("user", name), ("client-id", name)], &rate(4.0)),
            entry(&[("user", name), ("client-id", None)], &rate(5.0)),
        ];
        s.step("set", 1, &request(entries));
        let (user, client) = (("user", EXACT, name), ("client-id", EXACT, name));
        await_values(s, &filter(&[user]), 3);
        let cases: [(_, &[_]); 16] = [
            ("all", &[]),
            ("a user", &[user]),
            ("a client", &[client]),
            ("both", &[user, client]),
            ("the default user", &[("user", DEFAULT, None)]),
            ("any user", &[("user", ANY, None)]),
            ("any client of a user", &[user, ("client-id", ANY, None)]),
            ("an address", &[("ip", EXACT, Some(address))]),
            ("an address and a user", &[("ip", ANY, None), user]),
            ("a type twice", &[user, user]),
            ("an empty type", &[("", ANY, None)]),
            ("an unknown type", &[("group", ANY, None)]),
            ("an exact match without a name", &[("user", EXACT, None)]),
            ("a default with a name", &[("user", DEFAULT, name)]),
            ("any with a name", &[("user", ANY, name)]),
            ("an unknown match", &[("user", 3, None)]),
        ];
        for v in versions::<DescribeClientQuotasRequest>() {
            for ((label, parts), strict) in cases.iter().flat_map(|c| [(c, false), (c, true)]) {
                let mut reply = s.call(v, &filter(parts).with_strict(strict));
                // Other stories have quotas too.
                if let Some(entries) = &mut reply.entries {
                    entries.retain(|entry| {
                        let mut names = entry.entity.iter().map(|part| part.entity_name.as_deref());
                        names.any(|found| found == name || found == Some(address))
                    });
                }
                s.record(&format!("{label}, strict: {strict}"), v, Some(reply));
            }
        }
    });
}
