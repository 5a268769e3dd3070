//! Where requests run whose cost grows with the cluster: on the node's main thread, which is not
//! pinned and serves no records. They take turns there, so one reply is being built at a time.

use std::pin::pin;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinSet;

use crate::runtime;

#[derive(Clone)]
pub struct OffCore(pub Handle);

impl OffCore {
    /// Work that has not begun is dropped with its caller, so clients that leave queue up nothing.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        #[cfg(test)]
        if crate::sim::world::is_running() {
            return work.await;
        }
        let mut task = JoinSet::new();
        let timed = async {
            let mut effort = Duration::ZERO;
            (runtime::timed(pin!(work), Some(&mut effort)).await, effort)
        };
        task.spawn_on(timed, &self.0);
        let (output, effort) = outcome(task).await;
        runtime::add_effort(effort);
        output
    }

    /// For work that waits for a disk, which gets a thread of its own.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        #[cfg(test)]
        if crate::sim::world::is_running() {
            return runtime::offload(work).await;
        }
        let mut task = JoinSet::new();
        task.spawn_blocking_on(work, &self.0);
        outcome(task).await
    }
}

async fn outcome<T: 'static>(mut task: JoinSet<T>) -> T {
    let joined = task.join_next().await.expect("one task was spawned");
    joined.expect("a panic aborts, and the main thread outlives the cores")
}
