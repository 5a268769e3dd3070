//! For tests: a controller without peers, on its own thread and real files.

use std::sync::{Arc, mpsc};

use futures_lite::future::block_on;
use tokio::sync::oneshot;

use super::{
    ControllerError, ControllerHandle, ControllerTask, ControllerThread, Home, Registration, Site,
    Unanswered,
};
use crate::config::Config;
use crate::metadata::{Node, NodeState};
use crate::model::DirectoryId;
use crate::runtime::RealFileSystem;

/// Dropping it stops it.
pub struct Controller {
    handle: ControllerHandle,
    _stop: oneshot::Sender<()>,
    _thread: ControllerThread,
}

impl Controller {
    /// Blocks until the image holds all that was ever acknowledged.
    pub fn start(config: &Arc<Config>) -> Result<Self, ControllerError> {
        let path = &config.metadata_log_dir;
        let (task, handle, stop) = ControllerTask::new(Site {
            tls: Default::default(),
            logins: Default::default(),
            config: config.clone(),
            metrics: Arc::default(),
            home: Home::new(Arc::new(RealFileSystem::new(path)?), path),
            cluster: None,
            directories: Vec::new(),
        });
        let (report, ended) = mpsc::channel();
        let thread = ControllerThread::spawn(task, Vec::new(), move |end| drop(report.send(end)))?;
        if block_on(handle.join(|_| {})).is_err() {
            ended.recv().expect("the thread reports")?;
        }
        Ok(Self {
            handle,
            _stop: stop,
            _thread: thread,
        })
    }

    pub fn handle(&self) -> ControllerHandle {
        self.handle.clone()
    }

    pub fn stop(self) {}
}

impl ControllerHandle {
    /// Registers this node as it is configured, with these directories, and makes it active.
    pub async fn register_node(&self, directories: Vec<DirectoryId>) -> Result<(), Unanswered> {
        let registration = Registration {
            node: Node::configured(&self.config, directories),
            stopped_cleanly: false,
            salvaged: Default::default(),
        };
        self.register(registration).await?.expect("it fits");
        self.set_state(NodeState::Active).await
    }
}
