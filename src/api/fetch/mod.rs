//! Fetch, versions 4 to 18, for consumers.

mod read;
mod sessions;

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use futures_lite::future::or;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, FetchRequest};
pub use sessions::Sessions;

use super::errors::for_old_client;
use super::{Caller, Context, FetchTerms, Reply};
use crate::protocol::{FetchReply, OwnedTopic, throttle_ms};
use crate::runtime::{self, Slice, sleep_until};
use crate::storage::Piece;
use read::{Limits, Pass};

const FIRST_VERSION_WITH_STORAGE_ERROR: i16 = 6;
const FIRST_VERSION_FROM_FOLLOWERS: i16 = 11;

/// What the metrics and the log of slow requests need to know of a Fetch.
#[derive(Default)]
pub struct Fetched {
    pub waited: Option<Duration>,
    /// The first that had records.
    pub partition: Option<(OwnedTopic, i32)>,
}

pub(super) async fn handle(
    context: &Context,
    caller: &Caller,
    request: FetchRequest,
    version: i16,
    correlation_id: i32,
    terms: FetchTerms,
) -> Reply {
    let encode = |reply: FetchReply<_>, gaps: &mut Vec<_>| {
        let first = reply
            .error
            .or_else(|| reply.partitions.iter().find_map(|each| each.error));
        (context.shard.metrics.errors).count(ApiKey::Fetch, first.map(|error| error.code()));
        let mut frame = Vec::with_capacity(64 + 64 * reply.partitions.len());
        reply.encode(&mut frame, correlation_id, version, |gap| gaps.push(gap));
        frame
    };
    let mut gaps = Vec::new();
    let began = runtime::now();
    let mut fetch = match context
        .sessions
        .begin(caller.identity(), &request, version, began)
    {
        Ok(fetch) => fetch,
        Err(error) => return Reply::Bytes(encode(empty(Some(error), 0, terms), &mut gaps)),
    };
    if !terms.throttle.is_zero() {
        let session_id = context.sessions.put_off(caller.identity(), fetch, began);
        return Reply::Bytes(encode(empty(None, session_id, terms), &mut gaps));
    }

    let config = &context.shard.config;
    let min_bytes = request.min_bytes.max(0) as usize;
    let most = (config.fetch_max_bytes).min(terms.max_bytes.unwrap_or(usize::MAX));
    let max_bytes = (request.max_bytes.max(0) as usize).min(most);
    let limits = Limits {
        // A consumer asks every core for this much, and sized its memory for one broker.
        max_bytes: (max_bytes / config.cores.len())
            .max(min_bytes)
            .min(max_bytes),
        committed_only: request.isolation_level == 1,
        rack: (version >= FIRST_VERSION_FROM_FOLLOWERS).then_some(&request.rack_id),
    };
    let min_bytes = min_bytes.min(most);
    let deadline = began + Duration::from_millis(request.max_wait_ms.max(0) as u64);
    let mut pass = read::read(context, caller, &fetch.wanted, limits).await;
    let mut waited = None;
    if pass.bytes < min_bytes && !pass.urgent && request.max_wait_ms > 0 {
        let (grown, since) = (pass.until_grown_to(min_bytes), runtime::now());
        or(grown, sleep_until(deadline)).await;
        waited = Some(runtime::now() - since);
        context.shard.catch_up();
        pass = read::read(context, caller, &fetch.wanted, limits).await;
    }

    let Pass {
        mut results,
        pieces,
        bytes,
        taken,
        held,
        ..
    } = pass;
    let metrics = &context.shard.metrics;
    for (topic, bytes, records) in taken {
        let traffic = topic.traffic(metrics);
        traffic.bytes_out.add(bytes);
        traffic.messages_out.add(records);
        metrics.bytes_out.add(bytes);
        metrics.messages_out.add(records);
    }
    let served = results.iter().find(|result| result.records_bytes > 0);
    let partition = served.map(|result| (result.topic.clone(), result.index));
    caller.fetched.set(Fetched { waited, partition });
    fetch.report(&mut results);
    if version < FIRST_VERSION_WITH_STORAGE_ERROR {
        results
            .iter_mut()
            .for_each(|result| result.error = result.error.map(for_old_client));
    }
    let leaders = results
        .iter()
        .filter_map(|result| Some(result.current_leader?.id));
    let reply = FetchReply {
        throttle_ms: 0,
        error: None,
        session_id: context.sessions.finish(caller.identity(), fetch, began),
        endpoints: &context.endpoints(leaders),
        partitions: &results,
    };
    let frame = encode(reply, &mut gaps);
    let Some(held) = held.filter(|_| bytes > 0) else {
        return Reply::Bytes(frame);
    };

    let framing = context.shard.memory.pool.take(frame.len());
    framing.append(&frame);
    let (mut framing, mut framed) = (Slice::from(framing), 0);
    let mut whole = Vec::with_capacity(pieces.len() + gaps.len() + 1);
    let mut pieces = pieces.into_iter();
    for gap in gaps {
        whole.push(Piece::Memory(framing.split_to(gap.at - framed)));
        framed = gap.at;
        let mut missing = results[gap.partition].records_bytes;
        while missing > 0 {
            let piece = pieces.next().expect("each result has its pieces");
            missing -= piece.size();
            whole.push(piece);
        }
    }
    whole.extend((!framing.is_empty()).then_some(Piece::Memory(framing)));
    Reply::Pieces(whole, held)
}

fn empty<T>(
    error: Option<ResponseError>,
    session_id: i32,
    terms: FetchTerms,
) -> FetchReply<'static, T> {
    FetchReply {
        throttle_ms: throttle_ms(terms.throttle),
        error,
        session_id,
        partitions: &[],
        endpoints: &[],
    }
}

impl Pass {
    /// Lets go of the records, and waits until the logs have `min_bytes` to give, or one goes away
    /// or has another leader.
    fn until_grown_to(self, min_bytes: usize) -> impl Future<Output = ()> {
        let (missing, read) = ((min_bytes - self.bytes) as u64, self.read);
        let mut watches = None;
        poll_fn(move |task| {
            let growth = read.iter().map(|seen| seen.growth().unwrap_or(missing));
            if growth.sum::<u64>() >= missing {
                return Poll::Ready(());
            }
            watches.get_or_insert_with(|| -> Vec<_> {
                read.iter()
                    .map(|seen| seen.partition.log().watch(task.waker().clone()))
                    .collect()
            });
            Poll::Pending
        })
    }
}
