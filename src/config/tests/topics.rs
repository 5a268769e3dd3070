use super::*;
use crate::batch::Codec;

#[track_caller]
fn topic(node: &str, own: &str) -> TopicConfig {
    let (node, own) = (live(&config(node)), overrides(own));
    Scope::Topic.check(&node, &own).unwrap();
    TopicConfig::resolve(&node, &own)
}

#[test]
fn each_setting_and_its_node_key_fill_the_same_field() {
    let expected = TopicConfig {
        segment_bytes: 2_000_000,
        segment_ms: 2,
        segment_jitter_ms: 3,
        segment_index_bytes: 4,
        index_interval_bytes: 5,
        max_message_bytes: 6,
        message_timestamp_type: TimestampType::LogAppendTime,
        message_timestamp_before_max_ms: 7,
        message_timestamp_after_max_ms: 8,
        cleanup_policy: CleanupPolicy {
            compact: true,
            delete: false,
        },
        retention_ms: 12,
        retention_bytes: 13,
        delete_retention_ms: 14,
        min_compaction_lag_ms: 15,
        max_compaction_lag_ms: 16,
        min_cleanable_dirty_ratio: 0.25,
        compression_type: Some(Codec::Zstd),
        compression_gzip_level: 2,
        compression_zstd_level: 11,
        min_insync_replicas: Some(1),
        unclean_leader_election_enable: true,
        leader_replication_throttled_replicas: ThrottledReplicas::None,
        follower_replication_throttled_replicas: ThrottledReplicas::None,
        write_behind: true,
        flush_ms: 9,
        flush_messages: 10,
    };
    let own = "segment.bytes=2000000 segment.ms=2 segment.jitter.ms=3 segment.index.bytes=4
        index.interval.bytes=5 max.message.bytes=6 message.timestamp.type=LogAppendTime
        message.timestamp.before.max.ms=7 message.timestamp.after.max.ms=8 cleanup.policy=compact
        min.insync.replicas=1 write.behind=TRUE flush.ms=9 flush.messages=10
        retention.ms=12 retention.bytes=13 delete.retention.ms=14 min.compaction.lag.ms=15
        max.compaction.lag.ms=16 min.cleanable.dirty.ratio=0.25 unclean.leader.election.enable=true
        compression.type=zstd compression.gzip.level=2 compression.zstd.level=11";
    let node = "log.segment.bytes=2000000 log.roll.ms=2 log.roll.jitter.ms=3
        log.index.size.max.bytes=4 log.index.interval.bytes=5 message.max.bytes=6
        log.message.timestamp.type=logappendtime log.message.timestamp.before.max.ms=7
        log.message.timestamp.after.max.ms=8 log.cleanup.policy=Compact min.insync.replicas=1
        write.behind=true flush.ms=9 log.flush.interval.messages=10
        log.retention.ms=12 log.retention.bytes=13 log.cleaner.delete.retention.ms=14
        log.cleaner.min.compaction.lag.ms=15 log.cleaner.max.compaction.lag.ms=16
        log.cleaner.min.cleanable.ratio=0.25 unclean.leader.election.enable=true
        compression.type=ZSTD compression.gzip.level=2 compression.zstd.level=11";
    assert_eq!(topic("", own), expected);
    assert_eq!(topic(node, ""), expected);
    assert_eq!(topic("", "internal.segment.bytes=100").segment_bytes, 100);
}

#[test]
fn the_topic_wins_over_the_node_and_milliseconds_over_hours() {
    assert_eq!(topic("", "").segment_ms, 604_800_000);
    assert_eq!(topic("log.roll.hours=2", "").segment_ms, 7_200_000);
    assert_eq!(topic("log.roll.ms=5 log.roll.hours=2", "").segment_ms, 5);
    assert_eq!(topic("log.roll.ms=5", "segment.ms=6").segment_ms, 6);
    assert!(!topic("write.behind=true", "write.behind=false").write_behind);
}

#[test]
fn a_throttled_broker_id_counts_for_its_node() {
    let config = topic(
        "",
        "leader.replication.throttled.replicas=0:10001,1:2,99999999999:1
         follower.replication.throttled.replicas=*",
    );
    let is_listed = |index, node| {
        config
            .leader_replication_throttled_replicas
            .contains(index, NodeId(node))
    };
    assert!(is_listed(0, 1) && is_listed(1, 2) && !is_listed(0, 2) && !is_listed(1, 1));
    assert!(
        config
            .follower_replication_throttled_replicas
            .contains(7, NodeId(7))
    );
}

#[test]
fn flush_settings_alone_relax_nothing() {
    assert!(!topic("log.flush.interval.ms=1000", "flush.messages=1000").write_behind);
}

#[test]
fn a_bad_override_is_refused_in_kafkas_words() {
    for (own, words) in [
        (
            "log.segment.bytes=1",
            "Unknown topic config name: log.segment.bytes",
        ),
        (
            "segment.bytes=1",
            "Invalid value 1 for configuration segment.bytes: Value must be at least 1048576",
        ),
        ("segment.bytes=3000000000", "Not a number of type INT"),
        ("retention.ms=-2", "Value must be at least -1"),
        (
            "cleanup.policy=Delete",
            "String must be one of: compact, delete",
        ),
        ("cleanup.policy=delete,", "String must be one of"),
        ("compression.gzip.level=0", "between 1 and 9 or equal to -1"),
        ("min.cleanable.dirty.ratio=1.5", "no more than 1"),
        (
            "leader.replication.throttled.replicas=*,0:1",
            "partitionId:brokerId",
        ),
        (
            "min.compaction.lag.ms=5 max.compaction.lag.ms=4",
            "(5) > max.compaction.lag.ms (4)",
        ),
        ("remote.storage.enable=True", "no tiered storage"),
    ] {
        let error = Scope::Topic
            .check(&live(&config("")), &overrides(own))
            .expect_err(own);
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn overrides_without_effect_are_listed() {
    let own = overrides("preallocate=true segment.ms=1 compression.lz4.level=1");
    assert_eq!(
        Scope::Topic.inactive(&own),
        ["compression.lz4.level", "preallocate"]
    );
}

#[test]
fn a_description_says_where_each_value_comes_from() {
    let node = config("log.retention.hours=-1 log.roll.hours=1");
    let described = live(&node).describe_topic(&overrides("preallocate=TRUE"), 3);
    let find = |name| {
        described
            .iter()
            .find(|s| s.name == name)
            .map(|s| (s.value.as_deref().unwrap(), s.source as i8))
    };
    assert_eq!(find("preallocate"), Some(("true", 1)));
    assert_eq!(find("segment.ms"), Some(("3600000", 4)));
    assert_eq!(find("retention.ms"), Some(("-1", 4)));
    assert_eq!(find("min.insync.replicas"), Some(("2", 5)));
    assert_eq!(find("internal.segment.bytes"), None);
    assert!(described.is_sorted_by_key(|setting| &setting.name));
}

#[test]
fn all_that_is_described_can_be_written_back() {
    let node = config("log.retention.minutes=-1 log.cleanup.policy=DELETE,compact");
    let described = live(&node).describe_topic(&overrides(""), 1);
    let own = described
        .into_iter()
        .map(|s| (s.name.into(), s.value.unwrap()))
        .collect();
    Scope::Topic.check(&live(&config("")), &own).unwrap();
    let copy = TopicConfig::resolve(&live(&config("")), &own);
    let original = TopicConfig::resolve(&live(&node), &overrides("min.insync.replicas=1"));
    assert_eq!(copy, original);
}
