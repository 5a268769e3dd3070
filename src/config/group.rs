//! A group's settings: its own overrides, over the node's keys and within the node's bounds.

use std::ops::RangeInclusive;

use super::table::{self, Setting};
use super::topic::parse;
use super::{ConfigError, LiveConfig, Overrides, Scope};

/// The active settings of one group. `docs/configuration.md` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupConfig {
    pub consumer_session_timeout_ms: i32,
    pub consumer_heartbeat_interval_ms: i32,
}

impl GroupConfig {
    /// A value that the node's bounds have since come to exclude counts as the nearest bound.
    pub fn resolve(node: &LiveConfig, overrides: &Overrides) -> Self {
        let own: Overrides = Scope::Group.valid(overrides).collect();
        let get = |name| {
            let setting = table::group_setting(name).filter(|setting| setting.active);
            let setting = setting.expect("only active settings are read");
            match (own.get(name), node.layers.inherited(setting)) {
                (Some(value), _) => {
                    let range = range(node, setting);
                    parse::<i32>(value).max(*range.start()).min(*range.end())
                }
                (None, Some((value, _))) => parse(&value),
                (None, None) => parse(setting.default_value().expect("it has a default")),
            }
        };
        Self {
            consumer_session_timeout_ms: get("consumer.session.timeout.ms"),
            consumer_heartbeat_interval_ms: get("consumer.heartbeat.interval.ms"),
        }
    }
}

fn range(node: &LiveConfig, setting: &Setting) -> RangeInclusive<i32> {
    let bound = |side: usize| node.layers.value(setting.bounds?[side]).map(parse);
    bound(0).unwrap_or(i32::MIN)..=bound(1).unwrap_or(i32::MAX)
}

/// Checks the settings of a group against the node's bounds and each other.
pub(super) fn check_together(node: &LiveConfig, overrides: &Overrides) -> Result<(), ConfigError> {
    for (name, value) in Scope::Group.valid(overrides) {
        if let Some(setting) = table::group_setting(&name)
            && let Some([min_key, max_key]) = setting.bounds
            && let range = range(node, setting)
            && !range.contains(&parse(&value))
        {
            let (min, max) = range.into_inner();
            let reason = format!("Value must be from {min} ({min_key}) to {max} ({max_key})");
            return Err(ConfigError::invalid(&name, &value, reason));
        }
    }
    let group = GroupConfig::resolve(node, overrides);
    let session = group.consumer_session_timeout_ms;
    let heartbeat = group.consumer_heartbeat_interval_ms;
    if session <= heartbeat {
        return Err(ConfigError::Conflict(format!(
            "consumer.session.timeout.ms ({session}) must be greater than \
             consumer.heartbeat.interval.ms ({heartbeat})"
        )));
    }
    Ok(())
}
