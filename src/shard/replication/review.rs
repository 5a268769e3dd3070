//! Keeping the in-sync sets of this core's leaders true. A partition whose followers have all that
//! it has is not looked at.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use crate::runtime;
use crate::shard::Shard;

const INTERVAL: Duration = Duration::from_millis(200);

impl Shard {
    pub(in crate::shard) async fn review_leaders(self: Rc<Self>) {
        let (home, is_asking) = (&self.home, Rc::new(Cell::new(false)));
        loop {
            home.roused
                .until(|| !home.restless.borrow().is_empty())
                .await;
            runtime::sleep(INTERVAL).await;
            self.catch_up();
            let (mut proposals, mut lag) = (Vec::new(), 0);
            for partition in home.restless.take() {
                let review = partition.review(&self.image(), runtime::now());
                proposals.extend(review.proposal);
                lag = review.lag.max(lag);
                runtime::yield_if_due().await;
            }
            self.metrics.replica_lag_records.set(lag);
            if !proposals.is_empty() && !is_asking.replace(true) {
                let (controller, is_asking) = (self.controller.clone(), is_asking.clone());
                runtime::spawn(async move {
                    // The outcome comes with the metadata. Without one, they are proposed again.
                    let _ = controller.alter_in_sync(proposals).await;
                    is_asking.set(false);
                });
            }
        }
    }
}
