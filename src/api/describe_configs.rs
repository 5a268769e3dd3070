//! DescribeConfigs, v1 to v4.
//!
//! Of a node's keys, those that are accepted without a look at their values are left out. Of
//! another node, only those that clients have set are known.

use std::borrow::Cow;
use std::collections::HashSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::StrBytes;

use super::access::Access;
use super::cluster::{Cluster, Refusal};
use super::resource::{self, Named};
use crate::config::{ConfigSource, DescribedSetting, LiveConfig, Origin, ValueType};
use crate::controller::{Target, check_name, default_replication_factor};
use crate::loggers;
use crate::metadata::{Image, Resource};
use crate::security::acl::Operation;

/// Once a reply has taken about this much memory to build, its further resources are refused.
/// That is after some 35,000 topics with all their settings.
const MAX_REPLY_MEMORY: usize = 256 << 20;

pub async fn handle(
    cluster: &Cluster,
    access: &Access,
    request: DescribeConfigsRequest,
    _version: i16,
) -> DescribeConfigsResponse {
    let image = cluster.controller.image();
    let live = image.live_config(&cluster.config);
    // As in Kafka, one unknown type fails the whole request.
    let mut types = request.resources.iter().map(|asked| asked.resource_type);
    let unknown_type = types.find(|kind| !resource::TYPES.contains(kind));
    // The main thread builds one reply at a time, for all cores.
    let most = cluster.config.request_memory().decoded * cluster.config.cores.len().max(1);
    let mut memory = 0;
    let answer = |asked: &DescribeConfigsResource| {
        let described = match unknown_type {
            Some(kind) => Err(resource::unknown_type(kind)),
            None if memory > MAX_REPLY_MEMORY.min(most) => Err(Refusal::new(
                ResponseError::PolicyViolation,
                "The reply is full; ask for fewer resources or keys at once.",
            )),
            None => describe(cluster, access, &image, &live, asked),
        };
        let result = DescribeConfigsResult::default()
            .with_resource_type(asked.resource_type)
            .with_resource_name(asked.resource_name.clone());
        match described {
            Ok(mut settings) => {
                let keys = asked.configuration_keys.iter().flatten();
                let keys: HashSet<&str> = keys.map(StrBytes::as_str).collect();
                settings.retain(|setting| keys.is_empty() || keys.contains(&*setting.name));
                memory += settings.iter().map(weight).sum::<usize>();
                let entry = |setting| entry(setting, &request);
                result.with_configs(settings.into_iter().map(entry).collect())
            }
            Err(refusal) => result
                .with_error_code(refusal.code)
                .with_error_message(Some(refusal.message)),
        }
    };
    DescribeConfigsResponse::default().with_results(request.resources.iter().map(answer).collect())
}

fn describe(
    cluster: &Cluster,
    access: &Access,
    image: &Image,
    live: &LiveConfig,
    asked: &DescribeConfigsResource,
) -> Result<Vec<DescribedSetting>, Refusal> {
    let (kind, name) = (asked.resource_type, &asked.resource_name);
    resource::require(access, Operation::DescribeConfigs, kind, name)?;
    let config = &cluster.config;
    let replicas = default_replication_factor(config, image);
    let named = resource::parse(cluster, image, kind, name)?;
    Ok(match named {
        Named::Stored(Target::Topic(name)) => {
            check_name(&name)?;
            let topic = image.topic(&name).ok_or_else(Refusal::unknown_topic)?;
            live.describe_topic(&topic.configs, topic.replication_factor())
        }
        Named::Stored(Target::Cluster) => live.describe_cluster(config, replicas),
        Named::Stored(Target::Node(id)) if id == config.node_id => {
            live.describe_node(config, replicas)
        }
        Named::Stored(Target::Node(id)) => {
            let [cluster, node] =
                [Resource::Cluster, Resource::Node(id)].map(|r| image.settings(&r));
            LiveConfig::resolve(config, cluster, node).describe_dynamic(config, replicas)
        }
        Named::Stored(Target::Group(name)) => live.describe_group(image.group_settings(&name)),
        Named::Loggers => loggers::levels().into_iter().map(logger).collect(),
    })
}

fn logger((name, level): (String, loggers::Level)) -> DescribedSetting {
    DescribedSetting {
        name: name.into(),
        value: Some(level.name().into()),
        source: ConfigSource::DynamicLogger,
        origins: Vec::new(),
        read_only: false,
        value_type: ValueType::Unknown,
        active: true,
        doc: "",
    }
}

fn weight(setting: &DescribedSetting) -> usize {
    let value = setting.value.as_ref().map_or(0, String::len);
    size_of::<DescribeConfigsResourceResult>() + value * (1 + setting.origins.len())
}

fn entry(
    setting: DescribedSetting,
    request: &DescribeConfigsRequest,
) -> DescribeConfigsResourceResult {
    // Kafka gives a logger an empty text, asked for or not.
    let is_documented =
        request.include_documentation || setting.source == ConfigSource::DynamicLogger;
    let documentation = is_documented.then(|| match setting.active {
        true => setting.doc.into(),
        false => format!("Has no effect. {}", setting.doc).into(),
    });
    let is_shown = !setting.is_sensitive();
    let synonym = |origin: Origin| {
        DescribeConfigsSynonym::default()
            .with_name(text(origin.name))
            .with_value(is_shown.then(|| origin.value.into()))
            .with_source(origin.source as i8)
    };
    // As in Kafka, the first synonym gives the source. So a topic's value that comes from a key
    // in hours counts as a default.
    let source = match (setting.origins.first(), setting.source) {
        (None, ConfigSource::StaticBroker) => ConfigSource::Default,
        (_, source) => source,
    };
    let mut entry = DescribeConfigsResourceResult::default()
        .with_is_sensitive(setting.is_sensitive())
        .with_name(text(setting.name))
        .with_value(setting.value.map(StrBytes::from))
        .with_read_only(setting.read_only)
        .with_config_source(source as i8)
        .with_config_type(setting.value_type as i8)
        .with_documentation(documentation);
    if request.include_synonyms {
        entry.synonyms = setting.origins.into_iter().map(synonym).collect();
    }
    entry
}

pub(super) fn text(text: Cow<'static, str>) -> StrBytes {
    match text {
        Cow::Borrowed(text) => text.into(),
        Cow::Owned(text) => text.into(),
    }
}
