//! What one core has taken from the node's accounts, and spends without a lock.
//!
//! A core leases only while it has traffic, so one busy partition can have the whole quota.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ledger::{Account, Key, Ledger};
use crate::metadata::{ClientQuota, QuotaKind};
use crate::model::HashMap;

/// A core takes what the account earns in this time.
const LEASED_SECONDS: f64 = 0.01;

pub struct Leases {
    ledger: Arc<Ledger>,
    /// For how long a client may save its quota up.
    pub(super) burst: Duration,
    /// The longest throttle for request time.
    pub(super) window: Duration,
    /// Each lease takes itself out.
    held: RefCell<HashMap<Key, Weak<Lease>>>,
}

pub(super) struct Lease {
    leases: Rc<Leases>,
    key: Key,
    account: Account,
    left: Cell<f64>,
}

impl Leases {
    pub fn new(ledger: Arc<Ledger>, burst: Duration, window: Duration) -> Rc<Self> {
        Rc::new(Self {
            ledger,
            burst,
            window,
            held: RefCell::default(),
        })
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub(super) fn lease(
        self: &Rc<Self>,
        kind: QuotaKind,
        quota: ClientQuota,
        now: Instant,
    ) -> Rc<Lease> {
        let names = (quota.user, quota.client_id);
        let (key, account) = self.ledger.account(kind, names, quota.rate, now);
        let mut held = self.held.borrow_mut();
        let lease = held.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            Rc::new(Lease {
                leases: self.clone(),
                key,
                account,
                left: Cell::new(0.0),
            })
        });
        held.insert(key, Rc::downgrade(&lease));
        lease
    }
}

impl Lease {
    /// Returns how long the account then needs to pay its debt.
    pub fn spend(&self, amount: f64, rate: f64, now: Instant) -> Duration {
        let left = self.left.get() - amount;
        if left > 0.0 {
            self.left.set(left);
            return Duration::ZERO;
        }
        let (mut account, burst) = (self.account.lock(), self.leases.burst);
        account.advance(rate, now);
        account.spend(-left);
        let leased = account.balance(burst).clamp(0.0, rate * LEASED_SECONDS);
        let wait = account.wait(burst);
        account.spend(leased);
        self.left.set(leased);
        wait
    }

    /// What was leased at a higher rate would outlast that rate.
    pub fn give_back(&self) {
        self.account.lock().spend(-self.left.take());
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.give_back();
        self.leases.held.borrow_mut().remove(&self.key);
    }
}
