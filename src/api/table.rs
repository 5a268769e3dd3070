//! The APIs that are served, with their versions and handlers.

use std::ops::RangeInclusive;
use std::pin::Pin;

use kafka_protocol::messages::ApiKey;

use super::{
    Context, Reply, api_versions, create_topics, delete_topics, describe_cluster, fetch,
    find_coordinator, init_producer_id, list_offsets, metadata, offset_for_leader_epoch,
};
use crate::protocol::{Malformed, ProduceRequest, RequestHeader, decode_request};

/// A decoded request. It does nothing until it is polled, and no longer needs its frame.
type Work<'a> = Pin<Box<dyn Future<Output = anyhow::Result<Reply>> + 'a>>;

type Decode = for<'a> fn(&'a Context, &RequestHeader, &[u8]) -> Result<Work<'a>, Malformed>;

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
            decode: Some(|context, header, body| {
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

#[rustfmt::skip]
pub(super) const APIS: &[Api] = &[
    // Versions below 3 are refused, but old librdkafka compresses only if they are advertised.
    Api { key: ApiKey::Produce, name: "Produce", versions: 0..=13, decode: None },
    Api { key: ApiKey::Fetch, name: "Fetch", versions: 4..=18, decode: Some(decode_fetch) },
    api!(ListOffsets, 1..=11, list_offsets::handle),
    api!(Metadata, 0..=13, metadata::handle, cluster),
    api!(FindCoordinator, 0..=6, find_coordinator::handle, cluster),
    api!(ApiVersions, api_versions::VERSIONS, api_versions::handle),
    api!(CreateTopics, 2..=7, create_topics::handle, cluster),
    api!(DeleteTopics, 1..=6, delete_topics::handle, cluster),
    api!(InitProducerId, 0..=5, init_producer_id::handle, cluster),
    api!(OffsetForLeaderEpoch, 2..=4, offset_for_leader_epoch::handle),
    api!(DescribeCluster, 0..=2, describe_cluster::handle, cluster),
];

fn decode_fetch<'a>(
    context: &'a Context,
    header: &RequestHeader,
    body: &[u8],
) -> Result<Work<'a>, Malformed> {
    let (id, version) = (header.correlation_id, header.version);
    let request = decode_request(body, version)?;
    Ok(Box::pin(async move {
        Ok(fetch::handle(context, request, version, id).await)
    }))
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
pub fn route<'f, 'c>(context: &'c Context, frame: &'f [u8]) -> Result<Route<'f, 'c>, Malformed> {
    let (header, body) = RequestHeader::parse(frame)?;
    let api = APIS.iter().position(|api| api.key == header.api_key);
    let api = api.ok_or(Malformed::UnknownApi(header.api_key as i16))?;
    let served = APIS[api].versions.contains(&header.version);
    let request = match APIS[api].decode {
        None => Request::Produce(header, ProduceRequest::parse(body, header.version)?),
        Some(decode) if served => Request::Other(decode(context, &header, body)?),
        Some(_) if header.api_key == ApiKey::ApiVersions => {
            let reply = Reply::encode(header.correlation_id, 0, &api_versions::unknown_version());
            Request::Other(Box::pin(std::future::ready(reply)))
        }
        Some(_) => return Err(Malformed::Version(header.version)),
    };
    Ok(Route { api, request })
}
