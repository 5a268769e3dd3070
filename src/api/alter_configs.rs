//! AlterConfigs, v0 to v2, which replaces all of a resource's settings, and
//! IncrementalAlterConfigs, v0 and v1, which edits them. The reply waits for the commit.
//!
//! Kafka stores a broker key that it does not know, for its plug-ins. Here that is refused.

use std::collections::{BTreeSet, HashMap, HashSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    AlterConfigsRequest, AlterConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse, alter_configs_response, incremental_alter_configs_response,
};
use kafka_protocol::protocol::StrBytes;

use super::access::Access;
use super::cluster::{Cluster, Refusal};
use super::resource::{self, Named, invalid};
use crate::config::{Edit, LiveConfig, Overrides, Scope, Shown};
use crate::controller::{AlterError, Alteration, InvalidName, Target};
use crate::loggers::{self, Level};
use crate::metadata::Resource;
use crate::runtime::unpinned;
use crate::security::acl::Operation;

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// One resource of either request.
struct Asked<'a> {
    kind: i8,
    name: &'a StrBytes,
    /// Each key, with its operation and value.
    edits: Vec<(&'a str, i8, Option<&'a str>)>,
}

/// The two APIs have replies of one shape, but not of one type.
macro_rules! responses {
    ($module:ident, $asked:expr, $outcomes:expr) => {{
        let response = |(asked, outcome): (&Asked, Result<(), Refusal>)| {
            let refusal = outcome.err();
            $module::AlterConfigsResourceResponse::default()
                .with_resource_type(asked.kind)
                .with_resource_name(asked.name.clone())
                .with_error_code(refusal.as_ref().map_or(0, |refusal| refusal.code))
                .with_error_message(refusal.map(|refusal| refusal.message))
        };
        $asked.iter().zip($outcomes).map(response).collect()
    }};
}

pub async fn replace(
    cluster: &Cluster,
    access: &Access,
    request: AlterConfigsRequest,
    _version: i16,
) -> AlterConfigsResponse {
    let asked = Vec::from_iter(request.resources.iter().map(|resource| {
        Asked {
            kind: resource.resource_type,
            name: &resource.resource_name,
            edits: (resource.configs.iter())
                .map(|edit| (&*edit.name, SET, edit.value.as_deref()))
                .collect(),
        }
    }));
    let outcomes = alter(cluster, access, &asked, true, request.validate_only).await;
    let responses = responses!(alter_configs_response, asked, outcomes);
    AlterConfigsResponse::default().with_responses(responses)
}

pub async fn edit(
    cluster: &Cluster,
    access: &Access,
    request: IncrementalAlterConfigsRequest,
    _version: i16,
) -> IncrementalAlterConfigsResponse {
    let asked = Vec::from_iter(request.resources.iter().map(|resource| {
        Asked {
            kind: resource.resource_type,
            name: &resource.resource_name,
            edits: (resource.configs.iter())
                .map(|edit| (&*edit.name, edit.config_operation, edit.value.as_deref()))
                .collect(),
        }
    }));
    let outcomes = alter(cluster, access, &asked, false, request.validate_only).await;
    let responses = responses!(incremental_alter_configs_response, asked, outcomes);
    IncrementalAlterConfigsResponse::default().with_responses(responses)
}

async fn alter(
    cluster: &Cluster,
    access: &Access,
    asked: &[Asked<'_>],
    replace: bool,
    validate_only: bool,
) -> Vec<Result<(), Refusal>> {
    let mut mentions = HashMap::<_, usize>::new();
    for asked in asked {
        *mentions.entry((asked.kind, asked.name)).or_default() += 1;
    }
    let image = cluster.controller.image();
    let (mut places, mut alterations) = (Vec::new(), Vec::new());
    let begin = |(place, asked): (usize, &Asked)| {
        if mentions[&(asked.kind, asked.name)] > 1 {
            return Err(invalid("The request names this resource more than once."));
        }
        let edits = edits(asked)?;
        resource::require(access, Operation::AlterConfigs, asked.kind, asked.name)?;
        match resource::parse(cluster, &image, asked.kind, asked.name)? {
            Named::Loggers if replace => {
                return Err(invalid("Loggers are changed with IncrementalAlterConfigs."));
            }
            Named::Loggers => change_loggers(edits, validate_only)?,
            Named::Stored(target) => {
                places.push(place);
                alterations.push(Alteration {
                    target,
                    replace,
                    edits,
                });
            }
        }
        Ok(())
    };
    let mut outcomes: Vec<_> = asked.iter().enumerate().map(begin).collect();
    let mut index = 0;
    while let Some(alteration) = alterations.get(index) {
        match check_stores(cluster, alteration).await {
            Ok(()) => index += 1,
            Err(refusal) => {
                alterations.remove(index);
                outcomes[places.remove(index)] = Err(refusal);
            }
        }
    }
    match (cluster
        .controller
        .alter_settings(alterations, validate_only))
    .await
    {
        Ok(altered) => {
            for (place, outcome) in places.into_iter().zip(altered) {
                outcomes[place] = outcome.map_err(|error| Refusal::new(code(&error), error));
            }
        }
        Err(stopped) => {
            (places.into_iter()).for_each(|place| outcomes[place] = Err(stopped.into()))
        }
    }
    outcomes
}

/// Tries the TLS stores that an alteration gives this node. Only this node has their files, and
/// admin clients send such a request to the broker that it names.
async fn check_stores(cluster: &Cluster, alteration: &Alteration) -> Result<(), Refusal> {
    let (config, tls) = (&cluster.config, cluster.controller.tls.clone());
    let is_own = matches!(alteration.target, Target::Node(node) if node == config.node_id);
    let mut listeners = BTreeSet::new();
    for (key, edit) in alteration.edits.iter().filter(|_| is_own) {
        let named = (key.strip_prefix("listener.name.")).and_then(|rest| rest.split_once('.'));
        if let Some((name, _)) = named.filter(|(_, rest)| rest.starts_with("ssl.")) {
            let name = name.to_uppercase();
            if tls.listener(&name).is_none() && !matches!(edit, Edit::Delete) {
                let (node, name) = (config.node_id, Shown(&name));
                return Err(invalid(format!("Node {node} has no TLS listener {name}.")));
            }
            listeners.insert(name);
        }
    }
    if listeners.is_empty() {
        return Ok(());
    }
    let image = cluster.controller.image();
    let mut settings = match alteration.replace {
        true => Overrides::new(),
        false => image.settings(&Resource::Node(config.node_id)).clone(),
    };
    (Scope::Node.edit(&mut settings, alteration.edits.clone())).map_err(invalid)?;
    let live = LiveConfig::resolve(config, image.settings(&Resource::Cluster), &settings);
    let check = move || listeners.iter().try_for_each(|name| tls.check(&live, name));
    unpinned::blocking(check).await.map_err(invalid)
}

fn edits(asked: &Asked) -> Result<Vec<(String, Edit)>, Refusal> {
    let mut seen = HashSet::new();
    let edit = |&(name, operation, value): &(_, i8, Option<&str>)| {
        let refuse = |problem: &str| Err(invalid(format!("'{}' {problem}.", Shown(name))));
        let edit = match (operation, value.map(String::from)) {
            _ if !seen.insert(name) => return refuse("is given more than once"),
            (DELETE, _) => Edit::Delete,
            (_, None) => return refuse("has a null value"),
            (SET, Some(value)) => Edit::Set(value),
            (APPEND, Some(value)) => Edit::Append(value),
            (SUBTRACT, Some(value)) => Edit::Subtract(value),
            _ => return refuse(&format!("has the unknown operation {operation}")),
        };
        Ok((name.to_owned(), edit))
    };
    asked.edits.iter().map(edit).collect()
}

fn change_loggers(edits: Vec<(String, Edit)>, validate_only: bool) -> Result<(), Refusal> {
    let bad = |message: String| Refusal::new(ResponseError::InvalidConfig, message);
    let known = loggers::levels();
    let change = |(name, edit): (String, Edit)| match edit {
        Edit::Append(_) | Edit::Subtract(_) => Err(invalid("A logger's level is not a list.")),
        _ if !known.contains_key(&name) => {
            let names = Vec::from_iter(known.keys().map(String::as_str)).join(", ");
            Err(bad(format!(
                "The logger '{}' does not exist; these do: {names}.",
                Shown(&name)
            )))
        }
        Edit::Delete if name == loggers::ROOT => Err(invalid("The root logger needs a level.")),
        Edit::Delete => Ok((name, None)),
        Edit::Set(level) => match Level::parse(&level) {
            Some(level) => Ok((name, Some(level))),
            None => {
                let levels = Vec::from_iter(Level::all().map(Level::name)).join(", ");
                Err(bad(format!(
                    "'{}' is not one of the levels {levels}.",
                    Shown(&level)
                )))
            }
        },
    };
    let changes = edits.into_iter().map(change);
    let changes = changes.collect::<Result<Vec<_>, _>>()?;
    if !validate_only {
        loggers::change(&changes);
    }
    Ok(())
}

fn code(error: &AlterError) -> ResponseError {
    match error {
        AlterError::Name(InvalidName::Empty) | AlterError::LongGroupName => {
            ResponseError::InvalidRequest
        }
        AlterError::Name(_) => ResponseError::InvalidTopicException,
        AlterError::UnknownTopic(_) => ResponseError::UnknownTopicOrPartition,
        AlterError::NotAList(_) | AlterError::Setting(Scope::Topic | Scope::Group, _) => {
            ResponseError::InvalidConfig
        }
        AlterError::Setting(Scope::Node, _) => ResponseError::InvalidRequest,
        AlterError::TooManyGroups => ResponseError::PolicyViolation,
    }
}
