//! How long threads have worked for one future, as opposed to how long it took.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;

use super::now;

thread_local! {
    static ELSEWHERE: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Counts what another thread has done for the future that is being polled.
pub fn add_effort(effort: Duration) {
    ELSEWHERE.set(ELSEWHERE.get().saturating_add(effort));
}

/// Adds the time in `work`'s polls to `effort`. Without that, it does not look at the clock.
pub fn timed<F: Future + ?Sized>(
    mut work: Pin<&mut F>,
    mut effort: Option<&mut Duration>,
) -> impl Future<Output = F::Output> {
    poll_fn(move |task| {
        let Some(effort) = effort.as_deref_mut() else {
            return work.as_mut().poll(task);
        };
        ELSEWHERE.take();
        let began = now();
        let polled = work.as_mut().poll(task);
        *effort += now() - began + ELSEWHERE.take();
        polled
    })
}
