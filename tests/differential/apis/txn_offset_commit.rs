//! AddOffsetsToTxn, TxnOffsetCommit, and OffsetFetch with `require_stable`.

use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, GroupId, TxnOffsetCommitRequest,
    TxnOffsetCommitResponse,
};

use super::groups::{self, Member};
use super::offset_fetch::fetch;
use super::transactions::{impostors, normalise_unverified};
use crate::rig::{Aliases, Normalise, Topic, Writer, compare, text, versions};

impl Normalise for AddOffsetsToTxnResponse {
    fn normalise(&mut self, _: &mut Aliases) {}
}

impl Normalise for TxnOffsetCommitResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        for topic in &mut self.topics {
            aliases.topic_id(&mut topic.topic_id);
            topic.partitions.sort_by_key(|p| p.partition_index);
            (topic.partitions.iter_mut()).for_each(|p| normalise_unverified(&mut p.error_code));
        }
    }
}

fn add(writer: &Writer, group: &GroupId) -> AddOffsetsToTxnRequest {
    AddOffsetsToTxnRequest::default()
        .with_transactional_id(writer.id.clone())
        .with_producer_id(writer.producer.id.0.into())
        .with_producer_epoch(writer.producer.epoch)
        .with_group_id(group.clone())
}

fn commit(writer: &Writer, group: &GroupId, topic: &Topic, offset: i64) -> TxnOffsetCommitRequest {
    let mut request = writer.commit_offset(group, &topic.name, offset);
    request.topics[0].topic_id = topic.id;
    request
}

#[test]
fn only_the_producer_adds_a_group() {
    compare("add-offsets", |s| {
        let (group, writer) = (s.group("g"), s.writer("w"));
        for v in versions::<AddOffsetsToTxnRequest>() {
            s.step("a group", v, &add(&writer, &group));
            s.step("the empty group", v, &add(&writer, &text("").into()));
            for (label, impostor) in impostors(&writer) {
                s.step(label, v, &add(&impostor, &group));
            }
        }
    });
}

#[test]
fn an_offset_is_unstable_until_its_transaction_ends() {
    compare("txn-offset-commit", |s| {
        let (topic, unknown) = (s.create_topic("t", 2, &[]), s.unknown_topic());
        for v in versions::<TxnOffsetCommitRequest>() {
            let (group, writer) = (s.group(&format!("g{v}")), s.writer(&format!("w{v}")));
            s.call(8, &groups::commit(&group, &topic, &[(0, 1), (1, 1)]));
            for (label, impostor) in &impostors(&writer)[..4] {
                s.step(label, v, &commit(impostor, &group, &topic, 2));
            }
            s.step("before any add", v, &commit(&writer, &group, &topic, 3));
            s.call(3, &add(&writer, &group));
            s.step("after the add", v, &commit(&writer, &group, &topic, 4));
            s.step("an unknown topic", v, &commit(&writer, &group, &unknown, 5));
            s.step(
                "the empty group",
                v,
                &commit(&writer, &text("").into(), &topic, 5),
            );
            let mut long = commit(&writer, &group, &topic, 6);
            long.topics[0].partitions[0].committed_metadata = Some(text(&"m".repeat(4097)));
            s.step("long metadata", v, &long);
            for when in ["pending", "ended"] {
                for (v, asked) in (7..=10).flat_map(|v| [(v, Some(&topic)), (v, None)]) {
                    s.step(when, v, &fetch(v, &group, asked));
                    let stable = fetch(v, &group, asked).with_require_stable(true);
                    s.step(&format!("{when}, if stable"), v, &stable);
                }
                s.finish(if v >= 5 { 5 } else { 4 }, &writer, v % 2 == 0);
            }
            s.step("a late commit", v, &commit(&writer, &group, &topic, 7));
        }
    });
}

#[test]
fn a_producer_that_names_a_member_is_fenced_with_it() {
    compare("txn-offset-members", |s| {
        let (topic, writer) = (s.create_topic("t", 1, &[]), s.writer("w"));
        let group = s.group("classic");
        let classic = s.sole_member(&groups::join(&group), "");
        let consumer = s.sole_consumer("consumer", &topic, 1);
        let missing = Member::new(&s.group("missing"), "m").at(1);
        for (kind, member) in [
            ("classic", classic),
            ("consumer", consumer),
            ("missing", missing),
        ] {
            s.call(3, &add(&writer, &member.group));
            for v in 3..=*versions::<TxnOffsetCommitRequest>().end() {
                for (label, by) in [
                    ("the member", member.clone()),
                    ("a later epoch", member.at(member.epoch + 1)),
                    ("a stranger", member.stranger()),
                    ("nobody", Member::new(&member.group, "").at(-1)),
                ] {
                    // It would create the group.
                    if (kind, label) == ("missing", "nobody") {
                        continue;
                    }
                    let request = commit(&writer, &by.group, &topic, 1).with_member_id(by.id);
                    let request = request.with_generation_id_or_member_epoch(by.epoch);
                    s.step(&format!("{label} of a {kind} group"), v, &request);
                }
            }
        }
    });
}
