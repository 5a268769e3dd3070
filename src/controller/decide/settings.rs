//! Changing the settings of topics, nodes and groups. A resource takes all its edits or none.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::names::{InvalidName, check_name};
use super::{Decider, Decision};
use crate::config::{ConfigError, Edit, LiveConfig, Overrides, Scope};
use crate::metadata::{Image, Record, Resource};
use crate::model::NodeId;

/// With this many groups that have settings, a further one is refused.
pub(super) const MAX_CONFIGURED_GROUPS: usize = 10_000;

/// A group with a longer name is refused: older protocol versions could not carry it.
const MAX_GROUP_NAME_BYTES: usize = i16::MAX as usize;

/// A resource as a client names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Target {
    Topic(String),
    Cluster,
    Node(NodeId),
    Group(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Alteration {
    pub target: Target,
    /// The settings that `edits` does not name are removed.
    pub replace: bool,
    pub edits: Vec<(String, Edit)>,
}

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum AlterError {
    #[error(transparent)]
    Name(#[from] InvalidName),
    #[error("The topic '{0}' does not exist.")]
    UnknownTopic(String),
    #[error("{1}")]
    Setting(Scope, String),
    #[error("{0}")]
    NotAList(String),
    #[error("A group's name has at most {MAX_GROUP_NAME_BYTES} bytes.")]
    LongGroupName,
    #[error("{MAX_CONFIGURED_GROUPS} groups have settings already; remove those of one.")]
    TooManyGroups,
}

pub type Altered = Vec<Result<(), AlterError>>;

impl Decider<'_> {
    pub fn alter_settings(&self, alterations: Vec<Alteration>) -> Decision<Altered> {
        // Each alteration is checked against the ones before it.
        let mut draft = self.draft();
        let mut live = self.image.live_config(self.config);
        let mut changed = BTreeSet::new();
        let alter = |alteration| {
            let (resource, settings) = self.altered(&draft.image, &live, alteration)?;
            if settings != *draft.image.settings(&resource) {
                draft.add(Record::Settings(resource.clone(), Arc::new(settings)));
                if resource.scope() == Scope::Node {
                    live = draft.image.live_config(self.config);
                }
                changed.insert(resource);
            }
            Ok(())
        };
        let reply = alterations.into_iter().map(alter).collect();
        let all = changed.contains(&Resource::Cluster);
        for topic in self.image.topics() {
            if all || changed.contains(&Resource::Topic(topic.id)) {
                draft.follow_settings(topic);
            }
        }
        draft.finish(reply)
    }

    fn altered(
        &self,
        image: &Image,
        live: &LiveConfig,
        alteration: Alteration,
    ) -> Result<(Resource, Overrides), AlterError> {
        let resource = match alteration.target {
            Target::Topic(name) => {
                check_name(&name)?;
                let topic = image.topic(&name).ok_or(AlterError::UnknownTopic(name));
                topic.map(|topic| Resource::Topic(topic.id))
            }
            Target::Group(name) if name.len() > MAX_GROUP_NAME_BYTES => {
                return Err(AlterError::LongGroupName);
            }
            Target::Group(name) => Ok(Resource::Group(name)),
            Target::Cluster => Ok(Resource::Cluster),
            Target::Node(id) => Ok(Resource::Node(id)),
        };
        // As in Kafka, a bad setting is reported before a topic that is not there.
        let scope = resource.as_ref().map_or(Scope::Topic, Resource::scope);
        let invalid = |error: ConfigError| match error {
            ConfigError::NotAList(_) => AlterError::NotAList(error.to_string()),
            _ => AlterError::Setting(scope, error.to_string()),
        };
        let mut settings = match &resource {
            Ok(resource) if !alteration.replace => image.settings(resource).clone(),
            _ => Overrides::new(),
        };
        (scope.edit(&mut settings, alteration.edits)).map_err(invalid)?;

        let resolve = |cluster, node| LiveConfig::resolve(self.config, cluster, node);
        let this_node = image.settings(&Resource::Node(self.config.node_id));
        let live = match &resource {
            Ok(Resource::Cluster) => &resolve(&settings, this_node),
            Ok(Resource::Node(_)) => &resolve(image.settings(&Resource::Cluster), &settings),
            _ => live,
        };
        scope.check(live, &settings).map_err(invalid)?;

        let resource = resource?;
        if scope == Scope::Group
            && image.configured_groups().len() >= MAX_CONFIGURED_GROUPS
            && image.settings(&resource).is_empty()
            && !settings.is_empty()
        {
            return Err(AlterError::TooManyGroups);
        }
        Ok((resource, settings))
    }
}
