//! The ring's writes and flushes, on the files of storage's fake disk.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::BoxedLocal;

use super::{Host, sleep};
use crate::runtime::{File, Slice};
use crate::storage::sim::{flush_after, write_after};

/// Mostly short, and now and then so long that much else overtakes.
pub(super) async fn delay() {
    let most = if fastrand::u8(..10) == 0 { 5000 } else { 200 };
    sleep(Duration::from_micros(fastrand::u64(1..most))).await;
    stall().await;
}

async fn stall() {
    while Host::current().disks_are_stalled() {
        sleep(Duration::from_millis(50)).await;
    }
}

pub fn write(
    file: Arc<dyn File>,
    position: u64,
    slices: Vec<Slice>,
    flush: bool,
) -> BoxedLocal<io::Result<()>> {
    Box::pin(async move {
        stall().await;
        write_after(delay, file, position, slices, flush).await
    })
}

pub fn flush(file: Arc<dyn File>) -> BoxedLocal<io::Result<()>> {
    Box::pin(flush_after(delay, &*file))
}
