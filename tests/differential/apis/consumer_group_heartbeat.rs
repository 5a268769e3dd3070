//! ConsumerGroupHeartbeat.

use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use super::groups::Member;
use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for ConsumerGroupHeartbeatResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        self.error_message = None;
        self.member_id
            .iter_mut()
            .for_each(|id| aliases.member_id(id));
        for topic in self
            .assignment
            .iter_mut()
            .flat_map(|a| &mut a.topic_partitions)
        {
            aliases.topic_id(&mut topic.topic_id);
            topic.partitions.sort_unstable();
        }
    }
}

#[test]
fn bad_heartbeats_are_refused() {
    compare("consumer-heartbeat-bad", |s| {
        let topic = s.create_topic("t", 1, &[]);
        let (member, missing) = (s.sole_consumer("g", &topic, 1), s.group("missing"));
        for v in versions::<ConsumerGroupHeartbeatRequest>() {
            let new = || Member::new(&member.group, "b").full_beat(&topic, &[]);
            let requests = [
                ("no group id", new().with_group_id(text("").into())),
                ("no member id", member.beat().with_member_id(text(""))),
                ("an empty instance", new().with_instance_id(Some(text("")))),
                ("an empty rack", new().with_rack_id(Some(text("")))),
                ("no rebalance timeout", new().with_rebalance_timeout_ms(-1)),
                ("no subscription", new().with_subscribed_topic_names(None)),
                ("no list of partitions", new().with_topic_partitions(None)),
                (
                    "joining with partitions",
                    member.at(0).full_beat(&topic, &[0]),
                ),
                (
                    "an unknown assignor",
                    new().with_server_assignor(Some(text("odd"))),
                ),
                ("away without an instance", member.at(-2).beat()),
                ("epoch -3", member.at(-3).beat()),
                ("a later epoch", member.at(9).beat()),
                ("an unknown member", member.stranger().beat()),
                ("an unknown member leaves", member.stranger().at(-1).beat()),
                (
                    "an unknown instance",
                    member.beat().with_instance_id(Some(text("i"))),
                ),
                ("a missing group", member.of(&missing).beat()),
                ("leaving a missing group", member.of(&missing).at(-1).beat()),
            ];
            for (label, request) in requests {
                s.step(label, v, &request);
            }
            s.step("nothing has changed", v, &member.beat());
        }
        let new = member.at(0).full_beat(&topic, &[]);
        s.step(
            "joining without an id",
            1,
            &new.clone().with_member_id(text("")),
        );
        s.step(
            "a bad pattern",
            1,
            &new.clone().with_subscribed_topic_regex(Some(text("a)(b"))),
        );
        let reply = s.call(0, &new.with_member_id(text("")));
        s.note(
            "an id from the broker",
            (reply.error_code, reply.member_id.unwrap().len()),
        );
    });
}

#[test]
fn a_partition_moves_only_after_it_is_revoked() {
    compare("consumer-heartbeat", |s| {
        let topic = s.create_topic("t", 2, &[]);
        let mut first = s.sole_consumer("g", &topic, 2);
        s.step("a full heartbeat", 1, &first.full_beat(&topic, &[0, 1]));
        s.step("a plain one", 1, &first.beat());

        let mut second = Member::new(&first.group, "b");
        second.epoch = s.call(1, &second.full_beat(&topic, &[])).member_epoch;
        let request = first.full_beat(&topic, &[0, 1]);
        let reply = s.until_assigned(&mut first, request, 1);
        let kept = reply.assignment.as_ref().unwrap().topic_partitions[0].partitions[0];
        s.record("told to revoke", 1, Some(reply));
        let waiting = s.step("a member that waits for a partition", 1, &second.beat());
        second.epoch = waiting.unwrap().member_epoch;
        s.step("not revoked yet", 1, &first.beat());
        s.step("revoked", 1, &first.full_beat(&topic, &[kept]));
        s.step("the reply was lost", 1, &first.full_beat(&topic, &[kept]));
        s.step(
            "an old epoch with too much",
            1,
            &first.full_beat(&topic, &[0, 1]),
        );
        s.step("the second gets it", 1, &second.beat());
        s.step("rejoining", 1, &first.at(0).full_beat(&topic, &[]));
        s.step("leaving", 1, &first.at(-1).beat());
        let request = second.full_beat(&topic, &[1 - kept]);
        let reply = s.until_assigned(&mut second, request, 2);
        s.record("the second gets all", 1, Some(reply));
    });
}

#[test]
fn a_static_member_keeps_its_partitions_while_away() {
    compare("consumer-heartbeat-static", |s| {
        let (topic, group) = (s.create_topic("t", 2, &[]), s.group("g"));
        let full = |m: &Member| m.full_beat(&topic, &[]).with_instance_id(Some(text("i")));
        let (mut old, new) = (Member::new(&group, "old"), Member::new(&group, "new"));
        let request = full(&old);
        s.until_assigned(&mut old, request, 2);
        s.step("the instance is in use", 1, &full(&new));
        s.step("another's instance", 1, &full(&new.at(old.epoch)));
        s.step("going away", 1, &full(&old.at(-2)));
        s.step("returning", 1, &full(&new));
        s.step("its former self", 1, &full(&old));
        s.step("leaving for good", 1, &full(&new.at(-1)));
    });
}

#[test]
fn a_pattern_matches_whole_names_and_follows_new_topics() {
    compare("consumer-heartbeat-regex", |s| {
        let (topic, group) = (s.create_topic("t1", 1, &[]), s.group("g"));
        s.create_topic("t1-longer", 4, &[]);
        let mut member = Member::new(&group, "a");
        let request = (member
            .full_beat(&topic, &[])
            .with_subscribed_topic_names(None))
        .with_subscribed_topic_regex(Some(text(&format!(r"{}\d", s.name("t").as_str()))));
        let mut reply = s.until_assigned(&mut member, request.clone(), 1);
        // Kafka takes one more epoch to match the pattern.
        reply.member_epoch = 0;
        s.record("one topic", 1, Some(reply));
        s.create_topic("t2", 2, &[]);
        let reply = s.until_assigned(&mut member, request, 3);
        s.note("topics", reply.assignment.unwrap().topic_partitions.len());
        let none = member
            .full_beat(&topic, &[])
            .with_subscribed_topic_names(Some(vec![]));
        s.until_assigned(
            &mut member,
            none.with_subscribed_topic_regex(Some(text(""))),
            0,
        );
    });
}
