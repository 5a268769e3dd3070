//! A leader that lacks records which have been read.

use bobbin::client::{
    Admin, Error,
    admin::NewTopic,
    consumer::{ConsumeError, Seek},
};

use super::*;
use crate::rig::unique;

#[test]
fn a_log_that_an_unclean_election_has_cut_and_refilled_is_noticed() {
    let rig = Rig::exclusive(3);
    let topic = unique("topic");
    let unclean = [
        ("unclean.leader.election.enable", "true"),
        ("min.insync.replicas", "1"),
    ];
    let new = NewTopic {
        partitions: Some(1),
        replication_factor: Some(2),
        configs: unclean
            .map(|(key, value)| (key.into(), value.into()))
            .into(),
        ..NewTopic::named(&topic)
    };
    let admin = Admin::new(&rig.config(&[])).unwrap();
    admin.create_topic(new).wait().unwrap();
    let all = partitions(&topic, 1);
    write(&rig, &all, 0..2);
    let replicas = rig.placements(&topic).remove(0).replica_nodes;
    let (ahead, behind) = (replicas[0].0 % 10_000, replicas[1].0 % 10_000);
    rig.kill(behind);
    write(&rig, &all, 2..4);
    let [mut strict, mut lenient] = ["none", "latest"].map(|policy| {
        let mut consumer = consumer(&rig, &[&[("auto.offset.reset", policy)]]);
        consumer.assign(&all).unwrap();
        consumer.seek(&all[0], Seek::Beginning).unwrap();
        assert_eq!(read(&mut consumer, 4), [0, 1, 2, 3]);
        consumer
    });

    rig.kill(ahead);
    rig.start(behind);
    write(&rig, &all, 10..14);
    let (error, read_on) = (next_error(&mut strict), read(&mut lenient, 4));
    rig.start(ahead);
    assert!(
        matches!(&error, Error::Consume(ConsumeError::Truncated { end, .. }) if end.0 == 2),
        "{error:?}"
    );
    assert_eq!(read_on, [10, 11, 12, 13]);
}
