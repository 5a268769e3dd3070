//! Feature levels: what every node of the cluster is known to understand.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::{Decider, Decision};
use crate::metadata::{METADATA_FORMAT, Node, Record};
use crate::model::NodeId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FeatureUpdate {
    pub name: String,
    /// 0 turns the feature off.
    pub level: i16,
    pub allow_downgrade: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum FeatureError {
    #[error("The request names the feature {0:.100} more than once.")]
    Repeated(String),
    #[error(
        "Invalid update version {level} for feature {name:.100}. Node {node} only supports \
         versions {}-{}.", .supported.0, .supported.1
    )]
    Unsupported {
        name: String,
        level: i16,
        node: NodeId,
        supported: (i16, i16),
    },
    #[error("The feature {0} is at level {1}, and the request does not allow a downgrade.")]
    Downgrade(String, i16),
    #[error("{METADATA_FORMAT} cannot be lowered: the log holds records of level {0}.")]
    Irreversible(i16),
}

impl Decider<'_> {
    pub fn update_features(&self, updates: &[FeatureUpdate]) -> Decision<Result<(), FeatureError>> {
        let mut named = BTreeSet::new();
        let check = |update: &FeatureUpdate| match named.insert(update.name.clone()) {
            true => self.check_update(update),
            false => Err(FeatureError::Repeated(update.name.clone())),
        };
        let reply = updates.iter().try_for_each(check);
        let records = (updates.iter())
            .filter(|update| reply.is_ok() && update.level != self.image.feature(&update.name))
            .map(|update| Record::Feature(update.name.clone(), update.level))
            .collect();
        Decision { records, reply }
    }

    /// A node that is down counts too: it must be able to come back.
    fn check_update(&self, update: &FeatureUpdate) -> Result<(), FeatureError> {
        let FeatureUpdate { name, level, .. } = update;
        if let Some(node) = self.image.nodes().find(|n| !n.supports(name, *level)) {
            return Err(FeatureError::Unsupported {
                name: name.clone(),
                level: *level,
                node: node.id,
                supported: node.levels(name),
            });
        }
        match self.image.feature(name) {
            now if *level >= now => Ok(()),
            now if name == METADATA_FORMAT => Err(FeatureError::Irreversible(now)),
            now if !update.allow_downgrade => Err(FeatureError::Downgrade(name.clone(), now)),
            _ => Ok(()),
        }
    }

    /// A cluster begins at the highest levels of the first node to register. Later only an
    /// operator raises them, so that an upgrade can be taken back until then.
    pub(super) fn found_features(&self, first: &Node, draft: &mut Draft) {
        if self.image.features().next().is_none() {
            for (name, &(_, highest)) in &first.features {
                draft.add(Record::Feature(name.clone(), highest));
            }
        }
    }
}
