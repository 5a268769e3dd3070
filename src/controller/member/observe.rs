//! A node without the controller role keeps no metadata log. It fetches the image at each start,
//! and then the changes, from the active controller.

use std::convert::Infallible;
use std::sync::Arc;

use super::line::{ANSWER_PATIENCE, Line};
use crate::controller::hub::Hub;
use crate::controller::net::message::{Answer, Call};
use crate::runtime::unpinned;

pub async fn run(hub: &Hub) -> Infallible {
    let (mut line, mut routes) = (Line::default(), hub.route.subscribe());
    loop {
        let route = routes.borrow_and_update().clone();
        let follow = async {
            let Some(route) = &route else {
                return std::future::pending().await;
            };
            loop {
                let call = Call::Follow(hub.feed.applied());
                let answer = line.call(hub, route, &call, ANSWER_PATIENCE).await;
                if take(hub, answer).await.is_none() {
                    unpinned::sleep(hub.config.quorum.heartbeat_interval / 4).await;
                }
            }
        };
        tokio::select! {
            biased;
            _ = routes.changed() => {}
            () = follow => {}
        }
    }
}

async fn take(hub: &Hub, answer: Answer) -> Option<()> {
    let (applied, image) = match answer {
        Answer::Snapshot(applied, packed) => (applied, packed.unpack().await?),
        Answer::Changes(applied, changes) => {
            let mut image = hub.feed.image();
            for change in changes {
                let fits = Arc::make_mut(&mut image).apply_change(change);
                fits.expect("a committed change fits the image before it");
            }
            (applied, image)
        }
        _ => return None,
    };
    // A controller that has been replaced without knowing it may be behind this node.
    if applied > hub.feed.applied() {
        hub.feed.publish(&image, applied);
    }
    Some(())
}
