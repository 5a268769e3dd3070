//! Waiting for a condition that other tasks of the same core change.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Poll, Waker};

/// Whoever changes the condition calls [`Signal::notify`], and every waiter looks again.
#[derive(Default)]
pub struct Signal {
    waiters: RefCell<Vec<Waker>>,
}

impl Signal {
    pub fn notify(&self) {
        self.waiters.borrow_mut().drain(..).for_each(Waker::wake);
    }

    /// Lets the waiter that came first go last.
    pub(super) fn rotate(&self) {
        if let waiters @ [_, ..] = &mut self.waiters.borrow_mut()[..] {
            waiters.rotate_left(1);
        }
    }

    pub fn register(&self, waker: &Waker) {
        let mut waiters = self.waiters.borrow_mut();
        if !waiters.last().is_some_and(|last| last.will_wake(waker)) {
            waiters.push(waker.clone());
        }
    }

    pub fn is_awaited(&self) -> bool {
        !self.waiters.borrow().is_empty()
    }

    pub async fn until(&self, mut condition: impl FnMut() -> bool) {
        poll_fn(|context| {
            if condition() {
                return Poll::Ready(());
            }
            self.register(context.waker());
            Poll::Pending
        })
        .await;
    }
}
