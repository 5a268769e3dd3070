//! ConsumerGroupDescribe.

use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, GroupId,
};

use super::groups::{Member, commit};
use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for ConsumerGroupDescribeResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        self.groups.sort_by_key(|group| group.group_id.clone());
        for group in &mut self.groups {
            for member in &mut group.members {
                aliases.member_id(&mut member.member_id);
                let both = [&mut member.assignment, &mut member.target_assignment];
                for topic in both.into_iter().flat_map(|a| &mut a.topic_partitions) {
                    aliases.topic_id(&mut topic.topic_id);
                    topic.partitions.sort_unstable();
                }
            }
            group.members.sort_by_key(|member| member.member_id.clone());
        }
    }
}

pub fn describe(groups: &[&GroupId]) -> ConsumerGroupDescribeRequest {
    ConsumerGroupDescribeRequest::default()
        .with_group_ids(groups.iter().copied().cloned().collect())
}

#[test]
fn a_consumer_group_is_described_in_each_state() {
    compare("consumer-describe", |s| {
        let topic = s.create_topic("t", 2, &[]);
        let (classic, missing) = (s.group("classic"), s.group("missing"));
        s.call(8, &commit(&classic, &topic, &[(0, 1)]));
        let mut first = s.sole_consumer("g", &topic, 2);
        let group = first.group.clone();
        for v in versions::<ConsumerGroupDescribeRequest>() {
            let all = describe(&[&group, &classic, &missing, &text("").into()]);
            s.step("stable, classic, missing and no id", v, &all);
            s.step(
                "with operations",
                v,
                &all.with_include_authorized_operations(true),
            );
        }
        let second = Member::new(&group, "b");
        let request = second
            .full_beat(&topic, &[])
            .with_rack_id(Some(text("rack")));
        let second = second.at(s.call(1, &request).member_epoch);
        let request = first.full_beat(&topic, &[0, 1]);
        s.until_assigned(&mut first, request, 1);
        s.call(1, &second.beat());
        s.step("reconciling", 1, &describe(&[&group]));
        s.call(1, &first.at(-1).beat());
        s.step("assigning", 1, &describe(&[&group]));
        s.call(1, &second.at(-1).beat());
        s.step("empty", 1, &describe(&[&group]));
    });
}
