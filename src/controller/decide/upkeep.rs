//! What the controller does of its own accord.

use std::time::{Duration, Instant};

use super::{Decider, Decision, Election};

/// What upkeep remembers between rounds. A controller begins anew each time it becomes the leader.
#[derive(Default)]
pub struct Upkeep {
    preferred_at: Option<Instant>,
}

impl Upkeep {
    /// How often the leader calls [`Decider::upkeep`].
    pub const INTERVAL: Duration = Duration::from_millis(500);
}

impl Decider<'_> {
    pub fn upkeep(&self, upkeep: &mut Upkeep, now: Instant) -> Decision {
        let mut draft = self.draft();
        if self.config.auto_leader_rebalance_enable
            && *upkeep.preferred_at.get_or_insert(now) + self.config.leader_imbalance_check_interval
                <= now
        {
            upkeep.preferred_at = Some(now);
            for (id, _) in self.image.topics().flat_map(|t| t.partitions_with_ids()) {
                draft.hold(Election::Preferred, id).ok();
            }
        }
        draft.finish(())
    }
}
