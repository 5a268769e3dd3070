//! What a core's thread does: start its shard, accept connections, and close when told.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use futures_lite::future::or;
use slab::Slab;
use tokio::sync::{Semaphore, oneshot, watch};

use super::connection::{Connection, End};
use crate::api::cluster::Cluster;
use crate::api::{Context, OffCore, Sessions};
use crate::controller::ControllerHandle;
use crate::runtime::{self, Listener, Meter, Port};
use crate::shard::{Broken, Outfit, Shard};

/// `accept` fails at once for as long as the machine is out of descriptors or memory.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How often connections are checked for a peer that keeps them waiting.
const PATIENCE_CHECK: Duration = Duration::from_millis(500);

pub struct Core {
    pub outfit: Outfit,
    pub controller: ControllerHandle,
    pub off_core: OffCore,
    /// One for each of the configured listeners.
    pub sockets: Vec<Port>,
    /// The node's `max.connections`. Without a permit, a client waits to be served.
    pub connection_permits: Arc<Semaphore>,
    pub started: oneshot::Sender<()>,
    pub stop: watch::Receiver<bool>,
}

type Connections = Rc<RefCell<Slab<Rc<Connection>>>>;

impl Core {
    /// Blocks the calling thread until the core has stopped.
    pub fn run(self) -> anyhow::Result<()> {
        let cpu = self.outfit.config.cores[usize::from(self.outfit.core.0)];
        runtime::run(cpu, self.serve())?
    }

    pub(super) async fn serve(mut self) -> anyhow::Result<()> {
        let shard = Shard::start(self.outfit, self.controller.clone())
            .context("cannot register files with io_uring")?;
        let config = &shard.config;
        let sessions = Rc::new(Sessions::new(
            config.max_incremental_fetch_session_cache_slots,
        ));
        let connections = Connections::default();
        for (socket, listener) in self.sockets.into_iter().zip(&config.listeners) {
            let context = Rc::new(Context {
                shard: shard.clone(),
                cluster: Arc::new(Cluster::new(
                    config.clone(),
                    self.controller.clone(),
                    shard.core,
                    &listener.name,
                )),
                off_core: self.off_core.clone(),
                sessions: sessions.clone(),
            });
            let permits = self.connection_permits.clone();
            let accepting = accept(
                Listener::new(socket)?,
                context,
                permits,
                connections.clone(),
            );
            let mut stop = self.stop.clone();
            runtime::spawn(or(accepting, async move {
                drop(stop.wait_for(|&stop| stop).await)
            }));
        }
        runtime::spawn(check_patience(connections));
        // The node stops waiting for this only if another core failed.
        let _ = self.started.send(());
        drop(self.stop.wait_for(|&stop| stop).await);
        anyhow::ensure!(
            shard.close().await,
            "a data directory failed while it was being closed"
        );
        Ok(())
    }
}

async fn accept(
    listener: Listener,
    context: Rc<Context>,
    permits: Arc<Semaphore>,
    all: Connections,
) {
    // Until then Metadata could name no broker at all, and some clients die of that.
    context.cluster.until_unfenced().await;
    let guests = Meter::default();
    loop {
        runtime::yield_if_due().await;
        let (socket, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                context
                    .cluster
                    .warn(&format!("Cannot accept a connection: {error}"));
                runtime::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let is_full = permits.available_permits() == 0;
        if is_full {
            context
                .cluster
                .warn("Clients wait: raise max.connections, or the limit on open files");
        }
        // A peer must not queue behind clients, so these are turned away instead.
        let (permit, guest) = match room_for_peers(&context).filter(|_| is_full) {
            Some(room) if guests.get() >= room => continue,
            Some(_) => (None, Some(guests.charge(1))),
            None => (Some(permits.clone().acquire_owned().await), None),
        };
        let (context, all) = (context.clone(), all.clone());
        runtime::spawn(async move {
            let gauge = &context.shard.metrics.connections;
            let connection = Rc::new(Connection::new(socket, peer.ip(), guest.is_some()));
            let key = all.borrow_mut().insert(connection.clone());
            gauge.set(all.borrow().len() as u64);
            match connection.serve(&context).await {
                End::Left | End::Socket(_) | End::Crowded => {}
                End::Follower(Broken::Closed | Broken::Socket(_)) => {}
                end => context
                    .cluster
                    .warn(&format!("Closed the connection of {peer}: {end}")),
            }
            all.borrow_mut().remove(key);
            gauge.set(all.borrow().len() as u64);
            drop((permit, guest));
        });
    }
}

/// How many connections this listener takes beyond `max.connections`, if other nodes use it: two
/// for each of their cores, as many again that have broken, and a few that turn out to be clients.
fn room_for_peers(context: &Context) -> Option<usize> {
    let (image, config) = (context.shard.image(), &context.shard.config);
    let others = image.nodes().filter(|node| node.id != config.node_id);
    let cores: usize = others.map(|node| usize::from(node.core_count)).sum();
    (cores > 0 && context.cluster.listener() == config.replication_listener)
        .then_some(4 * cores + 8)
}

async fn check_patience(all: Connections) {
    loop {
        runtime::sleep(PATIENCE_CHECK).await;
        let now = runtime::now();
        all.borrow()
            .iter()
            .for_each(|(_, connection)| connection.check_patience(now));
    }
}
