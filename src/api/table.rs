//! The APIs that are served, with their versions and handlers.

use std::ops::RangeInclusive;
use std::pin::Pin;

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

use super::{
    Context, Reply, alter_configs, alter_partition_reassignments, alter_replica_log_dirs,
    api_versions, create_partitions, create_topics, delete_records, delete_topics,
    describe_cluster, describe_configs, describe_log_dirs, describe_producers, describe_quorum,
    describe_topic_partitions, elect_leaders, fetch, find_coordinator, groups,
    list_config_resources, list_offsets, list_partition_reassignments, metadata,
    offset_for_leader_epoch, raft_voters, transactions, unregister_broker, update_features,
};
use crate::group::{Client, MAX_NAME_BYTES, Name};
use crate::protocol::{Malformed, ProduceRequest, RequestHeader, decode_request, encode_response};

/// A longer Metadata request is not even decoded on the core.
const MAX_QUICK_METADATA_BYTES: usize = 8 << 10;

/// A request that no longer needs its frame. It does nothing until it is polled. One that is
/// decoded off the core may still fail with [`Malformed`].
type Work<'a> = Pin<Box<dyn Future<Output = anyhow::Result<Reply>> + 'a>>;

/// The last argument is the client's host.
type Decode = for<'a> fn(&'a Context, &RequestHeader, &[u8], &Name) -> Result<Work<'a>, Malformed>;

pub(super) struct Api {
    pub key: ApiKey,
    name: &'static str,
    pub versions: RangeInclusive<i16>,
    /// Produce has none: it is read in place.
    decode: Option<Decode>,
}

/// A row whose handler takes a part of the context, the request and its version, and returns the
/// response.
macro_rules! api {
    ($key:ident, $versions:expr, $handle:path $(, $part:ident)?) => {
        Api {
            key: ApiKey::$key,
            name: stringify!($key),
            versions: $versions,
            decode: Some(|context, header, body, _| {
                let (id, version) = (header.correlation_id, header.version);
                let request = decode_request(body, version)?;
                Ok(Box::pin(async move {
                    let response = $handle(&(*context)$(.$part)?, request, version).await;
                    Reply::encode(id, version, &response)
                }))
            }),
        }
    };
}

/// A row whose handler takes the shard, the request, its version, and who sent it.
macro_rules! with_client {
    ($key:ident, $versions:expr, $handle:path) => {
        Api {
            key: ApiKey::$key,
            name: stringify!($key),
            versions: $versions,
            decode: Some(|context, header, body, host| {
                let (id, version) = (header.correlation_id, header.version);
                let (request, client) = (decode_request(body, version)?, client(header, host));
                Ok(Box::pin(async move {
                    let response = $handle(&context.shard, request, version, client).await;
                    Reply::encode(id, version, &response)
                }))
            }),
        }
    };
}

/// A row whose handler needs only the cluster. It is decoded, run and encoded off the core.
macro_rules! off_core {
    ($key:ident, $versions:expr, $handle:path) => {
        Api {
            key: ApiKey::$key,
            name: stringify!($key),
            versions: $versions,
            decode: Some(off_core!($handle)),
        }
    };
    ($handle:path) => {
        |context, header, body, _| {
            let (id, version) = (header.correlation_id, header.version);
            let (cluster, body) = (context.cluster.clone(), body.to_vec());
            let reply = context.off_core.run(async move {
                let request = decode_request(&body, version)?;
                encode(id, version, $handle(&cluster, request, version).await)
            });
            Ok(Box::pin(async { reply.await.map(Reply::Bytes) }))
        }
    };
}

/// A row whose handler needs the core, and yields as it goes. It is decoded and encoded off it.
macro_rules! yielding {
    ($key:ident, $versions:expr, $handle:path) => {
        Api {
            key: ApiKey::$key,
            name: stringify!($key),
            versions: $versions,
            decode: Some(|context, header, body, _| {
                let (id, version) = (header.correlation_id, header.version);
                let request = decode_off_core(context, body.to_vec(), version);
                Ok(Box::pin(async move {
                    let response = $handle(context, request.await?, version).await;
                    let reply = async move { encode(id, version, response) };
                    context.off_core.run(reply).await.map(Reply::Bytes)
                }))
            }),
        }
    };
}

#[rustfmt::skip]
pub(super) const APIS: &[Api] = &[
    // Versions below 3 are refused, but old librdkafka compresses only if they are advertised.
    Api { key: ApiKey::Produce, name: "Produce", versions: 0..=13, decode: None },
    Api { key: ApiKey::Fetch, name: "Fetch", versions: 4..=18, decode: Some(decode_fetch) },
    api!(ListOffsets, 1..=11, list_offsets::handle),
    Api { key: ApiKey::Metadata, name: "Metadata", versions: 0..=13, decode: Some(decode_metadata) },
    api!(OffsetCommit, 2..=10, groups::offset_commit::handle, shard),
    api!(OffsetFetch, 1..=10, groups::offset_fetch::handle, shard),
    api!(FindCoordinator, 0..=6, find_coordinator::handle, cluster),
    with_client!(JoinGroup, 0..=9, groups::join_group::handle),
    api!(Heartbeat, 0..=4, groups::heartbeat::handle, shard),
    api!(LeaveGroup, 0..=5, groups::leave_group::handle, shard),
    api!(SyncGroup, 0..=5, groups::sync_group::handle, shard),
    yielding!(DescribeGroups, 0..=6, groups::describe_groups::handle),
    yielding!(ListGroups, 0..=5, groups::list_groups::handle),
    api!(ApiVersions, api_versions::VERSIONS, api_versions::handle),
    off_core!(CreateTopics, 2..=7, create_topics::handle),
    off_core!(DeleteTopics, 1..=6, delete_topics::handle),
    api!(DeleteRecords, 0..=2, delete_records::handle),
    api!(InitProducerId, 0..=5, transactions::init_producer_id::handle, shard),
    api!(OffsetForLeaderEpoch, 2..=4, offset_for_leader_epoch::handle),
    api!(AddPartitionsToTxn, 0..=5, transactions::add_partitions_to_txn::handle, shard),
    api!(AddOffsetsToTxn, 0..=4, transactions::add_offsets_to_txn::handle),
    api!(EndTxn, 0..=5, transactions::end_txn::handle, shard),
    api!(WriteTxnMarkers, 1..=2, transactions::write_txn_markers::handle, shard),
    api!(TxnOffsetCommit, 0..=6, transactions::txn_offset_commit::handle, shard),
    off_core!(DescribeConfigs, 1..=4, describe_configs::handle),
    off_core!(AlterConfigs, 0..=2, alter_configs::replace),
    yielding!(AlterReplicaLogDirs, 1..=2, alter_replica_log_dirs::handle),
    yielding!(DescribeLogDirs, 1..=5, describe_log_dirs::handle),
    off_core!(CreatePartitions, 0..=3, create_partitions::handle),
    yielding!(DeleteGroups, 0..=3, groups::delete_groups::handle),
    off_core!(ElectLeaders, 0..=2, elect_leaders::handle),
    off_core!(IncrementalAlterConfigs, 0..=1, alter_configs::edit),
    off_core!(AlterPartitionReassignments, 0..=1, alter_partition_reassignments::handle),
    off_core!(ListPartitionReassignments, 0..=0, list_partition_reassignments::handle),
    api!(OffsetDelete, 0..=0, groups::offset_delete::handle, shard),
    off_core!(DescribeQuorum, 0..=2, describe_quorum::handle),
    off_core!(UpdateFeatures, 0..=2, update_features::handle),
    api!(DescribeCluster, 0..=2, describe_cluster::handle, cluster),
    yielding!(DescribeProducers, 0..=0, describe_producers::handle),
    api!(UnregisterBroker, 0..=0, unregister_broker::handle, cluster),
    yielding!(DescribeTransactions, 0..=0, transactions::describe_transactions::handle),
    yielding!(ListTransactions, 0..=2, transactions::list_transactions::handle),
    with_client!(ConsumerGroupHeartbeat, 0..=1, groups::consumer_group_heartbeat::handle),
    yielding!(ConsumerGroupDescribe, 0..=1, groups::consumer_group_describe::handle),
    off_core!(ListConfigResources, 0..=1, list_config_resources::handle),
    off_core!(DescribeTopicPartitions, 0..=0, describe_topic_partitions::handle),
    off_core!(AddRaftVoter, 0..=1, raft_voters::add),
    off_core!(RemoveRaftVoter, 0..=0, raft_voters::remove),
];

fn client(header: &RequestHeader, host: &Name) -> Client {
    let mut id = String::from_utf8_lossy(header.client_id).into_owned();
    id.truncate(id.floor_char_boundary(MAX_NAME_BYTES));
    let (id, host) = (id.into(), host.clone());
    Client { id, host }
}

fn decode_fetch<'a>(
    context: &'a Context,
    header: &RequestHeader,
    body: &[u8],
    _: &Name,
) -> Result<Work<'a>, Malformed> {
    let (id, version) = (header.correlation_id, header.version);
    let request = decode_request(body, version)?;
    Ok(Box::pin(async move {
        Ok(fetch::handle(context, request, version, id).await)
    }))
}

fn decode_metadata<'a>(
    context: &'a Context,
    header: &RequestHeader,
    body: &[u8],
    host: &Name,
) -> Result<Work<'a>, Malformed> {
    let (id, version) = (header.correlation_id, header.version);
    if body.len() <= MAX_QUICK_METADATA_BYTES
        && let request = decode_request(body, version)?
        && metadata::is_quick(&context.cluster, &request, version)
    {
        return Ok(Box::pin(async move {
            let response = metadata::handle(&context.cluster, request, version).await;
            Reply::encode(id, version, &response)
        }));
    }
    let decode: Decode = off_core!(metadata::handle);
    decode(context, header, body, host)
}

async fn decode_off_core<R: Decodable + Send + 'static>(
    context: &Context,
    body: Vec<u8>,
    version: i16,
) -> Result<R, Malformed> {
    let request = async move { decode_request(&body, version) };
    context.off_core.run(request).await
}

/// Takes the response, since freeing a large one takes as long as encoding it.
fn encode<R: Encodable + HeaderVersion>(
    id: i32,
    version: i16,
    response: R,
) -> anyhow::Result<Vec<u8>> {
    let mut frame = Vec::new();
    encode_response(&mut frame, id, version, &response)?;
    Ok(frame)
}

/// The APIs' names, in the order of [`Route::api`].
pub fn names() -> Vec<&'static str> {
    APIS.iter().map(|api| api.name).collect()
}

pub struct Route<'frame, 'context> {
    pub api: usize,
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
    host: &Name,
) -> Result<Route<'f, 'c>, Malformed> {
    let (header, body) = RequestHeader::parse(frame)?;
    let api = APIS.iter().position(|api| api.key == header.api_key);
    let api = api.ok_or(Malformed::UnknownApi(header.api_key as i16))?;
    let served = APIS[api].versions.contains(&header.version);
    let request = match APIS[api].decode {
        None => Request::Produce(header, ProduceRequest::parse(body, header.version)?),
        Some(decode) if served => Request::Other(decode(context, &header, body, host)?),
        Some(_) if header.api_key == ApiKey::ApiVersions => {
            let reply = Reply::encode(header.correlation_id, 0, &api_versions::unknown_version());
            Request::Other(Box::pin(std::future::ready(reply)))
        }
        Some(_) => return Err(Malformed::Version(header.version)),
    };
    Ok(Route { api, request })
}
