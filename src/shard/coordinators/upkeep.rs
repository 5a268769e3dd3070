//! The rounds over all of a core's groups that remove offsets.

use std::rc::Rc;
use std::time::Duration;

use crate::group::{Coordinator, Name, World};
use crate::metadata::Image;
use crate::runtime::{sleep, yield_if_due};
use crate::shard::Shard;

/// A round for deleted topics is followed by this pause, so that many deletions share the next.
const ROUND_PAUSE: Duration = Duration::from_secs(1);

impl Shard {
    pub(super) async fn expire_offsets(self: Rc<Self>) {
        let interval = self.config.groups.offsets_retention_check_interval_ms;
        loop {
            sleep(Duration::from_millis(interval)).await;
            self.visit_groups(Coordinator::expire_offsets).await;
        }
    }

    pub(super) async fn drop_offsets_of_deleted_topics(self: Rc<Self>) {
        let mut seen = self.image().clone();
        loop {
            // A topic that came and went between two images is left to the round for old offsets.
            if !self
                .wait_for_image(|image| !std::ptr::eq(image, &*seen))
                .await
            {
                return;
            }
            let before = std::mem::replace(&mut seen, self.image().clone());
            if has_lost_topics(&seen, &before) {
                self.visit_groups(Coordinator::drop_offsets_of_deleted_topics)
                    .await;
                sleep(ROUND_PAUSE).await;
            }
        }
    }

    async fn visit_groups(&self, act: fn(&mut Coordinator, World, &Name)) {
        for host in self.coordinators.seats.loaded() {
            let ids = host.peek().group_ids();
            for id in ids {
                if host
                    .run(self, |all, world| act(all, world, &id))
                    .await
                    .is_err()
                {
                    break;
                }
                yield_if_due().await;
            }
        }
    }
}

fn has_lost_topics(image: &Image, before: &Image) -> bool {
    (image.topics_outdated_in(before)).any(|(_, topic)| topic.is_none())
}
