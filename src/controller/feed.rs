//! Where a node's images are published, whether Raft applies them or they are fetched.

use std::sync::Arc;

use tokio::sync::{Notify, watch};

use crate::metadata::Image;
use crate::metrics::QuorumMetrics;

#[derive(Clone, Default)]
pub struct Feed {
    images: watch::Sender<Arc<Image>>,
    /// How many entries of the metadata log the image holds.
    applied: watch::Sender<u64>,
    /// Unlike a `watch`, this wakes in a fixed order, so a simulated run can be repeated.
    advanced: Arc<Notify>,
    pub metrics: Arc<QuorumMetrics>,
}

impl Feed {
    pub fn new(metrics: Arc<QuorumMetrics>) -> Self {
        Self {
            metrics,
            ..Self::default()
        }
    }

    pub fn publish(&self, image: &Arc<Image>, applied: u64) {
        #[cfg(test)]
        crate::sim::observer::applied(applied, image);
        self.images.send_if_modified(|last| {
            let is_new = !Arc::ptr_eq(last, image);
            *last = image.clone();
            is_new
        });
        self.applied.send_replace(applied);
        self.advanced.notify_waiters();
        self.metrics.applied.set(applied);
    }

    pub fn image(&self) -> Arc<Image> {
        self.images.borrow().clone()
    }

    /// Closes when the last clone of the feed is dropped.
    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.images.subscribe()
    }

    pub fn applied(&self) -> u64 {
        *self.applied.borrow()
    }

    pub fn counts(&self) -> watch::Receiver<u64> {
        self.applied.subscribe()
    }

    /// Waits until the image holds this many entries.
    pub async fn reach(&self, wanted: u64) {
        loop {
            let advanced = self.advanced.notified();
            if self.applied() >= wanted {
                return;
            }
            advanced.await;
        }
    }
}
