//! The APIs that are served, with their versions, who may use them, and their handlers.
//!
//! A row does not compile without one of the rules of [`guarded`].

use std::ops::RangeInclusive;
use std::pin::Pin;

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::Decodable;

use super::access::{Access, Refuse};
use super::context::Encoded;
use super::terms::{FetchTerms, Terms, weigh_results};
use super::{
    Caller, Context, Reply, acls, alter_configs, alter_partition_reassignments,
    alter_replica_log_dirs, alter_user_scram_credentials, api_versions, create_partitions,
    create_topics, delete_records, delete_topics, describe_cluster, describe_configs,
    describe_log_dirs, describe_producers, describe_quorum, describe_topic_partitions,
    describe_user_scram_credentials, elect_leaders, fetch, find_coordinator, groups,
    list_config_resources, list_offsets, list_partition_reassignments, metadata,
    offset_for_leader_epoch, quotas, raft_voters, sasl, transactions, unregister_broker,
    update_features,
};
use crate::protocol::{Malformed, ProduceRequest, RequestHeader, decode_within};
use crate::security::acl::{Operation, Resource};

/// A longer Metadata request is not even decoded on the core.
const MAX_QUICK_METADATA_BYTES: usize = 8 << 10;

/// A request that no longer needs its frame. It does nothing until it is polled. One that is
/// decoded off the core may still fail with [`Malformed`].
pub type Work<'a> = Pin<Box<dyn Future<Output = anyhow::Result<Reply>> + 'a>>;

type Decode = for<'a> fn(
    &'a Context,
    &RequestHeader,
    &[u8],
    &'a Caller,
    &Terms,
) -> Result<Work<'a>, Malformed>;

pub(super) struct Api {
    pub key: ApiKey,
    name: &'static str,
    pub versions: RangeInclusive<i16>,
    /// Produce has none: it is read in place.
    decode: Option<Decode>,
}

/// Calls a handler under its row's rule:
///
/// - `anyone`: no right is needed.
/// - `[Operation]`: that one on the cluster. Without it the handler does not run, and the request
///   answers through its [`Refuse`].
/// - `per_resource`: the handler checks what the request names, with the [`Access`] that it takes
///   as its second argument. Leaving that unused is a warning, and so fails the lints.
macro_rules! guarded {
    (anyone, $access:ident, $handle:path, $on:expr, $request:ident, $version:ident) => {{
        let _ = &$access;
        $handle($on, $request, $version).await
    }};
    ([$operation:ident], $access:ident, $handle:path, $on:expr, $request:ident, $version:ident) => {
        match $access.require(Operation::$operation, Resource::Cluster) {
            Ok(()) => $handle($on, $request, $version).await,
            Err(denied) => Refuse::refuse($request, denied.into(), $version),
        }
    };
    (per_resource, $access:ident, $handle:path, $on:expr, $($argument:ident),*) => {
        $handle($on, &$access, $($argument),*).await
    };
}

/// A row whose handler takes a part of the context, the request and its version, and returns the
/// response.
macro_rules! api {
    ($key:ident, $versions:expr, $rule:tt, $handle:path $(, $part:ident)?) => {
        Api {
            key: ApiKey::$key,
            name: stringify!($key),
            versions: $versions,
            decode: Some(|context, header, body, caller, terms| {
                let (id, version) = (header.correlation_id, header.version);
                let request = terms.decode(body, version)?;
                Ok(Box::pin(async move {
                    let (access, on) = (Access::new(context, caller), &(*context)$(.$part)?);
                    let response = guarded!($rule, access, $handle, on, request, version);
                    Ok(Encoded::new(id, version, response)?.into_reply(context, ApiKey::$key))
                }))
            }),
        }
    };
}

/// A row whose handler takes the shard, the request, its version, and who sent it.
macro_rules! with_client {
    ($key:ident, $versions:expr, $rule:tt, $handle:path) => {
        Api {
            key: ApiKey::$key,
            name: stringify!($key),
            versions: $versions,
            decode: Some(|context, header, body, caller, terms| {
                let (id, version) = (header.correlation_id, header.version);
                let (request, client) = (terms.decode(body, version)?, caller.client(header));
                Ok(Box::pin(async move {
                    let (access, on) = (Access::new(context, caller), &context.shard);
                    let response = guarded!($rule, access, $handle, on, request, version, client);
                    Ok(Encoded::new(id, version, response)?.into_reply(context, ApiKey::$key))
                }))
            }),
        }
    };
}

/// A row whose handler needs only the cluster. It is decoded, run and encoded off the core.
macro_rules! off_core {
    ($key:ident, $versions:expr, $rule:tt, $handle:path) => {
        Api {
            key: ApiKey::$key,
            name: stringify!($key),
            versions: $versions,
            decode: Some(off_core!($rule, $handle)),
        }
    };
    ($rule:tt, $handle:path) => {
        |context, header, body, caller, terms| {
            let (id, version) = (header.correlation_id, header.version);
            let (key, body, max_fields) = (header.api_key, body.to_vec(), terms.max_fields);
            Ok(Box::pin(async move {
                let (access, on) = (Access::new(context, caller), context.cluster.clone());
                let reply = context.off_core.run(async move {
                    let (request, _) = decode_within(&body, version, max_fields)?;
                    let response = guarded!($rule, access, $handle, &on, request, version);
                    Encoded::new(id, version, response)
                });
                Ok(reply.await?.into_reply(context, key))
            }))
        }
    };
}

/// A row whose handler needs the core, and yields as it goes. It is decoded and encoded off it.
macro_rules! yielding {
    ($key:ident, $versions:expr, $rule:tt, $handle:path) => {
        Api {
            key: ApiKey::$key,
            name: stringify!($key),
            versions: $versions,
            decode: Some(|context, header, body, caller, terms| {
                let (id, version) = (header.correlation_id, header.version);
                let request = decode_off_core(context, body.to_vec(), version, terms.max_fields);
                Ok(Box::pin(async move {
                    let (request, access) = (request.await?, Access::new(context, caller));
                    let response = guarded!($rule, access, $handle, context, request, version);
                    let reply = async move { Encoded::new(id, version, response) };
                    Ok(context
                        .off_core
                        .run(reply)
                        .await?
                        .into_reply(context, ApiKey::$key))
                }))
            }),
        }
    };
}

#[rustfmt::skip]
pub(super) const APIS: &[Api] = &[
    // These two find their topics through `Caller::topic`, which checks the right.
    // Versions below 3 are refused, but old librdkafka compresses only if they are advertised.
    Api { key: ApiKey::Produce, name: "Produce", versions: 0..=13, decode: None },
    Api { key: ApiKey::Fetch, name: "Fetch", versions: 4..=18, decode: Some(decode_fetch) },
    api!(ListOffsets, 1..=11, per_resource, list_offsets::handle),
    Api { key: ApiKey::Metadata, name: "Metadata", versions: 0..=13, decode: Some(decode_metadata) },
    api!(OffsetCommit, 2..=10, per_resource, groups::offset_commit::handle, shard),
    api!(OffsetFetch, 1..=10, per_resource, groups::offset_fetch::handle, shard),
    api!(FindCoordinator, 0..=6, per_resource, find_coordinator::handle, cluster),
    with_client!(JoinGroup, 0..=9, per_resource, groups::join_group::handle),
    api!(Heartbeat, 0..=4, per_resource, groups::heartbeat::handle, shard),
    api!(LeaveGroup, 0..=5, per_resource, groups::leave_group::handle, shard),
    api!(SyncGroup, 0..=5, per_resource, groups::sync_group::handle, shard),
    yielding!(DescribeGroups, 0..=6, per_resource, groups::describe_groups::handle),
    yielding!(ListGroups, 0..=5, per_resource, groups::list_groups::handle),
    api!(SaslHandshake, 0..=1, anyone, sasl::handshake),
    api!(ApiVersions, api_versions::VERSIONS, anyone, api_versions::handle),
    off_core!(CreateTopics, 2..=7, per_resource, create_topics::handle),
    off_core!(DeleteTopics, 1..=6, per_resource, delete_topics::handle),
    api!(DeleteRecords, 0..=2, per_resource, delete_records::handle),
    api!(InitProducerId, 0..=5, per_resource, transactions::init_producer_id::handle, shard),
    api!(OffsetForLeaderEpoch, 2..=4, per_resource, offset_for_leader_epoch::handle),
    api!(AddPartitionsToTxn, 0..=5, per_resource, transactions::add_partitions_to_txn::handle, shard),
    api!(AddOffsetsToTxn, 0..=4, per_resource, transactions::add_offsets_to_txn::handle),
    api!(EndTxn, 0..=5, per_resource, transactions::end_txn::handle, shard),
    api!(WriteTxnMarkers, 1..=2, per_resource, transactions::write_txn_markers::handle, shard),
    api!(TxnOffsetCommit, 0..=6, per_resource, transactions::txn_offset_commit::handle, shard),
    off_core!(DescribeAcls, 1..=3, [Describe], acls::describe::handle),
    off_core!(CreateAcls, 1..=3, [Alter], acls::create::handle),
    off_core!(DeleteAcls, 1..=3, [Alter], acls::delete::handle),
    off_core!(DescribeConfigs, 1..=4, per_resource, describe_configs::handle),
    off_core!(AlterConfigs, 0..=2, per_resource, alter_configs::replace),
    yielding!(AlterReplicaLogDirs, 1..=2, [Alter], alter_replica_log_dirs::handle),
    yielding!(DescribeLogDirs, 1..=5, [Describe], describe_log_dirs::handle),
    api!(SaslAuthenticate, 0..=2, anyone, sasl::authenticate),
    off_core!(CreatePartitions, 0..=3, per_resource, create_partitions::handle),
    yielding!(DeleteGroups, 0..=3, per_resource, groups::delete_groups::handle),
    off_core!(ElectLeaders, 0..=2, [Alter], elect_leaders::handle),
    off_core!(IncrementalAlterConfigs, 0..=1, per_resource, alter_configs::edit),
    off_core!(AlterPartitionReassignments, 0..=1, [Alter], alter_partition_reassignments::handle),
    off_core!(ListPartitionReassignments, 0..=0, [Describe], list_partition_reassignments::handle),
    api!(OffsetDelete, 0..=0, per_resource, groups::offset_delete::handle, shard),
    off_core!(DescribeClientQuotas, 0..=1, [DescribeConfigs], quotas::describe_client_quotas::handle),
    off_core!(AlterClientQuotas, 0..=1, [AlterConfigs], quotas::alter_client_quotas::handle),
    off_core!(DescribeUserScramCredentials, 0..=0, [Describe], describe_user_scram_credentials::handle),
    off_core!(AlterUserScramCredentials, 0..=0, [Alter], alter_user_scram_credentials::handle),
    off_core!(DescribeQuorum, 0..=2, [Describe], describe_quorum::handle),
    off_core!(UpdateFeatures, 0..=2, [Alter], update_features::handle),
    api!(DescribeCluster, 0..=2, per_resource, describe_cluster::handle, cluster),
    yielding!(DescribeProducers, 0..=0, per_resource, describe_producers::handle),
    api!(UnregisterBroker, 0..=0, [Alter], unregister_broker::handle, cluster),
    yielding!(DescribeTransactions, 0..=0, per_resource, transactions::describe_transactions::handle),
    yielding!(ListTransactions, 0..=2, per_resource, transactions::list_transactions::handle),
    with_client!(ConsumerGroupHeartbeat, 0..=1, per_resource, groups::consumer_group_heartbeat::handle),
    yielding!(ConsumerGroupDescribe, 0..=1, per_resource, groups::consumer_group_describe::handle),
    off_core!(ListConfigResources, 0..=1, [DescribeConfigs], list_config_resources::handle),
    off_core!(DescribeTopicPartitions, 0..=0, per_resource, describe_topic_partitions::handle),
    off_core!(AddRaftVoter, 0..=1, [Alter], raft_voters::add),
    off_core!(RemoveRaftVoter, 0..=0, [Alter], raft_voters::remove),
];

fn decode_fetch<'a>(
    context: &'a Context,
    header: &RequestHeader,
    body: &[u8],
    caller: &'a Caller,
    terms: &Terms,
) -> Result<Work<'a>, Malformed> {
    let (id, version) = (header.correlation_id, header.version);
    let request = terms.decode(body, version)?;
    let terms = terms.fetch;
    Ok(Box::pin(async move {
        Ok(fetch::handle(context, caller, request, version, id, terms).await)
    }))
}

fn decode_metadata<'a>(
    context: &'a Context,
    header: &RequestHeader,
    body: &[u8],
    caller: &'a Caller,
    terms: &Terms,
) -> Result<Work<'a>, Malformed> {
    let (id, version) = (header.correlation_id, header.version);
    if body.len() <= MAX_QUICK_METADATA_BYTES
        && let request = terms.decode(body, version)?
        && metadata::is_quick(&context.cluster, &request, version)
    {
        return Ok(Box::pin(async move {
            let access = Access::new(context, caller);
            let response = metadata::handle(&context.cluster, &access, request, version).await;
            Ok(Encoded::new(id, version, response)?.into_reply(context, ApiKey::Metadata))
        }));
    }
    let decode: Decode = off_core!(per_resource, metadata::handle);
    decode(context, header, body, caller, terms)
}

async fn decode_off_core<R: Decodable + Send + 'static>(
    context: &Context,
    body: Vec<u8>,
    version: i16,
    max_fields: usize,
) -> Result<R, Malformed> {
    let request = async move { Ok(decode_within(&body, version, max_fields)?.0) };
    context.off_core.run(request).await
}

/// The APIs' names, in the order of [`Route::api`].
pub fn names() -> Vec<&'static str> {
    APIS.iter().map(|api| api.name).collect()
}

pub struct Route<'frame, 'context> {
    pub api: usize,
    pub key: ApiKey,
    pub version: i16,
    /// The memory that it takes beside its frame, until its reply is encoded.
    pub weight: usize,
    pub request: Request<'frame, 'context>,
}

pub enum Request<'frame, 'context> {
    /// It may be appended while earlier ones wait for their commit.
    Produce(RequestHeader<'frame>, ProduceRequest<'frame>),
    /// It runs when all earlier requests are answered.
    Other(Work<'context>),
}

/// Reads a frame, without its length.
pub fn route<'f, 'c>(
    context: &'c Context,
    frame: &'f [u8],
    caller: &'c Caller,
    fetch: FetchTerms,
) -> Result<Route<'f, 'c>, Malformed> {
    let (header, body) = RequestHeader::parse(frame)?;
    let api = APIS.iter().position(|api| api.key == header.api_key);
    let api = api.ok_or(Malformed::UnknownApi(header.api_key as i16))?;
    let served = APIS[api].versions.contains(&header.version);
    let (config, key, version) = (&context.shard.config, header.api_key, header.version);
    let (request, weight) = match APIS[api].decode {
        None => {
            let request = ProduceRequest::parse(body, version)?;
            let weight = weigh_results(config, &request)?;
            (Request::Produce(header, request), weight)
        }
        Some(decode) if served => {
            let terms = Terms::new(config, key, body, fetch)?;
            let work = decode(context, &header, body, caller, &terms)?;
            (Request::Other(work), terms.weight())
        }
        Some(_) if key == ApiKey::ApiVersions => {
            let reply = Encoded::new(header.correlation_id, 0, api_versions::unknown_version());
            let reply = reply.map(|reply| reply.into_reply(context, key));
            (Request::Other(Box::pin(std::future::ready(reply))), 0)
        }
        Some(_) => return Err(Malformed::Version(version)),
    };
    Ok(Route {
        api,
        key,
        version,
        weight,
        request,
    })
}
