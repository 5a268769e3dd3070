//! DescribeGroups.

use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse, GroupId};

use super::groups::{commit, join};
use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for DescribeGroupsResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        self.groups.sort_by_key(|group| group.group_id.clone());
        for group in &mut self.groups {
            (group.members.iter_mut()).for_each(|member| aliases.member_id(&mut member.member_id));
            group.members.sort_by_key(|member| member.member_id.clone());
        }
    }
}

pub fn describe(groups: &[&GroupId]) -> DescribeGroupsRequest {
    DescribeGroupsRequest::default().with_groups(groups.iter().copied().cloned().collect())
}

#[test]
fn a_classic_group_is_described_in_each_state() {
    compare("describe-groups", |s| {
        let topic = s.create_topic("t", 1, &[]);
        let [group, simple, missing] = ["g", "simple", "missing"].map(|name| s.group(name));
        let modern = s.sole_consumer("modern", &topic, 1).group;
        s.call(8, &commit(&simple, &topic, &[(0, 1)]));
        let request = join(&group).with_group_instance_id(Some(text("instance")));
        let first = s.sole_member(&request, "all");
        for v in versions::<DescribeGroupsRequest>() {
            let all = describe(&[&group, &simple, &missing, &modern]);
            s.step("stable, simple, missing and modern", v, &all);
            s.step(
                "with operations",
                v,
                &all.with_include_authorized_operations(v >= 3),
            );
            s.step("no groups", v, &describe(&[]));
        }
        let parked = s.park(3, &join(&group));
        s.until_rebalancing(&first);
        s.step("preparing", 6, &describe(&[&group]));
        s.call(5, &request.with_member_id(first.id.clone()));
        let second = super::groups::Member::joined(&group, &parked.reply());
        s.step("completing", 6, &describe(&[&group]));
        s.call(2, &first.leave());
        s.call(2, &second.leave());
        s.step("empty", 6, &describe(&[&group]));
    });
}
