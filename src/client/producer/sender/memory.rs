//! Hands memory to the records that wait for it, in the order in which they came.

use std::collections::VecDeque;

use super::Context;
use crate::client::{
    Error,
    producer::mailbox::{MAX_GATHER, MemoryWait},
};

/// Threads that wait are woken once this part of the pool is free, or after [`MAX_GATHER`].
/// Waking them for every batch would cost more than filling it.
const WORTH_WAKING: usize = 16;

#[derive(Default)]
pub(super) struct MemoryQueue(VecDeque<MemoryWait>);

impl MemoryQueue {
    pub fn push(&mut self, wait: MemoryWait, context: &Context) {
        context.shared.pool.set_reserved(true);
        self.0.push_back(wait);
    }

    pub fn advance(&mut self, context: &mut Context) {
        context.is_short_of_memory = false;
        let Some(first) = self.0.front() else {
            return;
        };
        let shared = context.shared.clone();
        let (pool, settings, now) = (&shared.pool, &shared.settings, context.now);
        let mut leases = Vec::new();
        if pool.free() >= settings.buffer_memory / WORTH_WAKING
            || first.deadline.min(first.since + MAX_GATHER) <= now
        {
            leases.extend(self.0.iter().map_while(|wait| pool.lease(wait.size, true)));
        }
        let granted = leases
            .into_iter()
            .map(Some)
            .chain(std::iter::repeat_with(|| None));
        let mut ended = Vec::new();
        for (wait, lease) in std::mem::take(&mut self.0).into_iter().zip(granted) {
            match lease {
                None if !context.has_passed(Some(wait.deadline)) => self.0.push_back(wait),
                lease => ended.push((wait, lease)),
            }
        }
        context.is_short_of_memory = !self.0.is_empty();
        pool.set_reserved(context.is_short_of_memory);
        if context.is_short_of_memory {
            // Memory also comes back unannounced, from a sender that has given up.
            context.wake_at(now + MAX_GATHER);
        }
        for (wait, lease) in ended {
            shared.metrics.lock().buffer_wait.add_time(now - wait.since);
            _ = wait.done.send(lease.ok_or(Error::BufferFull {
                memory: settings.buffer_memory,
                waited: settings.max_block,
            }));
        }
    }
}
