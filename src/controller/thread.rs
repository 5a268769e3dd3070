//! The controller's thread.

use std::io;
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use super::{ControllerError, ControllerTask};
use crate::runtime::unpinned::Listener;

/// Dropping it waits until the task has ended and nothing writes to the directory any more.
pub struct ControllerThread(Option<JoinHandle<()>>);

impl ControllerThread {
    pub fn spawn(
        task: ControllerTask,
        sockets: Vec<TcpListener>,
        ended: impl FnOnce(Result<(), ControllerError>) + Send + 'static,
    ) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .thread_name("metadata-io")
            .build()?;
        let run = async {
            let listeners: io::Result<_> = sockets.into_iter().map(Listener::new).collect();
            task.run(listeners?).await
        };
        let main = move || ended(runtime.block_on(run));
        let thread = thread::Builder::new().name("controller".to_owned());
        Ok(Self(Some(thread.spawn(main)?)))
    }
}

impl Drop for ControllerThread {
    fn drop(&mut self) {
        // A panic there has already been printed.
        drop(self.0.take().map(JoinHandle::join));
    }
}
