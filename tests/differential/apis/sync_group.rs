//! SyncGroup.

use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::groups::{Member, join};
use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for SyncGroupResponse {
    fn normalise(&mut self, _: &mut Aliases) {}
}

fn named(request: SyncGroupRequest) -> SyncGroupRequest {
    request
        .with_protocol_type(Some(text("connect")))
        .with_protocol_name(Some(text("first")))
}

#[test]
fn members_get_what_the_leader_assigned() {
    compare("sync", |s| {
        let (group, missing) = (s.group("g"), s.group("missing"));
        let leader = s.sole_member(&join(&group), "all");
        for v in versions::<SyncGroupRequest>() {
            let members = [
                ("a stable group", leader.clone()),
                ("another generation", leader.at(7)),
                ("an unknown member", leader.stranger()),
                ("a missing group", leader.of(&missing)),
                ("no group id", leader.of(&text("").into())),
            ];
            for (label, member) in members {
                s.step(label, v, &named(member.sync(&[])));
            }
        }
        let good = || named(leader.sync(&[]));
        s.step("no protocol", 5, &leader.sync(&[]));
        s.step(
            "another protocol",
            5,
            &good().with_protocol_name(Some(text("second"))),
        );
        s.step(
            "another type",
            5,
            &good().with_protocol_type(Some(text("other"))),
        );
        s.step(
            "an unknown instance",
            5,
            &good().with_group_instance_id(Some(text("x"))),
        );

        let parked = s.park(3, &join(&group));
        s.until_rebalancing(&leader);
        s.step("during a rebalance", 5, &good());
        let leader = Member::joined(&group, &s.call(3, &join(&group).with_member_id(leader.id)));
        let follower = Member::joined(&group, &parked.reply());
        let parked = s.park(5, &named(follower.sync(&[(&follower, "ignored".into())])));
        let plan = [
            (&follower, "yours".into()),
            (&leader.stranger(), "nobody's".into()),
        ];
        s.step(
            "a leader that leaves itself out",
            5,
            &named(leader.sync(&plan)),
        );
        s.record("the follower", 5, Some(parked.reply()));
    });
}
