//! Removing the files of deleted topics. The metadata keeps a deletion on record until every core
//! has reported, so a crash only makes the next start repeat the work.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Report, Shard};
use crate::metadata::{Image, Removal};
use crate::storage::partition_dir_name;

impl Shard {
    pub(super) async fn remove_deleted_topics(self: Rc<Self>) {
        let node = self.config.node_id;
        let mut reported = BTreeSet::new();
        loop {
            let due = |image: &Image| {
                let mut removals = image.removals(node);
                !self.topics.borrow().deleted.is_empty()
                    || removals.any(|removal| !reported.contains(&removal.topic))
            };
            if !self.wait_for_image(due).await {
                return;
            }
            let mut removals: Vec<Removal> = self.image().removals(node).collect();
            reported.retain(|&topic| self.image().removal(node, topic).is_some());
            removals.retain(|removal| reported.insert(removal.topic));
            let deleted = std::mem::take(&mut self.topics.borrow_mut().deleted);
            for topic in deleted {
                topic.discard().await;
            }
            self.remove_files(&removals).await;
            for removal in removals {
                self.report(Report::Removed(removal.topic));
            }
        }
    }

    async fn remove_files(&self, removals: &[Removal]) {
        // After a restart with fewer cores, a replica's own core may be gone.
        let cores = self.config.cores.len() as u16;
        for (directory, store) in &self.stores {
            let mut names = Vec::new();
            for Removal { name, replicas, .. } in removals {
                let here = replicas
                    .iter()
                    .filter(|replica| replica.directory == *directory);
                let ours = here.filter(|replica| replica.core.0 % cores == self.core.0);
                names.extend(ours.map(|replica| partition_dir_name(name, replica.index)));
            }
            if !names.is_empty() && store.remove(names).await.is_err() {
                // Once the directory is offline in the metadata, its replicas stay on record.
                let online = |image: &Image| {
                    let node = image.node(self.config.node_id);
                    node.is_some_and(|node| node.directories.contains(directory))
                };
                if !self.wait_for_image(|image| !online(image)).await {
                    std::future::pending::<()>().await;
                }
            }
        }
    }
}
