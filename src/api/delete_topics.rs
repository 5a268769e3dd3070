//! DeleteTopics, v1 to v6. The reply waits for the commit; the files are removed after it.

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};
use uuid::Uuid;

use super::access::{Access, Denied};
use super::cluster::{Cluster, Refusal};
use crate::controller::UnknownTopic;
use crate::metadata::Image;
use crate::model::TopicId;
use crate::security::acl::{Operation, Resource};

/// Older clients do not know the code for a disabled deletion.
const FIRST_VERSION_WITH_DISABLED: i16 = 3;

/// A topic as a request or a reply names it; a nil id is no id.
type Target = (Option<TopicName>, Uuid);

pub async fn handle(
    cluster: &Cluster,
    access: &Access,
    request: DeleteTopicsRequest,
    version: i16,
) -> DeleteTopicsResponse {
    let named = (request.topic_names.into_iter()).map(|name| (Some(name), Uuid::nil()));
    let targets = named.chain(request.topics.into_iter().map(|t| (t.name, t.topic_id)));
    let image = match cluster.config.delete_topic_enable {
        true => cluster.fresh_image().await.map_err(Refusal::from),
        false => Err(disabled(version)),
    };
    let image = match image {
        Ok(image) => image,
        Err(refusal) => {
            let results = targets.map(|target| result(target, Some(refusal.clone())));
            return DeleteTopicsResponse::default().with_responses(results.collect());
        }
    };

    let mut results = Vec::new();
    let found = resolve(&image, access, targets, &mut results);
    let ids = found.keys().copied().collect();
    let outcomes = cluster.controller.delete_topics(ids).await;
    for (position, (id, name)) in found.into_iter().enumerate() {
        let refusal = match &outcomes {
            Ok(outcomes) => outcomes[position].err().map(unknown_id),
            Err(stopped) => Some(Refusal::from(*stopped)),
        };
        results.push(result((Some(name), id.0), refusal));
    }
    DeleteTopicsResponse::default().with_responses(results)
}

/// The topics to delete. One that is named twice, in whatever way, is refused and stays.
fn resolve(
    image: &Image,
    access: &Access,
    targets: impl Iterator<Item = Target>,
    refused: &mut Vec<DeletableTopicResult>,
) -> IndexMap<TopicId, TopicName> {
    let mut refuse = |target, refusal| refused.push(result(target, Some(refusal)));
    let invalid = |message| Refusal::new(ResponseError::InvalidRequest, message);
    let twice = invalid("The request names this topic more than once.");

    let mut mentions = IndexMap::<Target, usize>::new();
    for target in targets {
        if target.0.is_some() == target.1.is_nil() {
            *mentions.entry(target).or_default() += 1;
        } else {
            refuse(target, invalid("Give either a topic's name or its id."));
        }
    }

    let mut found = IndexMap::new();
    for (target, &count) in &mentions {
        let topic = match &target.0 {
            Some(name) => image.topic(name),
            None => image.topic_by_id(TopicId(target.1)),
        };
        if count > 1 {
            refuse(target.clone(), twice.clone());
            continue;
        }
        if let Err((target, denied)) = authorize(access, target, topic.map(|t| &*t.name)) {
            refuse(target, denied.into());
            continue;
        }
        match topic {
            None if target.0.is_some() => refuse(target.clone(), Refusal::unknown_topic()),
            None => refuse(target.clone(), unknown_id(UnknownTopic)),
            Some(topic) => {
                let name = TopicName(topic.name.clone().into());
                let by_name = mentions.get(&(Some(name.clone()), Uuid::nil())) == Some(&1);
                if !(by_name && mentions.contains_key(&(None, topic.id.0))) {
                    found.insert(topic.id, name);
                } else if target.0.is_some() {
                    // One answer for both mentions.
                    refuse((Some(name), topic.id.0), twice.clone());
                }
            }
        }
    }
    found
}

/// `found` is the topic's name if it exists. A denial comes with what the reply may name.
fn authorize(
    access: &Access,
    target: &Target,
    found: Option<&str>,
) -> Result<(), (Target, Denied)> {
    let Some(name) = (target.0.as_ref().map(|name| name.as_str())).or(found) else {
        return Ok(());
    };
    if access.allows(Operation::Delete, Resource::Cluster) {
        return Ok(());
    }
    let require = |operation| access.require(operation, Resource::Topic(name));
    if target.0.is_none() {
        let is_visible = access.allows(Operation::Describe, Resource::Topic(name));
        let name = is_visible.then(|| TopicName(name.to_owned().into()));
        return require(Operation::Delete).map_err(|denied| ((name, target.1), denied));
    }
    require(Operation::Describe)
        .and_then(|()| found.map_or(Ok(()), |_| require(Operation::Delete)))
        .map_err(|denied| (target.clone(), denied))
}

fn disabled(version: i16) -> Refusal {
    let error = match version {
        ..FIRST_VERSION_WITH_DISABLED => ResponseError::InvalidRequest,
        _ => ResponseError::TopicDeletionDisabled,
    };
    Refusal::new(error, "delete.topic.enable is false.")
}

fn unknown_id(error: UnknownTopic) -> Refusal {
    Refusal::new(ResponseError::UnknownTopicId, error)
}

fn result((name, id): Target, refusal: Option<Refusal>) -> DeletableTopicResult {
    DeletableTopicResult::default()
        .with_name(name)
        .with_topic_id(id)
        .with_error_code(refusal.as_ref().map_or(0, |refusal| refusal.code))
        .with_error_message(refusal.map(|refusal| refusal.message))
}
