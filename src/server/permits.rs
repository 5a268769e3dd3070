//! The node's limit on connections, which follows `max.connections` while the node runs.

use std::sync::Arc;

use tokio::sync::{Semaphore, watch};

use crate::config::Config;
use crate::metadata::Image;
use crate::runtime::unpinned;

/// A permit for each connection that may be open, and at most `ceiling`. Called on the main thread.
pub fn start(
    config: Arc<Config>,
    mut images: watch::Receiver<Arc<Image>>,
    ceiling: usize,
) -> Arc<Semaphore> {
    let limit_in = move |image: &Image| image.live_config(&config).max_connections.min(ceiling);
    let mut seen = images.borrow_and_update().clone();
    let mut limit = limit_in(&seen);
    let permits = Arc::new(Semaphore::new(limit));
    let (shared, mut issued) = (permits.clone(), limit);
    unpinned::spawn(async move {
        loop {
            if issued < limit {
                permits.add_permits(limit - issued);
                issued = limit;
            }
            issued -= permits.forget_permits(issued - limit);
            tokio::select! {
                biased;
                // Those that are in use are taken back as their connections end.
                Ok(permit) = permits.acquire(), if issued > limit => {
                    permit.forget();
                    issued -= 1;
                }
                changed = images.changed() => {
                    if changed.is_err() {
                        return;
                    }
                    let image = images.borrow_and_update().clone();
                    if !image.has_node_settings_of(&seen) {
                        limit = limit_in(&image);
                    }
                    seen = image;
                }
            }
        }
    });
    shared
}
