//! How much may be appended before the disk is full, and writing on when others have filled it.

use std::cell::Cell;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::{AppendPolicy, Failed, Store};
use crate::runtime::File;
use crate::storage::error::{Context, Unavailable};
use crate::storage::reserve::{self, Claim, UNIT};
use crate::storage::rest::LOG_OVERHEAD_BYTES;

/// Free space is looked at again after this many appended bytes, or the next tick.
const MAX_ALLOWANCE: u64 = 64 << 20;

/// The bytes that may be appended before free space is looked at again.
#[derive(Default)]
pub(super) struct Allowance {
    ordinary: Cell<u64>,
    essential: Cell<u64>,
    /// While producers are refused, the most that one of them has asked for.
    refused: Cell<Option<u64>>,
    refuses_commits: Cell<bool>,
}

impl Allowance {
    #[inline]
    pub fn covers(&self, bytes: u64, policy: &AppendPolicy) -> bool {
        self.ordinary.get() >= bytes || (policy.is_essential && self.essential.get() >= bytes)
    }

    #[inline]
    pub fn spend(&self, bytes: u64) {
        for left in [&self.ordinary, &self.essential] {
            left.update(|left| left.saturating_sub(bytes));
        }
    }
}

impl Store {
    /// Whether producers are refused for lack of space.
    pub fn is_full(&self) -> bool {
        self.allowance.refused.get().is_some()
    }

    /// Whether coordinators have more space than they need for their groups' members.
    pub fn takes_commits(&self) -> bool {
        !self.allowance.refuses_commits.get()
    }

    /// What the stores here may write without another look at the free space.
    pub(super) fn promised_bytes(&self) -> u64 {
        self.limits.sharers as u64 * (MAX_ALLOWANCE + self.claim().now)
    }

    fn claim(&self) -> Claim {
        let small_files = self.pins.borrow().len() as u64 * LOG_OVERHEAD_BYTES
            + self.env.backlog.space_per_core();
        let unwritten = self.memory.dirty.get() as u64;
        Claim {
            most: small_files + unwritten.max(self.capacity),
            now: small_files + unwritten,
        }
    }

    pub(super) async fn ask_for_space(
        &self,
        bytes: u64,
        policy: &AppendPolicy,
    ) -> Result<(), Unavailable> {
        self.renew_allowance(bytes).await?;
        let is_granted = self.allowance.covers(bytes, policy);
        is_granted.then_some(()).ok_or(Unavailable::LowSpace)
    }

    /// Runs at each tick. The reserve is made whole also while nobody appends.
    pub(super) async fn review_space(&self) -> Result<(), Failed> {
        self.allowance.spend(u64::MAX);
        if self.ticks.get() == 1 || self.is_full() || self.env.reserve.is_short() {
            self.renew_allowance(LOG_OVERHEAD_BYTES).await?;
        }
        Ok(())
    }

    async fn renew_allowance(&self, needed: u64) -> Result<(), Failed> {
        let (reserve, salt, claim) = (self.env.reserve.clone(), self.salt, self.claim());
        let room = self.offload(move |_, root| reserve.measure(salt, claim).to("measure", root));
        let room = self.survive(room.await)?;
        let (allowance, sharers) = (&self.allowance, self.limits.sharers as u64);
        let share = room.for_producers / sharers;
        allowance.ordinary.set(share.min(needed + MAX_ALLOWANCE));
        (allowance.essential).set((room.for_coordinators / sharers).min(needed + UNIT));
        allowance.refuses_commits.set(!room.takes_commits());

        let asked = needed.max(allowance.refused.get().unwrap_or(0));
        let (root, free, held) = (self.env.root.display(), room.free, room.held);
        let was_full = allowance.refused.replace((share < asked).then_some(asked));
        match (was_full.is_some(), self.is_full()) {
            (false, true) => tracing::error!(
                "The directory {root} refuses records: it has {free} bytes free, and {held} in \
                 reserve. Delete topics or records, or add space"
            ),
            (true, false) => tracing::info!("The directory {root} takes records again"),
            _ => {}
        }
        Ok(())
    }

    /// Follows a segment's write of `bytes` at `position` that failed. If it was refused for space,
    /// the reserve gives way, and the write may be made anew.
    pub(super) async fn outlast_refusal(
        &self,
        (file, path): (Arc<dyn File>, PathBuf),
        (position, bytes): (u64, u64),
        cause: io::Error,
        refusals: u32,
    ) -> Result<(), Failed> {
        if !reserve::is_for_space(&cause) {
            return self.survive(Err(cause).to("write", &path));
        }
        self.allowance.spend(u64::MAX);
        let reserve = self.env.reserve.clone();
        let freed = self.offload(move |_, _| {
            // In a file that has grown to the write's end, it is the write's flush that failed.
            if file.size()? < position + bytes && reserve.give_way(bytes, refusals)? {
                return Ok(());
            }
            Err(cause)
        });
        self.survive(freed.await.to("write", &path))
    }
}
