//! OffsetCommit.

use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::groups::{Member, commit, join};
use super::offset_fetch::fetch;
use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for OffsetCommitResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        for topic in &mut self.topics {
            aliases.topic_id(&mut topic.topic_id);
            topic
                .partitions
                .sort_by_key(|partition| partition.partition_index);
        }
    }
}

#[test]
fn offsets_are_stored_without_members() {
    compare("commit", |s| {
        let (topic, unknown) = (s.create_topic("t", 3, &[]), s.unknown_topic());
        for v in versions::<OffsetCommitRequest>() {
            let group = s.group(&format!("v{v}"));
            let member = Member::new(&group, "x").at(1);
            s.step("a member of no group", v, &member.commit(&topic, &[(0, 1)]));
            s.step("an unknown topic", v, &commit(&group, &unknown, &[(0, 1)]));
            s.step("no partitions", v, &commit(&group, &topic, &[]));
            s.step(
                "no topics",
                v,
                &commit(&group, &topic, &[]).with_topics(vec![]),
            );
            let mut request = commit(&group, &topic, &[(0, 5), (1, -7), (2, 9), (3, 1), (-1, 1)]);
            let partitions = &mut request.topics[0].partitions;
            partitions[1].committed_metadata = None;
            partitions[2].committed_metadata = Some(text(&"x".repeat(4097)));
            s.step("good and bad partitions", v, &request);
            s.step("what is stored", 8, &fetch(8, &group, None));
            s.step(
                "a member of an empty group",
                v,
                &member.commit(&topic, &[(0, 1)]),
            );
            s.step(
                "the empty group id",
                v,
                &commit(&text("").into(), &topic, &[(0, 1)]),
            );
        }
    });
}

#[test]
fn only_current_members_commit_to_a_classic_group() {
    compare("commit-classic", |s| {
        let (topic, group) = (s.create_topic("t", 1, &[]), s.group("g"));
        let member = s.sole_member(&join(&group), "");
        let one = &[(0, 1)];
        for v in versions::<OffsetCommitRequest>() {
            s.step("a member", v, &member.commit(&topic, one));
            s.step("another generation", v, &member.at(2).commit(&topic, one));
            s.step("no generation", v, &member.at(-1).commit(&topic, one));
            s.step("a stranger", v, &member.stranger().commit(&topic, one));
            s.step("an administrator", v, &commit(&group, &topic, one));
        }
        let parked = s.park(3, &join(&group));
        s.until_rebalancing(&member);
        s.step("before it rejoins", 9, &member.commit(&topic, one));
        let member = Member::joined(&group, &s.call(3, &join(&group).with_member_id(member.id)));
        s.step("before the assignment", 9, &member.commit(&topic, one));
        parked.reply();
    });
}

#[test]
fn a_consumer_commits_with_the_epochs_in_which_it_had_the_partition() {
    compare("commit-consumer", |s| {
        let topic = s.create_topic("t", 2, &[]);
        let mut member = s.sole_consumer("g", &topic, 2);
        let (group, one) = (member.group.clone(), &[(0, 1)]);
        for v in versions::<OffsetCommitRequest>() {
            s.step("a member", v, &member.commit(&topic, one));
            s.step("a later epoch", v, &member.at(9).commit(&topic, one));
            s.step("a stranger", v, &member.stranger().commit(&topic, one));
            s.step("an administrator", v, &commit(&group, &topic, one));
        }
        let before = member.clone();
        s.call(1, &Member::new(&group, "b").full_beat(&topic, &[]));
        let request = member.full_beat(&topic, &[0, 1]);
        let reply = s.until_assigned(&mut member, request, 1);
        let kept = reply.assignment.unwrap().topic_partitions[0].partitions[0];
        let code = |s: &mut crate::rig::Session, member: &Member, index| {
            s.call(9, &member.commit(&topic, &[(index, 1)])).topics[0].partitions[0].error_code
        };
        let revoking = code(s, &member, 1 - kept);
        s.call(1, &member.full_beat(&topic, &[kept]));
        let codes = [
            code(s, &before, kept),
            code(s, &before, 1 - kept),
            code(s, &before.at(1), kept),
        ];
        s.note(
            "being revoked; kept, lost, and too early",
            (revoking, codes),
        );
    });
}
