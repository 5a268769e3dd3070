//! Finding the active controller. Every known controller is asked at once, so that a silent one
//! delays nothing.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::line::Route;
use crate::controller::hub::Hub;
use crate::controller::net::message::{Answer, Call, Status};
use crate::controller::net::{Link, LinkError};
use crate::controller::quorum::Standing;
use crate::metadata::Address;
use crate::runtime::unpinned;

/// The pause between two questions to one controller grows from this to a heartbeat's.
const FIRST_PAUSE: Duration = Duration::from_millis(15);

/// `remembered` are the controllers that the last active one knew.
pub async fn find(hub: &Hub, remembered: &[Address]) -> Route {
    let mut standings = hub.quorum.as_ref().map(|quorum| quorum.standings());
    loop {
        let seeds = hub.config.quorum.seeds.iter().map(Address::from);
        let mut known: BTreeSet<_> = seeds.chain(remembered.iter().cloned()).collect();
        if let (Some(quorum), Some(standings)) = (&hub.quorum, &mut standings) {
            known.extend(standings.borrow_and_update().addresses.values().cloned());
            known.retain(|address| Some(address) != hub.seat(quorum).member.address.as_ref());
        }
        let mut asking: FuturesUnordered<_> = known.into_iter().map(|at| ask(hub, at)).collect();
        tokio::select! {
            biased;
            () = until_leading(hub) => return Route { node: hub.config.node_id, address: None },
            Some(route) = asking.next() => return route,
            () = moved(&mut standings) => {}
        }
    }
}

/// Waits for the next change, if this node has a member in the quorum.
pub async fn moved(standings: &mut Option<tokio::sync::watch::Receiver<Standing>>) {
    match standings {
        Some(standings) => drop(standings.changed().await),
        None => std::future::pending().await,
    }
}

async fn until_leading(hub: &Hub) {
    let mut offices = hub.offices.subscribe();
    loop {
        drop(offices.wait_for(Option::is_some).await);
        if hub.office().is_some_and(|office| office.is_upheld()) {
            return;
        }
        unpinned::sleep(hub.config.quorum.heartbeat_interval / 4).await;
    }
}

async fn ask(hub: &Hub, address: Address) -> Route {
    let own = hub.greeter.hello().process;
    let (mut link, mut pause) = (Link::new(&hub.greeter, address), FIRST_PAUSE);
    loop {
        let mut address = link.address.clone();
        let mut found = status(hub, &mut link).await.ok();
        let elsewhere = found.as_ref().filter(|status| !status.leads);
        if let Some(leader) = elsewhere.and_then(|status| status.leader.clone()) {
            let mut hinted = Link::new(&hub.greeter, leader);
            // The hint may name a leader that is cut off, while this one is being elected.
            let asked = status(hub, &mut hinted);
            let limit = hub.config.quorum.fetch_timeout / 3;
            found = unpinned::timeout(limit, asked).await.and_then(Result::ok);
            address = hinted.address;
        }
        if let Some(Status { hello, .. }) = found.filter(|s| s.leads && s.hello.process != own) {
            let (node, address) = (hello.node, Some(address));
            return Route { node, address };
        }
        unpinned::sleep(pause).await;
        pause = pause.mul_f64(1.1).min(hub.config.quorum.heartbeat_interval);
    }
}

pub async fn status(hub: &Hub, link: &mut Link) -> Result<Status, LinkError> {
    match link
        .call(&Call::Status, hub.config.quorum.fetch_timeout)
        .await?
    {
        Answer::Status(status) => Ok(status),
        _ => Err(LinkError::Garbled),
    }
}
