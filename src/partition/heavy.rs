//! Where a batch is decompressed or recompressed: on the core if that is quick, otherwise on a
//! helper thread.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::batch::{
    self, Compression, HEADER_BYTES, Header, MAX_DECOMPRESSED_BYTES, Recompression, Refusal, Rules,
    Valid,
};
use crate::model::Timestamp;
use crate::runtime::{self, offload, yield_if_due};

/// A batch that expands further, or past the memory for decoding, is validated again on a helper
/// thread. This much takes about as long as the kernel would let that thread keep the CPU.
pub(super) const MAX_DECOMPRESSED_ON_CORE: usize = 4 << 20;

thread_local! {
    /// Held from the copy of a large batch until the outcome is used, so that a core has memory
    /// for one.
    /// Helper threads share their core's CPU, so more at once would be no faster.
    static TURN: Arc<Mutex<()>> = Arc::default();
}

pub(super) struct Recompressed {
    pub header: Header,
    pub body: Vec<u8>,
    _turn: Option<OwnedMutexGuard<()>>,
}

/// For a batch that expands further than the core allows. A decoder may keep all that it has
/// put out, so `memory` limits that too.
pub(super) async fn validate(
    records: &[u8],
    mut rules: Rules,
    memory: usize,
    now: Timestamp,
) -> Result<Valid<'_>, Refusal> {
    rules.max_decompressed = MAX_DECOMPRESSED_BYTES.min(memory);
    let check = move |copy: &[u8]| {
        batch::validate(copy, &rules, now).map(|valid| (valid.header, valid.log_append_time))
    };
    let (header, log_append_time) = on_helper(records, check).await.0?;
    let body = &records[HEADER_BYTES..];
    Ok(Valid {
        header,
        body,
        log_append_time,
    })
}

pub(super) async fn recompress(
    header: Header,
    body: &[u8],
    target: Compression,
    max_bytes: usize,
) -> Result<Recompressed, Refusal> {
    yield_if_due().await;
    let work = Recompression::new(header, body, target, max_bytes)?;
    let (outcome, _turn) = if work.is_quick() {
        (work.run(body), None)
    } else {
        let (outcome, turn) = on_helper(body, move |copy| work.run(copy)).await;
        (outcome, Some(turn))
    };
    let (header, body) = outcome?;
    Ok(Recompressed {
        header,
        body,
        _turn,
    })
}

async fn on_helper<T: Send + 'static>(
    bytes: &[u8],
    work: impl FnOnce(&[u8]) -> T + Send + 'static,
) -> (T, OwnedMutexGuard<()>) {
    let turn = TURN.with(Arc::clone).lock_owned().await;
    let copy = bytes.to_vec();
    let (outcome, effort, turn) = offload(move || {
        let (began, outcome) = (runtime::now(), work(&copy));
        batch::free_decoders();
        (outcome, runtime::now() - began, turn)
    })
    .await;
    runtime::add_effort(effort);
    (outcome, turn)
}
