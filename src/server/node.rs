//! A node as a process: its limits, ports, threads and signals. `life.rs` says what happens when.
//!
//! The main thread also runs the requests that cores hand it.

use std::net::TcpListener;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::core::Core;
use super::directories::Directories;
use super::http::HttpServer;
use super::life::{Ended, Host, Launch, Life};
use super::listen::{self, Bound};
use crate::config::{Config, Listener};
use crate::controller::{ControllerTask, ControllerThread};
use crate::metrics::{CoreMetrics, Exporter};
use crate::model::{BrokerId, CoreIndex};
use crate::security::sasl::server::Logins;
use crate::security::tls::NodeTls;
use crate::shard::OpenFiles;
use crate::{api, runtime};

/// Runs a node until SIGTERM or SIGINT, or until it cannot go on.
pub fn serve(config: Config) -> anyhow::Result<()> {
    let main = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    main.block_on(run(Arc::new(config)))
}

/// Fails as a start would for what the settings name, and touches no port or data directory.
pub fn check(config: &Config) -> anyhow::Result<()> {
    NodeTls::load(config)?;
    Logins::new(config)?;
    Ok(())
}

async fn run(config: Arc<Config>) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let open_files = OpenFiles::divide(raise_open_files()?, &config)?;
    if config.quorum.roles.broker {
        runtime::probe()?;
    }
    let new_metrics = |_| Arc::new(CoreMetrics::new(&api::names()));
    let life = Life {
        tls: Arc::new(NodeTls::load(&config)?),
        logins: Arc::new(Logins::new(&config)?),
        directories: Directories::lock(&config)?,
        open_files,
        metrics: config.cores.iter().map(new_metrics).collect(),
        quorum_metrics: Arc::default(),
        readiness: Default::default(),
        config: config.clone(),
    };
    let mut process = Process::bind(&config)?;
    let _http = start_http(&life)?;
    tokio::spawn(life.readiness.clone().keep_systemd_told());
    if !config.inactive.is_empty() {
        let inactive = config.inactive.join(", ");
        tracing::info!("These settings are inactive: {inactive}");
    }
    let stop = async {
        tokio::select! {
            biased;
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let outcome = life.live(&mut process, stop).await;
    for core in process.cores {
        core.join().expect("a panic aborts");
    }
    outcome
}

struct Process {
    config: Arc<Config>,
    /// Each is taken when its thread starts.
    controller_ports: Vec<Bound>,
    core_ports: Vec<Vec<Bound>>,
    controller: Option<ControllerThread>,
    cores: Vec<JoinHandle<()>>,
}

impl Process {
    fn bind(config: &Arc<Config>) -> anyhow::Result<Self> {
        let cores = (0..config.cores.len() as u16).map(CoreIndex);
        let core_ports = cores.map(|core| listen::bind_all(&config.listeners, core));
        Ok(Self {
            config: config.clone(),
            core_ports: core_ports.collect::<Result<_, _>>()?,
            controller_ports: listen::bind_all(&config.controller_listeners, CoreIndex(0))?,
            controller: None,
            cores: Vec::new(),
        })
    }

    fn open(
        &self,
        ports: Vec<Bound>,
        listeners: &[Listener],
        user: &str,
        core: CoreIndex,
    ) -> anyhow::Result<Vec<TcpListener>> {
        let open = |(port, listener): (Bound, &Listener)| {
            let socket = port.listen(self.config.socket_listen_backlog_size)?;
            tracing::info!(
                "{user}; {} listens on {}, advertised as {}:{}",
                listener.name,
                socket.local_addr()?,
                listener.advertised_host,
                listener.advertised_port_of(core),
            );
            Ok(socket)
        };
        ports.into_iter().zip(listeners).map(open).collect()
    }
}

impl Host for Process {
    fn start_controller(&mut self, task: ControllerTask) -> anyhow::Result<Ended> {
        let ports = std::mem::take(&mut self.controller_ports);
        let user = format!("Node {} is a controller", self.config.node_id);
        let sockets = self.open(
            ports,
            &self.config.controller_listeners,
            &user,
            CoreIndex(0),
        )?;
        let (report, ended) = oneshot::channel();
        let report = |outcome: Result<_, _>| drop(report.send(outcome.map_err(Into::into)));
        let thread = ControllerThread::spawn(task, sockets, report);
        self.controller = Some(thread.context("cannot start the controller's thread")?);
        Ok(ended)
    }

    fn start_core(&mut self, launch: Launch) -> anyhow::Result<Ended> {
        let (config, index) = (&self.config, launch.outfit.core);
        let ports = std::mem::take(&mut self.core_ports[usize::from(index.0)]);
        let (broker, cpu) = (
            BrokerId::of(config.node_id, index),
            config.cores[usize::from(index.0)],
        );
        let user = format!("Broker {broker} runs on CPU {cpu}");
        let sockets = self.open(ports, &config.listeners, &user, index)?;
        let core = Core {
            outfit: launch.outfit,
            controller: launch.controller,
            off_core: api::OffCore(tokio::runtime::Handle::current()),
            sockets: sockets.into_iter().map(Into::into).collect(),
            admission: launch.admission,
            started: launch.started,
            stop: launch.stop,
        };
        let (report, ended) = oneshot::channel();
        let thread = thread::Builder::new().name(format!("core-{index}"));
        let thread = thread.spawn(|| drop(report.send(core.run())));
        self.cores
            .push(thread.context("cannot start a core's thread")?);
        Ok(ended)
    }
}

/// Takes all the open files that the hard limit allows.
fn raise_open_files() -> anyhow::Result<usize> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )?;
    Ok(maximum.context("Linux always limits open files")? as usize)
}

fn start_http(life: &Life) -> anyhow::Result<Option<HttpServer>> {
    let Some(address) = life.config.metrics_listener else {
        return Ok(None);
    };
    let port = listen::bind(address, "metrics.listener")?;
    let socket = port.listen(life.config.socket_listen_backlog_size)?;
    tracing::info!("Metrics are at http://{address}/metrics");
    let metrics = Exporter::new(life.metrics.clone()).with_quorum(life.quorum_metrics.clone());
    let metrics = metrics.with_tls(life.tls.metrics());
    let metrics = metrics.with_process(life.config.log_dirs.clone());
    let readiness = life.readiness.clone();
    Ok(Some(HttpServer::start(socket, metrics, move || {
        readiness.check()
    })?))
}
