//! The settings of a group: all of Kafka 4.4's. Those that it keeps from clients have no default
//! here, and so are described only once they are set.
//!
//! To put an inactive one to work, make its row active and read it in `GroupConfig::resolve`.

use super::Fallback::{Derived, Value};
use super::Kind::{Bool, Int, Long, OneOf, Text};
use super::{Setting, key};

const MAX: i32 = i32::MAX;

pub const AT_ONCE: &str = "A group's assignment is computed as soon as it is needed.";
pub const ONE_THREAD: &str = "Each core does its own work on one thread, within `memory.bytes`.";
pub const NO_SHARE_GROUPS: &str = "There are no share groups.";
pub const NO_STREAMS_GROUPS: &str = "There are no streams groups.";

#[rustfmt::skip]
pub const GROUP: &[Setting] = &[
    Setting::active("consumer.session.timeout.ms", Int(1, MAX), Value("45000"),
        "With the consumer protocol, a member that is silent for this long is removed.")
        .or(&[key("group.consumer.session.timeout.ms")])
        .between("group.consumer.min.session.timeout.ms", "group.consumer.max.session.timeout.ms"),
    Setting::active("consumer.heartbeat.interval.ms", Int(1, MAX), Value("5000"),
        "With the consumer protocol, how often members are told to send a heartbeat.")
        .or(&[key("group.consumer.heartbeat.interval.ms")])
        .between("group.consumer.min.heartbeat.interval.ms", "group.consumer.max.heartbeat.interval.ms"),

    Setting::inactive("consumer.assignment.interval.ms", Int(0, MAX), Value("1000"), AT_ONCE)
        .or(&[key("group.consumer.assignment.interval.ms")]),
    Setting::inactive("consumer.assignor.offload.enable", Bool, Derived("none"), ONE_THREAD)
        .or(&[key("group.consumer.assignor.offload.enable")]),

    Setting::inactive("errors.deadletterqueue.copy.record.enable", Bool,
        Value("false"), NO_SHARE_GROUPS),
    Setting::inactive("errors.deadletterqueue.topic.name", Text("name"),
        Value(""), NO_SHARE_GROUPS),
    Setting::inactive("share.assignment.interval.ms", Int(0, MAX), Value("1000"), NO_SHARE_GROUPS)
        .or(&[key("group.share.assignment.interval.ms")]),
    Setting::inactive("share.assignor.offload.enable", Bool, Derived("none"), NO_SHARE_GROUPS)
        .or(&[key("group.share.assignor.offload.enable")]),
    Setting::inactive("share.auto.offset.reset", Text("text"), Value("latest"), NO_SHARE_GROUPS),
    Setting::inactive("share.delivery.count.limit", Int(2, MAX), Value("5"), NO_SHARE_GROUPS)
        .or(&[key("group.share.delivery.count.limit")]),
    Setting::inactive("share.heartbeat.interval.ms", Int(1, MAX), Value("5000"), NO_SHARE_GROUPS)
        .or(&[key("group.share.heartbeat.interval.ms")]),
    Setting::inactive("share.isolation.level", OneOf(&["read_committed", "read_uncommitted"]),
        Value("read_uncommitted"), NO_SHARE_GROUPS),
    Setting::inactive("share.partition.max.record.locks", Int(100, MAX),
        Value("2000"), NO_SHARE_GROUPS)
        .or(&[key("group.share.partition.max.record.locks")]),
    Setting::inactive("share.record.lock.duration.ms", Int(1000, MAX),
        Value("30000"), NO_SHARE_GROUPS)
        .or(&[key("group.share.record.lock.duration.ms")]),
    Setting::inactive("share.renew.acknowledge.enable", Bool, Value("true"), NO_SHARE_GROUPS),
    Setting::inactive("share.session.timeout.ms", Int(1, MAX), Value("45000"), NO_SHARE_GROUPS)
        .or(&[key("group.share.session.timeout.ms")]),

    Setting::inactive("streams.acceptable.recovery.lag", Long(0),
        Derived("none"), NO_STREAMS_GROUPS)
        .or(&[key("group.streams.acceptable.recovery.lag")]),
    Setting::inactive("streams.assignment.interval.ms", Int(0, MAX),
        Value("1000"), NO_STREAMS_GROUPS)
        .or(&[key("group.streams.assignment.interval.ms")]),
    Setting::inactive("streams.assignor.name", Text("name"), Value("sticky"), NO_STREAMS_GROUPS)
        .or(&[key("group.streams.assignors")]),
    Setting::inactive("streams.assignor.offload.enable", Bool, Derived("none"), NO_STREAMS_GROUPS)
        .or(&[key("group.streams.assignor.offload.enable")]),
    Setting::inactive("streams.heartbeat.interval.ms", Int(1, MAX),
        Value("5000"), NO_STREAMS_GROUPS)
        .or(&[key("group.streams.heartbeat.interval.ms")]),
    Setting::inactive("streams.initial.rebalance.delay.ms", Int(0, MAX),
        Value("3000"), NO_STREAMS_GROUPS)
        .or(&[key("group.streams.initial.rebalance.delay.ms")]),
    Setting::inactive("streams.num.standby.replicas", Int(0, MAX), Value("0"), NO_STREAMS_GROUPS)
        .or(&[key("group.streams.num.standby.replicas")]),
    Setting::inactive("streams.num.warmup.replicas", Int(0, MAX),
        Derived("none"), NO_STREAMS_GROUPS)
        .or(&[key("group.streams.num.warmup.replicas")]),
    Setting::inactive("streams.rack.aware.assignment.tags", Text("list"),
        Value(""), NO_STREAMS_GROUPS)
        .or(&[key("group.streams.rack.aware.assignment.tags")]),
    Setting::inactive("streams.session.timeout.ms", Int(1, MAX), Value("45000"), NO_STREAMS_GROUPS)
        .or(&[key("group.streams.session.timeout.ms")]),
    Setting::inactive("streams.task.offset.interval.ms", Int(1, MAX),
        Derived("none"), NO_STREAMS_GROUPS)
        .or(&[key("group.streams.task.offset.interval.ms")]),
];
