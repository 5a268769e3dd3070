//! Where a batch is recompressed: on the core if that is quick, otherwise on a helper thread.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::batch::{Compression, Header, Recompression, Refusal};
use crate::runtime::{offload, yield_if_due};

thread_local! {
    /// Held from the copy of a large batch until its append, so that a core has memory for one.
    /// Helper threads share their core's CPU, so more at once would be no faster.
    static TURN: Arc<Mutex<()>> = Arc::default();
}

pub(super) struct Recompressed {
    pub header: Header,
    pub body: Vec<u8>,
    _turn: Option<OwnedMutexGuard<()>>,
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
        let turn = TURN.with(Arc::clone).lock_owned().await;
        let body = body.to_vec();
        offload(move || (work.run(&body), Some(turn))).await
    };
    let (header, body) = outcome?;
    Ok(Recompressed {
        header,
        body,
        _turn,
    })
}
