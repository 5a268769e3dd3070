//! Heartbeat.

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::groups::{Member, join};
use crate::rig::{Aliases, Normalise, compare, eventually, text, versions};

impl Normalise for HeartbeatResponse {
    fn normalise(&mut self, _: &mut Aliases) {}
}

#[test]
fn a_heartbeat_tells_a_member_where_it_stands() {
    compare("heartbeat", |s| {
        let (group, missing) = (s.group("g"), s.group("missing"));
        let instance = Some(text("instance"));
        let member = s.sole_member(&join(&group).with_group_instance_id(instance.clone()), "");
        for v in versions::<HeartbeatRequest>() {
            s.step("a member", v, &member.heartbeat());
            s.step("another generation", v, &member.at(0).heartbeat());
            s.step("an unknown member", v, &member.stranger().heartbeat());
            s.step("a missing group", v, &member.of(&missing).heartbeat());
            s.step("no group id", v, &member.of(&text("").into()).heartbeat());
            if v >= 3 {
                let fenced = member.stranger().heartbeat();
                s.step(
                    "another's instance",
                    v,
                    &fenced.with_group_instance_id(instance.clone()),
                );
            }
        }
    });
}

#[test]
fn a_silent_member_is_removed() {
    compare("heartbeat-silent", |s| {
        let group = s.group("g");
        let silent = s.sole_member(&join(&group).with_session_timeout_ms(6_000), "");
        let reply = s.step("a join that outlasts the other's session", 3, &join(&group));
        let survivor = Member::joined(&group, &reply.unwrap());
        s.step("the silent member", 4, &silent.heartbeat());
        s.step("before the sync", 4, &survivor.heartbeat());

        let hasty = join(&s.group("hasty")).with_rebalance_timeout_ms(500);
        let member = Member::joined(&hasty.group_id, &s.call(3, &hasty));
        let code = eventually("a member that does not sync is removed", || {
            Some(s.call(4, &member.heartbeat()).error_code).filter(|&code| code != 0)
        });
        s.note("a member that does not sync", code);
    });
}
