//! Removing the offsets that are old or of deleted topics, and groups of which nothing is left.

use super::{Coordinator, Kind};
use crate::group::record::Commit;
use crate::group::{Name, World};
use crate::model::Timestamp;

impl Coordinator {
    pub fn drop_offsets_of_deleted_topics(&mut self, world: World, id: &Name) {
        self.visit(world, id, |group, step| {
            group.offsets.delete_if(step, |name, commit| {
                !(world.image.topic(name)).is_some_and(|topic| commit.is_for(topic))
            });
        });
    }

    /// The offsets of a topic that a member subscribes to never expire. The others do after the
    /// retention time, counted from their commit or from when a classic group became empty.
    pub fn expire_offsets(&mut self, world: World, id: &Name) {
        self.drop_offsets_of_deleted_topics(world, id);
        self.visit(world, id, |group, step| {
            let empty_since = match &group.kind {
                Kind::Classic(group) if !group.is_empty() && !group.is_stable() => return,
                Kind::Classic(group) => group.empty_since(),
                Kind::Consumer(_) => None,
            };
            let Some(subscribed) = group.kind.subscribed_topics(step) else {
                return;
            };
            let expires = |commit: &Commit| {
                // Offsets that an administrator has set since get their full time too.
                let since = commit.time.max(empty_since.unwrap_or(commit.time));
                let retention_ms = world.config.groups.offsets_retention_ms;
                (commit.expires).unwrap_or(Timestamp(since.0.saturating_add(retention_ms)))
            };
            group.offsets.delete_if(step, |topic, commit| {
                expires(commit) <= world.wall && !subscribed.contains(topic)
            });
            let is_awaited = matches!(&group.kind, Kind::Classic(group) if !group.is_deserted());
            if group.offsets.is_empty() && group.kind.is_empty() && !is_awaited {
                group.erase_membership(step);
            }
        });
    }
}
