//! JoinGroup.

use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::groups::{Member, join, protocol};
use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for JoinGroupResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        aliases.member_id(&mut self.member_id);
        aliases.member_id(&mut self.leader);
        (self.members.iter_mut()).for_each(|member| aliases.member_id(&mut member.member_id));
        self.members.sort_by_key(|member| member.member_id.clone());
    }
}

#[test]
fn a_first_member_leads_at_every_version() {
    compare("join", |s| {
        let mut parked = Vec::new();
        for v in versions::<JoinGroupRequest>() {
            let mut request = join(&s.group(&format!("v{v}")));
            if v >= 4 {
                request.member_id = s.step("a new member", v, &request).unwrap().member_id;
            }
            parked.push((v, s.park(v, &request), request));
        }
        for (v, parked, request) in parked {
            let reply = parked.reply();
            s.note(
                "the id starts with the client's",
                reply.member_id.starts_with("differential-"),
            );
            s.record("the first member", v, Some(reply.clone()));
            s.step(
                "the same again",
                v,
                &request.with_member_id(reply.member_id),
            );
        }
    });
}

#[test]
fn bad_joins_are_refused() {
    compare("join-bad", |s| {
        let (group, missing) = (s.group("g"), s.group("missing"));
        s.sole_member(&join(&group), "all");
        for v in versions::<JoinGroupRequest>() {
            let good = || join(&group);
            let requests = [
                ("no group id", join(&text("").into())),
                ("a short session", good().with_session_timeout_ms(5_999)),
                ("a long session", good().with_session_timeout_ms(1_800_001)),
                ("an unknown member", good().with_member_id(text("x"))),
                (
                    "a member of no group",
                    join(&missing).with_member_id(text("x")),
                ),
                ("another type", good().with_protocol_type(text("other"))),
                (
                    "another protocol",
                    good().with_protocols(vec![protocol("third", "")]),
                ),
                ("no protocols", join(&missing).with_protocols(vec![])),
                ("no type", join(&missing).with_protocol_type(text(""))),
            ];
            for (label, request) in requests {
                s.step(label, v, &request);
            }
        }
    });
}

#[test]
fn a_second_member_starts_a_rebalance() {
    compare("join-second", |s| {
        let group = s.group("g");
        let first = s.sole_member(&join(&group), "all");
        let request = join(&group).with_protocols(vec![protocol("second", "mine")]);
        let id = s
            .step("the second asks for an id", 9, &request)
            .unwrap()
            .member_id;
        let request = request.with_member_id(id);
        let parked = s.park(9, &request);
        s.until_rebalancing(&first);
        let rejoin = join(&group).with_member_id(first.id);
        let first = Member::joined(&group, &s.step("the leader rejoins", 9, &rejoin).unwrap());
        s.record("the second", 9, Some(parked.reply()));
        s.call(3, &first.sync(&[]));
        s.step("a follower that changes nothing", 9, &request);
        s.step("the group stays stable", 4, &first.heartbeat());
    });
}

#[test]
fn a_static_member_returns_without_a_rebalance() {
    compare("join-static", |s| {
        let group = s.group("g");
        let request = join(&group).with_group_instance_id(Some(text("instance")));
        let first = s.sole_member(&request, "kept");
        for v in 5..=9 {
            let member = Member::joined(&group, &s.step("it returns", v, &request).unwrap());
            s.step("its assignment", 3, &member.sync(&[]));
            s.step(
                "its former self",
                v,
                &request.clone().with_member_id(first.id.clone()),
            );
            let other = join(&group).with_group_instance_id(Some(text("other")));
            s.step("an unknown instance", v, &other.with_member_id(member.id));
        }
        s.step(
            "with another protocol",
            9,
            &request.with_protocols(vec![protocol("second", "")]),
        );
    });
}
