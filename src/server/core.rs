//! What a core's thread does: start its shard, accept connections, and close when told.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Context as _;
use futures_lite::future::or;
use tokio::sync::{oneshot, watch};

use super::accept::{Connections, Door};
use super::admission::Admission;
use crate::api::cluster::Cluster;
use crate::api::{Context, OffCore, Sessions};
use crate::controller::ControllerHandle;
use crate::runtime::{self, Listener, Port};
use crate::shard::{Outfit, Shard};

pub struct Core {
    pub outfit: Outfit,
    pub controller: ControllerHandle,
    pub off_core: OffCore,
    /// One for each of the configured listeners.
    pub sockets: Vec<Port>,
    pub admission: Admission,
    pub started: oneshot::Sender<()>,
    pub stop: watch::Receiver<bool>,
}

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
            shard.memory.sessions,
        ));
        let connections = Connections::default();
        let listeners = self.sockets.into_iter().zip(&config.listeners);
        for (place, (socket, listener)) in listeners.enumerate() {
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
            let door = Door {
                context,
                place,
                admission: self.admission.clone(),
                all: connections.clone(),
            };
            let accepting = door.accept(Listener::new(socket)?);
            let mut stop = self.stop.clone();
            runtime::spawn(or(accepting, async move {
                drop(stop.wait_for(|&stop| stop).await)
            }));
        }
        runtime::spawn(connections.review(shard.clone()));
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
