//! The main thread: starts the node's parts in order, relays the cores' reports to the controller,
//! runs the requests that cores hand it, and stops everything on a signal.

use std::collections::HashSet;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot, watch};

use super::core::Core;
use super::directories::Directories;
use super::http::HttpServer;
use super::{listen, permits};
use crate::config::Config;
use crate::controller::{Controller, ControllerHandle};
use crate::metrics::{CoreMetrics, Exporter};
use crate::model::{BrokerId, CoreIndex};
use crate::shard::{Commons, OpenFiles, Outfit, Report};
use crate::{api, runtime};

/// Runs a node until SIGTERM or SIGINT, or until it cannot go on.
pub fn serve(config: Config) -> anyhow::Result<()> {
    let main = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    main.block_on(run(Arc::new(config)))
}

async fn run(config: Arc<Config>) -> anyhow::Result<()> {
    // From here on a signal waits for the start to finish.
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let open_files = OpenFiles::divide(raise_open_files()?, &config)?;
    runtime::probe()?;
    let directories = Directories::lock(&config)?;
    let cores = || (0..config.cores.len() as u16).map(CoreIndex);
    let sockets: anyhow::Result<Vec<_>> = cores()
        .map(|core| listen::bind_core(&config, core))
        .collect();
    let sockets = sockets?;
    let metrics: Vec<_> = cores()
        .map(|_| Arc::new(CoreMetrics::new(&api::names())))
        .collect();
    let ready = Arc::new(AtomicBool::new(false));
    let _http = start_http(&config, &metrics, &ready)?;

    let controller = Controller::start(&config)?;
    let handle = controller.handle();
    let shares = directories.recover(&config, &handle.image())?;
    handle
        .register_node(shares[0].iter().map(|share| share.id).collect())
        .await?;
    announce(&config, &sockets);

    let (reports, inbox) = mpsc::unbounded_channel();
    let (stop, stopping) = watch::channel(false);
    let connection_permits =
        permits::start(config.clone(), handle.images(), open_files.connections());
    let commons = Commons::new(config.cores.len());
    let (mut threads, mut all_started) = (Vec::new(), true);
    for (((core, shares), sockets), metrics) in cores().zip(shares).zip(sockets).zip(metrics) {
        let (started, start) = oneshot::channel();
        let (config, images, reports) = (config.clone(), handle.images(), reports.clone());
        let thread = thread::Builder::new().name(format!("core-{core}"));
        let core = Core {
            outfit: Outfit {
                config,
                core,
                metrics,
                images,
                shares,
                open_files,
                commons: commons.clone(),
                reports,
            },
            controller: handle.clone(),
            off_core: api::OffCore(tokio::runtime::Handle::current()),
            sockets,
            connection_permits: connection_permits.clone(),
            started,
            stop: stopping.clone(),
        };
        threads.push(
            thread
                .spawn(|| core.run())
                .context("cannot start a core's thread")?,
        );
        all_started &= start.await.is_ok();
    }

    // A core that did not start gives its reason when it is joined.
    let mut outcome = Ok(());
    if all_started {
        ready.store(true, Ordering::Relaxed);
        tracing::info!(
            "Node {} of cluster {} is ready",
            config.node_id,
            handle.image().cluster_id()
        );
        outcome = tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            failure = relay(&config, &handle, inbox) => failure,
        };
        tracing::info!("Stopping");
    }
    ready.store(false, Ordering::Relaxed);
    stop.send_replace(true);
    for thread in threads {
        outcome = outcome.and(thread.join().expect("a panic aborts"));
    }
    controller.stop();
    outcome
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

fn start_http(
    config: &Config,
    metrics: &[Arc<CoreMetrics>],
    ready: &Arc<AtomicBool>,
) -> anyhow::Result<Option<HttpServer>> {
    let Some(address) = config.metrics_listener else {
        return Ok(None);
    };
    let socket = listen::bind(
        address,
        config.socket_listen_backlog_size,
        "metrics.listener",
    )?;
    let ready = ready.clone();
    let ready = move || match ready.load(Ordering::Relaxed) {
        true => Ok(()),
        false => Err("the node is starting or stopping".to_owned()),
    };
    Ok(Some(HttpServer::start(
        socket,
        Exporter::new(metrics.to_vec()),
        ready,
    )?))
}

fn announce(config: &Config, sockets: &[Vec<TcpListener>]) {
    if !config.inactive.is_empty() {
        tracing::info!(
            "These settings are inactive: {}",
            config.inactive.join(", ")
        );
    }
    for ((core, cpu), sockets) in (0..).map(CoreIndex).zip(&config.cores).zip(sockets) {
        for (listener, socket) in config.listeners.iter().zip(sockets) {
            tracing::info!(
                "Broker {} runs on CPU {cpu}; {} listens on {}, advertised as {}:{}",
                BrokerId::of(config.node_id, core),
                listener.name,
                socket.local_addr().expect("bound"),
                listener.advertised_host,
                listener.advertised_port_of(core),
            );
        }
    }
    for listener in &config.controller_listeners {
        let (name, port) = (&listener.name, listener.port);
        tracing::info!("{name} keeps port {port} for the quorum; a single node does not open it");
    }
    if let Some(address) = config.metrics_listener {
        tracing::info!("Metrics are at http://{address}/metrics");
    }
}

/// Returns only when the node cannot go on.
async fn relay(
    config: &Config,
    controller: &ControllerHandle,
    mut reports: mpsc::UnboundedReceiver<Report>,
) -> anyhow::Result<()> {
    let mut images = controller.images();
    let mut failed = HashSet::new();
    loop {
        let report = tokio::select! {
            Some(report) = reports.recv() => report,
            _ = images.wait_for(|_| false) => bail!("the metadata log failed; see the messages above"),
        };
        match report {
            Report::DirectoryFailed(directory) if failed.insert(directory) => {
                if failed.len() == config.log_dirs.len() {
                    bail!("every data directory has failed; see the messages above");
                }
                controller.directory_failed(directory).await?;
            }
            Report::DirectoryFailed(_) => {}
        }
    }
}
