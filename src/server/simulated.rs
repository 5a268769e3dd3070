//! A node as a process of the simulator, where each of its threads is a task.

use std::sync::{Arc, LazyLock};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use super::core::Core;
use super::directories::Directories;
use super::life::{Ended, Host, Launch, Life};
use crate::api;
use crate::config::{Config, Listener};
use crate::controller::ControllerTask;
use crate::metrics::CoreMetrics;
use crate::model::CoreIndex;
use crate::runtime::{Port, unpinned};
use crate::security::sasl::server::Logins;
use crate::shard::OpenFiles;
use crate::sim::world::{self, net};

const OPEN_FILES: usize = 4096;

/// Cores hold a handle of the main thread's runtime, but in a simulation they give it no work.
static IDLE: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().build().expect("a runtime"));

struct Simulated(Arc<Config>);

/// [`super::serve`], until `stop` resolves.
pub async fn simulate(config: Arc<Config>, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let new_metrics = |_| Arc::new(CoreMetrics::new(&api::names()));
    let life = Life {
        directories: Directories::lock(&config)?,
        open_files: OpenFiles::divide(OPEN_FILES, &config)?,
        metrics: config.cores.iter().map(new_metrics).collect(),
        quorum_metrics: Arc::default(),
        tls: Arc::default(),
        logins: Arc::new(Logins::new(&config)?),
        readiness: Default::default(),
        config: config.clone(),
    };
    life.live(&mut Simulated(config), stop).await
}

fn open(listeners: &[Listener], core: CoreIndex) -> Vec<Port> {
    let bind = |listener: &Listener| Port::Simulated(net::Port::bind(listener.port_of(core)));
    listeners.iter().map(bind).collect()
}

fn start(work: impl Future<Output = anyhow::Result<()>> + 'static) -> Ended {
    let (report, ended) = oneshot::channel();
    world::spawn(async { drop(report.send(work.await)) });
    ended
}

impl Host for Simulated {
    fn start_controller(&mut self, task: ControllerTask) -> anyhow::Result<Ended> {
        let ports = open(&self.0.controller_listeners, CoreIndex(0)).into_iter();
        let listeners = ports
            .map(unpinned::Listener::new)
            .collect::<Result<_, _>>()?;
        Ok(start(async { Ok(task.run(listeners).await?) }))
    }

    fn start_core(&mut self, launch: Launch) -> anyhow::Result<Ended> {
        let core = Core {
            sockets: open(&self.0.listeners, launch.outfit.core),
            outfit: launch.outfit,
            controller: launch.controller,
            off_core: api::OffCore(IDLE.handle().clone()),
            admission: launch.admission,
            started: launch.started,
            stop: launch.stop,
        };
        Ok(start(core.serve()))
    }
}
