//! FindCoordinator.

use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use crate::rig::{Aliases, Normalise, compare, eventually, text, versions};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

impl Normalise for FindCoordinatorResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        self.error_message = None;
        aliases.port(&mut self.port);
        for coordinator in &mut self.coordinators {
            coordinator.error_message = None;
            aliases.port(&mut coordinator.port);
        }
    }
}

/// Before version 4 only the first key is sent.
fn request(version: i16, key_type: i8, keys: &[&str]) -> FindCoordinatorRequest {
    let request = FindCoordinatorRequest::default().with_key_type(key_type);
    match version {
        ..4 => request.with_key(text(keys[0])),
        _ => request.with_coordinator_keys(keys.iter().map(|key| text(key)).collect()),
    }
}

#[test]
fn the_only_broker_coordinates_everything() {
    compare("find-coordinator", |s| {
        // Kafka creates its coordinators' topics when it is first asked.
        for key_type in [GROUP, TRANSACTION] {
            eventually("there is a coordinator", || {
                (s.call(3, &request(3, key_type, &["a"])).error_code == 0).then_some(())
            });
        }
        for v in versions::<FindCoordinatorRequest>() {
            s.step(
                "a group's coordinator",
                v,
                &request(v, GROUP, &["a", "b", "a"]),
            );
            s.step(
                "the empty group's coordinator",
                v,
                &request(v, GROUP, &[""]),
            );
            if v >= 1 {
                s.step(
                    "a transaction's coordinator",
                    v,
                    &request(v, TRANSACTION, &["a"]),
                );
                s.step("a malformed share key", v, &request(v, SHARE, &["a"]));
                s.step("an unknown key type", v, &request(v, 9, &["a"]));
            }
            if v >= 4 {
                s.step("no keys", v, &request(v, GROUP, &[]));
            }
        }
    });
}
