//! What clients may set while the node runs, and how their edits change a set of overrides.
//!
//! The secrets of TLS stores are dynamic, and so reach the metadata log. No error shows them.

use serde::{Deserialize, Serialize};

use super::kind::{Case, items};
use super::table::{self, NodeKey, Setting};
use super::{ConfigError, LiveConfig, Overrides, ValueType, group, topic, values};

/// A longer value is refused: older protocol versions could not carry it back.
const MAX_VALUE_BYTES: usize = i16::MAX as usize;

/// As above, for a group. Any name can have settings, whether or not the group exists.
const MAX_GROUP_VALUE_BYTES: usize = 1024;

/// A longer key is refused. Only a listener's name can make it so long.
const MAX_KEY_BYTES: usize = 255;

/// More overrides of one node are refused. Only listeners' names can make them so many.
const MAX_OVERRIDES: usize = 256;

/// A lower `max.connections` is refused unless the node's file has it too. It would outlast a
/// restart, and an admin client needs several connections to take it back.
const MIN_DYNAMIC_CONNECTIONS: usize = 4;

/// Whose settings they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Topic,
    /// One node's, or the defaults for all.
    Node,
    Group,
}

/// A change to one setting. It has no `Debug`, since the value may be a secret.
#[derive(Clone, Serialize, Deserialize)]
pub enum Edit {
    Set(String),
    Delete,
    Append(String),
    Subtract(String),
}

impl Scope {
    /// Makes the edits, whose outcome is yet to be [checked](Self::check).
    pub fn edit(
        self,
        overrides: &mut Overrides,
        edits: Vec<(String, Edit)>,
    ) -> Result<(), ConfigError> {
        for (name, edit) in edits {
            let value = match edit {
                Edit::Delete => {
                    overrides.remove(&name);
                    continue;
                }
                Edit::Set(value) => value,
                Edit::Append(given) => {
                    let mut list = self.list(overrides, &name, &given)?;
                    for item in items(&given) {
                        if !list.contains(&item) {
                            list.push(item);
                        }
                    }
                    list.join(",")
                }
                Edit::Subtract(given) => {
                    let mut list = self.list(overrides, &name, &given)?;
                    list.retain(|item| items(&given).all(|gone| gone != *item));
                    list.join(",")
                }
            };
            overrides.insert(name, value);
        }
        Ok(())
    }

    /// Checks each value, and all together. For [`Scope::Node`], `node` already has them.
    pub fn check(self, node: &LiveConfig, overrides: &Overrides) -> Result<(), ConfigError> {
        for (name, text) in overrides {
            self.check_one(name, text)?;
        }
        match self {
            Self::Topic => topic::check_together(node, overrides),
            Self::Group => group::check_together(node, overrides),
            Self::Node => check_node(node, overrides),
        }
    }

    /// The names among `overrides` that are valid and have no effect.
    pub fn inactive(self, overrides: &Overrides) -> Vec<&str> {
        let names = overrides.keys().map(String::as_str);
        let is_inactive = |name: &&str| self.setting(name).is_ok_and(|setting| !setting.active);
        names.filter(is_inactive).collect()
    }

    /// The overrides that pass their check, in their usual spelling.
    pub(super) fn valid(self, overrides: &Overrides) -> impl Iterator<Item = (String, String)> {
        let overrides = overrides.iter();
        overrides
            .filter_map(move |(name, text)| Some((name.clone(), self.check_one(name, text).ok()?)))
    }

    fn check_one(self, name: &str, text: &str) -> Result<String, ConfigError> {
        let setting = self.setting(name)?;
        self.check_length(name, text)?;
        setting.check(name, text, Case::Exact)
    }

    fn check_length(self, name: &str, text: &str) -> Result<(), ConfigError> {
        let max = match self {
            Self::Group => MAX_GROUP_VALUE_BYTES,
            Self::Topic | Self::Node => MAX_VALUE_BYTES,
        };
        if text.len() > max {
            let key = name.into();
            return Err(ConfigError::TooLong { key, max });
        }
        Ok(())
    }

    /// The items that `given` is appended to or subtracted from. As in Kafka, a list that is not
    /// set starts from the table's default, and not from an inherited value.
    fn list<'a>(
        self,
        overrides: &'a Overrides,
        name: &str,
        given: &str,
    ) -> Result<Vec<&'a str>, ConfigError> {
        let setting = self.setting(name)?;
        if setting.kind.value_type() != ValueType::List {
            return Err(ConfigError::NotAList(name.into()));
        }
        self.check_length(name, given)?;
        let own = overrides.get(name).map(String::as_str);
        Ok(items(own.or(setting.default_value()).unwrap_or("")).collect())
    }

    fn setting(self, name: &str) -> Result<Setting, ConfigError> {
        match self {
            Self::Topic => (table::topic_setting(name).copied())
                .ok_or_else(|| ConfigError::UnknownForTopic(name.into())),
            Self::Group => (table::group_setting(name).copied())
                .ok_or_else(|| ConfigError::UnknownForGroup(name.into())),
            Self::Node => dynamic_key(name),
        }
    }
}

fn dynamic_key(name: &str) -> Result<Setting, ConfigError> {
    let is_prefixed = table::split_listener_prefix(name).is_some();
    let reason = match table::node_key(name).filter(|_| name.len() <= MAX_KEY_BYTES) {
        None => return Err(values::unknown(name, false)),
        Some(NodeKey::Checked(setting)) if setting.dynamic => {
            if is_prefixed || !setting.per_listener {
                return Ok(setting);
            }
            "It changes for one listener at a time. Put listener.name.NAME. before it"
        }
        Some(_) => "It is read only at the start, from the node's file",
    };
    let key = name.into();
    Err(ConfigError::NotDynamic { key, reason })
}

fn check_node(node: &LiveConfig, overrides: &Overrides) -> Result<(), ConfigError> {
    if overrides.len() > MAX_OVERRIDES {
        let problem = format!("A node has at most {MAX_OVERRIDES} dynamic settings");
        return Err(ConfigError::Conflict(problem));
    }
    check_drain(node)?;
    let [_, (_, cluster), (_, file)] = &node.layers.0;
    let is_for_one_node = |name: &&String| dynamic_key(name).is_ok_and(|s| s.per_listener);
    if let Some(key) = cluster.keys().find(is_for_one_node).cloned() {
        let reason = "It is set for one node at a time, and not as a default";
        return Err(ConfigError::NotDynamic { key, reason });
    }
    node.connections.check()?;
    const KEY: &str = "max.connections";
    if let Some(text) = overrides.get(KEY)
        && let value = Scope::Node.check_one(KEY, text)?
        && topic::parse::<usize>(&value) < MIN_DYNAMIC_CONNECTIONS
        && file.get(KEY) != Some(&value)
    {
        let reason = format!(
            "With fewer than {MIN_DYNAMIC_CONNECTIONS}, no admin client could raise it again. \
             Set it in the node's file"
        );
        return Err(ConfigError::refused(KEY, &value, reason));
    }
    let mut listeners = node.connections.listeners.iter();
    let is_for_listener = |name: &&String| name.ends_with(".max.connections");
    if let Some((key, value)) = overrides.iter().find(|(name, _)| is_for_listener(name))
        && listeners.len() > 0
        && listeners.all(|listener| listener.open < MIN_DYNAMIC_CONNECTIONS)
        && file.get(key) != Some(value)
    {
        let reason = format!(
            "With fewer than {MIN_DYNAMIC_CONNECTIONS} on every listener, no admin client could \
             raise it again"
        );
        return Err(ConfigError::refused(key, value, reason));
    }
    topic::check_defaults(node)
}

/// The controller sees no node's file, and a default would ask to empty every node.
pub(super) fn check_drain(node: &LiveConfig) -> Result<(), ConfigError> {
    let [_, (_, cluster), (_, file)] = &node.layers.0;
    if super::is_draining(cluster) || super::is_draining(file) {
        let reason = "It is set for one running node at a time. Use `bobbin cluster drain NODE`";
        return Err(ConfigError::refused(table::DRAIN, "true", reason));
    }
    Ok(())
}
