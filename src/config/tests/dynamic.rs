use super::*;

fn layered(file: &str, cluster: &str, node: &str) -> LiveConfig {
    LiveConfig::resolve(&config(file), &overrides(cluster), &overrides(node))
}

#[track_caller]
fn refusal(scope: Scope, settings: &str) -> String {
    let checked = scope.check(&live(&config("")), &overrides(settings));
    checked.expect_err(settings).to_string()
}

#[test]
fn the_topic_wins_over_the_node_over_the_cluster_over_the_file() {
    let segment_ms = |cluster, node, own| {
        let node = layered("log.roll.hours=1", cluster, node);
        TopicConfig::resolve(&node, &overrides(own)).segment_ms
    };
    assert_eq!(segment_ms("", "", ""), 3_600_000);
    assert_eq!(segment_ms("log.roll.ms=3", "", ""), 3);
    assert_eq!(segment_ms("log.roll.ms=3", "log.roll.ms=2", ""), 2);
    assert_eq!(
        segment_ms("log.roll.ms=3", "log.roll.ms=2", "segment.ms=1"),
        1
    );

    let connections = |cluster, node| {
        layered("max.connections=7", cluster, node)
            .connections
            .node
            .open
    };
    assert_eq!(connections("max.connections=8", ""), 8);
    assert_eq!(connections("max.connections=8", "max.connections=9"), 9);
}

#[test]
fn a_description_lists_every_layer_with_the_one_that_counts_first() {
    let node = layered("log.roll.hours=1", "log.roll.ms=3", "log.roll.ms=2");
    let described = node.describe_topic(&overrides("segment.ms=1"), 1);
    let setting = described.iter().find(|s| s.name == "segment.ms").unwrap();
    let origins = setting.origins.iter();
    let origins: Vec<_> = origins
        .map(|o| format!("{}={} {}", o.name, o.value, o.source as i8))
        .collect();
    let expected = [
        "segment.ms=1 1",
        "log.roll.ms=2 2",
        "log.roll.ms=3 3",
        "log.roll.hours=1 4",
        "log.roll.hours=168 5",
    ];
    assert_eq!(origins, expected);
}

#[test]
fn a_stored_value_that_is_no_longer_valid_counts_as_not_set() {
    let node = layered("max.connections=7", "gone=1", "max.connections=many");
    assert_eq!(node.connections.node.open, 7);
    let topic = TopicConfig::resolve(&node, &overrides("gone=1 segment.ms=0"));
    assert_eq!(topic.segment_ms, 604_800_000);
}

#[test]
fn all_of_a_node_or_group_that_is_described_as_writable_can_be_written_back() {
    let file = config("log.retention.hours=1 max.connections=2 listener.name.a.max.connections=1");
    let node = live(&file);
    for (scope, described) in [
        (Scope::Node, node.describe_node(&file, 1)),
        (Scope::Group, node.describe_group(&Overrides::new())),
    ] {
        let writable = described.into_iter().filter(|setting| !setting.read_only);
        let own: Overrides = writable
            .filter_map(|s| Some((s.name.into(), s.value?)))
            .collect();
        assert!(own.len() > 20);
        scope.check(&node, &own).unwrap();
    }
}

#[test]
fn a_secret_is_not_repeated() {
    for key in [
        "ssl.key.password",
        "listener.name.a.plain.sasl.jaas.config",
        "delegation.token.secret.key",
        "my.plug.in.password",
    ] {
        let message = refusal(Scope::Node, &format!("{key}=hunter2"));
        assert!(
            message.contains(key) && !message.contains("hunter2"),
            "{message}"
        );
    }
    let file = config("ssl.key.password=hunter2");
    let described = live(&file).describe_node(&file, 1);
    assert!(!format!("{described:?} {file:?} {:?}", live(&file)).contains("hunter2"));
    assert!(
        described
            .iter()
            .any(|s| s.name == "ssl.key.password" && s.is_sensitive())
    );
}

#[test]
fn a_bad_dynamic_setting_is_refused_with_its_cause() {
    for (scope, settings, words) in [
        (Scope::Node, "log.retention.hours=1", "only at the start"),
        (Scope::Node, "listeners=SSL://:1", "only at the start"),
        (
            Scope::Node,
            "listener.name.a.ssl.client.auth=required",
            "only at the start",
        ),
        (
            Scope::Node,
            "max.conections=9",
            "nearest valid one is max.connections",
        ),
        (Scope::Node, "max.connections=0", "could raise it again"),
        (Scope::Node, "num.io.threads=x", "Not a number"),
        (
            Scope::Group,
            "session.timeout.ms=1",
            "Unknown group config name",
        ),
        (
            Scope::Group,
            "consumer.session.timeout.ms=5",
            "consumer.session.timeout.ms",
        ),
    ] {
        let message = refusal(scope, settings);
        assert!(message.contains(words), "{settings} gave: {message}");
    }
}

#[test]
fn lists_grow_and_shrink_from_their_default() {
    let mut own = Overrides::new();
    let mut policy_after = |edit| {
        let edits = vec![("cleanup.policy".to_owned(), edit)];
        Scope::Topic.edit(&mut own, edits).unwrap();
        own.get("cleanup.policy").cloned().unwrap_or("unset".into())
    };
    assert_eq!(
        policy_after(Edit::Append("compact, delete".into())),
        "delete,compact"
    );
    assert_eq!(policy_after(Edit::Subtract("delete".into())), "compact");
    assert_eq!(policy_after(Edit::Delete), "unset");

    let edits = vec![("segment.ms".to_owned(), Edit::Append("1".into()))];
    let refused = Scope::Topic.edit(&mut own, edits);
    assert!(matches!(refused, Err(ConfigError::NotAList(_))));
}

#[test]
fn a_group_stays_within_the_nodes_bounds() {
    let own = overrides("consumer.session.timeout.ms=30000");
    let message = refusal(Scope::Group, "consumer.session.timeout.ms=30000");
    assert!(message.contains("from 45000 (group.consumer.min.session.timeout.ms) to 60000"));

    let lenient = live(&config(
        "group.consumer.min.session.timeout.ms=10000 group.consumer.session.timeout.ms=20000",
    ));
    Scope::Group.check(&lenient, &own).unwrap();
    let session = |node: &LiveConfig, own: &Overrides| {
        GroupConfig::resolve(node, own).consumer_session_timeout_ms
    };
    assert_eq!(session(&lenient, &own), 30_000);
    assert_eq!(session(&lenient, &Overrides::new()), 20_000);
    // As after a restart without those keys.
    assert_eq!(session(&live(&config("")), &own), 45_000);
}
