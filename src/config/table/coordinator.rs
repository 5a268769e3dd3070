//! The settings of a node's group coordinators.

use super::Fallback::{Derived, Value};
use super::Kind::{AnyOf, Int, Long, OneOf};
use super::Setting;

const MAX: i32 = i32::MAX;

#[rustfmt::skip]
pub const COORDINATOR: &[Setting] = &[
    Setting::active("group.coordinator.memory.bytes", Long(1),
        Derived("an eighth of `memory.bytes`"),
        "Memory for [groups](groups.md), members and offsets, beside `memory.bytes`. \
         Each core gets an equal part, of at most 1 GiB."),
    Setting::active("group.initial.rebalance.delay.ms", Int(0, MAX), Value("3000"),
        "An empty classic group waits this long for more members, and again if some came."),
    Setting::active("group.min.session.timeout.ms", Int(0, MAX), Value("6000"),
        "The shortest session timeout that a classic member may ask for."),
    Setting::active("group.max.session.timeout.ms", Int(0, MAX), Value("1800000"),
        "The longest session timeout that a classic member may ask for."),
    Setting::active("group.max.size", Int(1, MAX), Value("2147483647"),
        "Most members of a classic group."),
    Setting::active("group.consumer.max.size", Int(1, MAX), Value("2147483647"),
        "Most members of a group of the consumer protocol."),
    Setting::active("group.consumer.assignors", AnyOf(&["uniform", "range"]),
        Value("uniform,range"),
        "The assignors that members may ask for. The first is for groups in which none does."),
    Setting::active("group.consumer.migration.policy",
        OneOf(&["bidirectional", "upgrade", "downgrade", "disabled"]), Value("bidirectional"),
        "Whether a group with members may change from the classic to the consumer protocol, \
         and back."),
    Setting::active("group.consumer.session.timeout.ms", Int(1, MAX), Value("45000"),
        "The default of the group setting."),
    Setting::active("group.consumer.min.session.timeout.ms", Int(1, MAX), Value("45000"),
        "The least `consumer.session.timeout.ms` of a group."),
    Setting::active("group.consumer.max.session.timeout.ms", Int(1, MAX), Value("60000"),
        "The greatest `consumer.session.timeout.ms` of a group."),
    Setting::active("group.consumer.heartbeat.interval.ms", Int(1, MAX), Value("5000"),
        "The default of the group setting."),
    Setting::active("group.consumer.min.heartbeat.interval.ms", Int(1, MAX), Value("5000"),
        "The least `consumer.heartbeat.interval.ms` of a group."),
    Setting::active("group.consumer.max.heartbeat.interval.ms", Int(1, MAX), Value("15000"),
        "The greatest `consumer.heartbeat.interval.ms` of a group."),
    Setting::active("offset.metadata.max.bytes", Int(0, i16::MAX as i32), Value("4096"),
        "An offset with longer metadata is refused."),
    Setting::active("offsets.retention.minutes", Int(1, MAX), Value("10080"),
        "How long the offsets of a topic are kept that no member subscribes to."),
    Setting::active("offsets.retention.check.interval.ms", Long(1), Value("600000"),
        "How often old offsets and empty groups are looked for."),
    Setting::active("offsets.topic.num.partitions", Int(1, 10_000), Value("50"),
        "Partitions of `__consumer_offsets`. It counts only when that is created."),
    Setting::active("offsets.topic.segment.bytes", Int(1 << 20, MAX), Value("104857600"),
        "`segment.bytes` of `__consumer_offsets`. It counts only when that is created."),
];
