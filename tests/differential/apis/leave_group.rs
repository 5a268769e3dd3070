//! LeaveGroup.

use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::groups::{Member, join};
use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for LeaveGroupResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        (self.members.iter_mut()).for_each(|member| aliases.member_id(&mut member.member_id));
    }
}

fn leave(version: i16, member: &Member, instance: Option<&str>) -> LeaveGroupRequest {
    if version < 3 {
        return member.leave();
    }
    let who = MemberIdentity::default()
        .with_member_id(member.id.clone())
        .with_group_instance_id(instance.map(text));
    (member.leave().with_member_id(text(""))).with_members(vec![who])
}

#[test]
fn a_member_leaves_at_every_version() {
    compare("leave", |s| {
        let missing = s.group("missing");
        let parked = versions::<LeaveGroupRequest>().map(|v| {
            let group = s.group(&format!("v{v}"));
            (v, s.park(3, &join(&group)), group)
        });
        for (v, parked, group) in parked.collect::<Vec<_>>() {
            let member = Member::joined(&group, &parked.reply());
            s.step("an unknown member", v, &leave(v, &member.stranger(), None));
            s.step("a missing group", v, &leave(v, &member.of(&missing), None));
            s.step(
                "no group id",
                v,
                &leave(v, &member.of(&text("").into()), None),
            );
            s.step("a member", v, &leave(v, &member, None));
            s.step("the same again", v, &leave(v, &member, None));
            let invited = Member::new(&group, &s.call(4, &join(&group)).member_id);
            s.step(
                "a member that has only its id",
                v,
                &leave(v, &invited, None),
            );
        }
    });
}

#[test]
fn an_administrator_removes_an_instance() {
    compare("leave-static", |s| {
        let group = s.group("g");
        let member = s.sole_member(&join(&group).with_group_instance_id(Some(text("i"))), "");
        let nobody = Member::new(&group, "");
        s.step("nobody", 5, &nobody.leave());
        s.step("neither id", 5, &leave(5, &nobody, None));
        s.step("an unknown instance", 5, &leave(5, &nobody, Some("other")));
        s.step(
            "another's instance",
            5,
            &leave(5, &member.stranger(), Some("i")),
        );
        s.step("only the instance", 5, &leave(5, &nobody, Some("i")));
        s.step("afterwards", 4, &member.heartbeat());

        let topic = s.create_topic("t", 1, &[]);
        let consumer = s.sole_consumer("modern", &topic, 1);
        s.step(
            "a member of the consumer protocol",
            5,
            &leave(5, &consumer, None),
        );
        s.step("its next heartbeat", 1, &consumer.beat());
    });
}
