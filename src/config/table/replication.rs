//! The settings of replication, of leadership and of balancing.

use super::Fallback::{Derived, Value};
use super::Kind::{Bool, Int, Long, Text};
use super::Setting;
use super::topic::UNLIMITED;

/// The one node key that neither a file nor the cluster's defaults can hold.
pub const DRAIN: &str = "node.drain";

const RACK_AWARE: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

#[rustfmt::skip]
pub const REPLICATION: &[Setting] = &[
    Setting::active("replica.lag.time.max.ms", Long(1), Value("30000"),
        "A follower that has not caught up for this long leaves the in-sync set."),
    Setting::active("replica.selector.class", Text("class"), Derived("none"),
        "With Kafka's `RackAwareReplicaSelector`, a consumer reads from a replica in its \
         `client.rack`.")
        .only(&["", RACK_AWARE],
            "Java plug-ins cannot run here. Name Kafka's RackAwareReplicaSelector in full, or \
             remove it"),
    Setting::active("auto.leader.rebalance.enable", Bool, Value("true"),
        "Gives a partition back to its first replica once that is in sync."),
    Setting::active("leader.imbalance.check.interval.seconds", Long(1), Value("5"),
        "How often the controller looks for such partitions. Kafka's default is 300."),
    Setting::active("controlled.shutdown.enable", Bool, Value("true"),
        "A node that is told to stop first hands its partitions to other leaders."),
    Setting::active("auto.replica.balance.enable", Bool, Value("true"),
        "Moves replicas until each node has its share. Those that an operator assigned stay."),
    Setting::active("offsets.topic.replication.factor", Int(1, i16::MAX as i32), Value("3"),
        "Replicas of `__consumer_offsets`. It has fewer while there are fewer nodes, and gains \
         the rest as they join."),

    Setting::active("leader.replication.throttled.rate", Long(0), UNLIMITED,
        "Bytes a second that a node sends for the partitions in \
         `leader.replication.throttled.replicas` to followers that are not in sync.")
        .dynamic(),
    Setting::active("follower.replication.throttled.rate", Long(0), UNLIMITED,
        "Bytes a second that a node takes for its replicas in \
         `follower.replication.throttled.replicas` while they are not in sync.")
        .dynamic(),
    Setting::active("replica.alter.log.dirs.io.max.bytes.per.second", Long(0), UNLIMITED,
        "Bytes a second that a node copies between its data directories.")
        .dynamic(),
    Setting::active("replica.balance.throttled.rate", Long(1), Value("100000000"),
        "Bytes a second that a node sends, and takes, for the moves of balancing and draining.")
        .dynamic(),
    Setting::active(DRAIN, Bool, Value("false"),
        "Moves all replicas off this node, and places no new ones there. \
         `bobbin cluster drain` sets it; a file or the cluster's defaults cannot.")
        .dynamic(),
];
