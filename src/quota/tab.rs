//! The quotas of one connection.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::lease::{Lease, Leases};
use crate::metadata::{QuotaKind, Quotas};
use crate::security::Principal;

/// A client id counts up to here, which is past the longest that a quota can name.
const MAX_CLIENT_ID_BYTES: usize = 1028;

/// Each method that spends returns the time for which the client is to be throttled.
pub struct Tab {
    quotas: Quotas,
    user: Principal,
    client_id: Box<[u8]>,
    produce: Option<Line>,
    fetch: Option<Line>,
    request: Option<Line>,
    burst: Duration,
    window: Duration,
}

struct Line {
    lease: Rc<Lease>,
    rate: f64,
}

impl Tab {
    /// Makes `tab` that of this client under these quotas.
    #[inline]
    pub fn renew(
        tab: &mut Option<Box<Self>>,
        (leases, quotas): (&Rc<Leases>, &Quotas),
        (user, client_id): (&Principal, &[u8]),
        now: Instant,
    ) {
        let client_id = &client_id[..client_id.len().min(MAX_CLIENT_ID_BYTES)];
        let fits = |tab: &Self| {
            tab.quotas.is_copy_of(quotas) && tab.user == *user && *tab.client_id == *client_id
        };
        if !tab.as_deref().is_some_and(fits) {
            *tab = Some(Self::new(leases, quotas, user, client_id, now));
        }
    }

    #[cold]
    fn new(
        leases: &Rc<Leases>,
        quotas: &Quotas,
        user: &Principal,
        client_id: &[u8],
        now: Instant,
    ) -> Box<Self> {
        let text = String::from_utf8_lossy(client_id);
        let line = |kind| {
            let quota = quotas.of_client(kind, user.name(), &text)?;
            let (lease, rate) = (leases.lease(kind, quota, now), quota.rate);
            lease.give_back();
            Some(Line { lease, rate })
        };
        Box::new(Self {
            quotas: quotas.clone(),
            user: user.clone(),
            client_id: client_id.into(),
            produce: line(QuotaKind::Produce),
            fetch: line(QuotaKind::Fetch),
            request: line(QuotaKind::Request),
            burst: leases.burst,
            window: leases.window,
        })
    }

    pub fn produce(&self, bytes: usize, now: Instant) -> Duration {
        spend(&self.produce, bytes as f64, now)
    }

    pub fn fetch(&self, bytes: usize, now: Instant) -> Duration {
        spend(&self.fetch, bytes as f64, now)
    }

    /// What one reply may hold: as much as its client can save up.
    pub fn max_fetch_bytes(&self) -> Option<usize> {
        Some((self.fetch.as_ref()?.rate * self.burst.as_secs_f64()) as usize)
    }

    pub fn limits_effort(&self) -> bool {
        self.request.is_some()
    }

    /// As in Kafka, the throttle lasts one window at most: a long pause would cost a consumer its
    /// place in its group.
    pub fn work(&self, effort: Duration, now: Instant) -> Duration {
        spend(&self.request, 100.0 * effort.as_secs_f64(), now).min(self.window)
    }
}

fn spend(line: &Option<Line>, amount: f64, now: Instant) -> Duration {
    let spend = |line: &Line| line.lease.spend(amount, line.rate, now);
    line.as_ref().map_or(Duration::ZERO, spend)
}
