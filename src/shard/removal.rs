//! Removing the files of deleted topics. The metadata keeps a deletion on record until every core
//! has reported, so a crash only makes the next start repeat the work.

use std::collections::BTreeSet;
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;

use super::{Report, Shard};
use crate::metadata::{Image, Removal};
use crate::runtime::{offload, yield_if_due};
use crate::storage::partition_dir_name;

impl Shard {
    /// Also sweeps after each change, which finds the deleted topics that are open.
    pub(super) async fn remove_deleted_topics(self: Rc<Self>) {
        let node = self.config.node_id;
        let mut reported = BTreeSet::new();
        let mut swept = Arc::<Image>::default();
        while self.wait_for_image(|image| !ptr::eq(image, &*swept)).await {
            let image = self.image().clone();
            self.sweep(&swept, &image).await;
            let (mut listed, mut removals) = (BTreeSet::new(), Vec::new());
            for removal in image.removals(node) {
                listed.insert(removal.topic);
                if !reported.contains(&removal.topic) {
                    removals.push(removal);
                }
                yield_if_due().await;
            }
            reported = listed;
            let deleted = std::mem::take(&mut self.topics.borrow_mut().deleted);
            for topic in deleted {
                topic.discard().await;
                yield_if_due().await;
            }
            self.remove_files(&removals).await;
            let older = std::mem::replace(&mut swept, image);
            if !removals.is_empty() {
                // This may be the last hold on thousands of deleted topics.
                offload(move || drop(older)).await;
            }
            for removal in removals {
                self.report(Report::Removed(removal.topic));
                yield_if_due().await;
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
                yield_if_due().await;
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
