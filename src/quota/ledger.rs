//! The accounts of one node, which any of its threads may use.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Bucket;
use crate::metadata::QuotaKind;
use crate::model::HashMap;

/// With this many accounts in use, further clients share one for each kind and rate.
pub(super) const MAX_ACCOUNTS: usize = 20_000;

/// The least time between two searches for accounts that can be forgotten.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub(super) type Account = Arc<Mutex<Bucket>>;

/// Clients choose their names, so accounts are kept under a keyed hash of fixed size.
pub(super) type Key = u64;

#[derive(Default)]
pub struct Ledger {
    hasher: RandomState,
    /// With the time of the last sweep.
    accounts: Mutex<(HashMap<Key, Account>, Option<Instant>)>,
}

impl Ledger {
    pub fn accounts(&self) -> usize {
        self.accounts.lock().0.len()
    }

    /// The account of whoever has these `names`.
    pub fn account(
        &self,
        kind: QuotaKind,
        names: impl Hash,
        rate: f64,
        now: Instant,
    ) -> (Key, Account) {
        let mut key = self.hasher.hash_one((kind, Some(names)));
        let (accounts, swept) = &mut *self.accounts.lock();
        if !accounts.contains_key(&key) {
            if swept.is_none_or(|swept| now >= swept + SWEEP_INTERVAL) {
                *swept = Some(now);
                accounts.retain(|_, one| Arc::strong_count(one) > 1 || !one.lock().is_full(now));
            }
            if accounts.len() >= MAX_ACCOUNTS {
                // Only operators choose rates.
                key = self.hasher.hash_one((kind, None::<()>, rate.to_bits()));
            }
        }
        let new = || Arc::new(Mutex::new(Bucket::new(rate, now)));
        (key, accounts.entry(key).or_insert_with(new).clone())
    }
}
