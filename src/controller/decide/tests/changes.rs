//! More partitions, and other settings, for what exists.

use super::*;
use crate::config::Edit;
use crate::controller::decide::settings::MAX_CONFIGURED_GROUPS;
use crate::metadata::Resource;

fn growth(topic: &str, count: i32) -> Growth {
    Growth {
        topic: topic.into(),
        count,
        assignments: None,
    }
}

fn setting(target: Target, settings: &[(&str, &str)]) -> Alteration {
    let edit = |&(key, value): &(&str, &str)| (key.to_owned(), Edit::Set(value.into()));
    Alteration {
        target,
        replace: false,
        edits: settings.iter().map(edit).collect(),
    }
}

#[test]
fn new_partitions_go_where_their_topic_has_fewest() {
    let mut cluster = Cluster::new(2, &[A]);
    cluster.create(assigned(&[(0, &[1]), (1, &[1])])).unwrap();
    let other = NewTopic {
        name: "other".into(),
        ..assigned(&[(0, &[10_001]), (1, &[10_001]), (2, &[10_001])])
    };
    cluster.create(other).unwrap();
    cluster.run(|decider| decider.add_partitions(&[growth("assigned", 4)]))[0]
        .as_ref()
        .unwrap();
    assert_eq!(
        cluster.leaders("assigned"),
        [1, 1, 10_001, 10_001].map(Some)
    );
}

#[test]
fn a_refused_growth_leaves_its_topic_and_the_others_alone() {
    let mut cluster = Cluster::new(1, &[A]);
    let names = ["a", "b", "c", "__consumer_offsets"];
    cluster
        .create_all(names.map(|name| sized(name, 1)))
        .unwrap();
    let growths = Vec::from_iter(
        names
            .iter()
            .zip([9000, 9000, 2, 2])
            .map(|(n, c)| growth(n, c)),
    );
    let outcomes = cluster.run(|decider| decider.add_partitions(&growths));
    assert!(matches!(
        outcomes[..],
        [
            Ok(()),
            Err(GrowError::TooMany),
            Ok(()),
            Err(GrowError::Internal)
        ]
    ));
    assert_eq!(
        names.map(|name| cluster.leaders(name).len()),
        [9000, 1, 2, 1]
    );
}

#[test]
fn an_alteration_is_checked_against_the_ones_before_it() {
    let mut cluster = Cluster::new(1, &[A]);
    let id = cluster.create(sized("t", 1)).unwrap().id;
    let alterations = vec![
        setting(
            Target::Cluster,
            &[("log.cleaner.max.compaction.lag.ms", "4")],
        ),
        setting(
            Target::Topic("t".into()),
            &[("segment.ms", "1"), ("min.compaction.lag.ms", "5")],
        ),
    ];
    let outcomes = cluster.run(|decider| decider.alter_settings(alterations));
    assert!(matches!(
        outcomes[..],
        [Ok(()), Err(AlterError::Setting(..))]
    ));
    assert!(cluster.image.settings(&Resource::Topic(id)).is_empty());
}

#[test]
fn only_a_topic_itself_can_have_a_retention_of_zero() {
    let mut cluster = Cluster::new(1, &[A]);
    cluster.create(sized("t", 1)).unwrap();
    let alterations = vec![
        setting(Target::Cluster, &[("log.retention.ms", "0")]),
        setting(Target::Node(NODE), &[("log.retention.ms", "0")]),
        setting(Target::Topic("t".into()), &[("retention.ms", "0")]),
    ];
    let outcomes = cluster.run(|decider| decider.alter_settings(alterations));
    assert!(matches!(outcomes[..], [Err(_), Err(_), Ok(())]));
}

#[test]
fn only_so_many_groups_have_settings() {
    let mut cluster = Cluster::new(1, &[A]);
    let own = [("share.renew.acknowledge.enable", "true")];
    let group = |n: usize| setting(Target::Group(n.to_string()), &own);
    let mut alterations = Vec::from_iter((0..=MAX_CONFIGURED_GROUPS).map(group));
    alterations.push(Alteration {
        replace: true,
        ..setting(Target::Group("0".into()), &[])
    });
    alterations.push(group(MAX_CONFIGURED_GROUPS));
    let outcomes = cluster.run(|decider| decider.alter_settings(alterations));
    let last = &outcomes[MAX_CONFIGURED_GROUPS - 1..];
    assert!(matches!(
        last,
        [Ok(()), Err(AlterError::TooManyGroups), Ok(()), Ok(())]
    ));
}

#[test]
fn a_snapshot_keeps_every_setting_and_added_partition() {
    let mut cluster = Cluster::new(2, &[A]);
    cluster.create(sized("t", 1)).unwrap();
    let alterations = vec![
        setting(Target::Topic("t".into()), &[("segment.ms", "1")]),
        setting(Target::Cluster, &[("log.roll.ms", "2")]),
        setting(Target::Node(NODE), &[("log.roll.ms", "3")]),
        setting(
            Target::Group("g".into()),
            &[("consumer.session.timeout.ms", "50000")],
        ),
    ];
    let outcomes = cluster.run(|decider| decider.alter_settings(alterations));
    assert!(outcomes.iter().all(Result::is_ok));
    cluster.run(|decider| decider.add_partitions(&[growth("t", 3)]))[0]
        .as_ref()
        .unwrap();

    let bytes = postcard::to_stdvec(&cluster.image.to_records()).unwrap();
    let mut restored = Image::default();
    for record in postcard::from_bytes::<Vec<Record>>(&bytes).unwrap() {
        restored.apply(record).unwrap();
    }
    assert_eq!(restored, cluster.image);
}
