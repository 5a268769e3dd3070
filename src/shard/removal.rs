//! Removing the files of replicas that were deleted or have moved away. The metadata lists each
//! until its core has confirmed, so a crash only makes the next start repeat the work.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::replicas::ASK_PAUSE;
use super::{LocalTopic, Shard};
use crate::metadata::{Image, Removal, RemovedReplica, Replica};
use crate::model::{DirectoryId, PartitionId, TopicId};
use crate::runtime::{sleep, yield_if_due};
use crate::storage::{Store, partition_dir_name};

/// What the image lists for removal from this node's directories: by topic name, the indexes.
pub(super) type Obstructions = HashMap<String, HashMap<(TopicId, DirectoryId), HashSet<i32>>>;

impl Shard {
    /// Whether files that are to be removed have the replica's name: those of its earlier time in
    /// this directory, or those of a deleted topic.
    pub(super) fn is_obstructed(&self, topic: &LocalTopic, index: i32, place: Replica) -> bool {
        let mut all = self.obstructions.borrow_mut();
        let namesakes = all
            .get_or_insert_with(|| self.list_obstructions())
            .get(&*topic.name);
        (namesakes.into_iter().flatten()).any(|(&(old, directory), indexes)| {
            directory == place.directory && (old != topic.id || indexes.contains(&index))
        })
    }

    fn list_obstructions(&self) -> Obstructions {
        let mut all = Obstructions::default();
        for removal in self.image().removals(self.config.node_id) {
            let namesakes = all.entry(removal.name).or_default();
            for replica in removal.replicas {
                let indexes = namesakes.entry((removal.topic, replica.directory));
                indexes.or_default().insert(replica.index);
            }
        }
        all
    }

    pub(super) async fn remove_replicas(self: Rc<Self>, directory: DirectoryId, store: Rc<Store>) {
        let node = self.config.node_id;
        let is_ours =
            |replica: &&RemovedReplica| (replica.core, replica.directory) == (self.core, directory);
        let has_work = |image: &Image| {
            (image.all_removals(node)).any(|removal| removal.replicas.iter().any(|r| is_ours(&r)))
        };
        while self.wait_for_image(has_work).await {
            let image = self.image().clone();
            let (mut names, mut removed) = (Vec::new(), Vec::new());
            for removal in image.all_removals(node) {
                let Removal {
                    topic,
                    name,
                    replicas,
                } = &**removal;
                for replica in replicas.iter().filter(is_ours) {
                    let (topic, index) = (*topic, replica.index);
                    // Once its last holder has let go, no core opens it while it is listed.
                    drop(
                        self.commons
                            .claim((directory, PartitionId { topic, index }))
                            .await,
                    );
                    names.push(partition_dir_name(name, index));
                    removed.push((topic, *replica));
                    yield_if_due().await;
                }
            }
            drop(image);
            if store.remove(names).await.is_err() {
                // The directory is offline, and its replicas stay listed until it returns.
                return;
            }
            while self
                .controller
                .confirm_removal(removed.clone())
                .await
                .is_err()
            {
                sleep(ASK_PAUSE).await;
            }
            // A node that another has replaced is not listened to.
            if self
                .image()
                .node(node)
                .is_none_or(|node| node.incarnation != self.incarnation)
            {
                return;
            }
        }
    }
}
