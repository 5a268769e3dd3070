//! How much room this core's replicas take. Open logs are asked on the core, and the files of the
//! others on a thread that may block.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::Shard;
use crate::metadata::{Image, Topic};
use crate::model::{BrokerId, CoreIndex, DirectoryId, HashMap, NodeId, PartitionId};
use crate::runtime::{Space, yield_if_due};
use crate::storage::{DataDirectory, StorageError, partition_dir_name};

/// What only the core knows, in a form that can leave it.
pub struct Census {
    image: Arc<Image>,
    node: NodeId,
    core: CoreIndex,
    /// Each with whether it is online.
    directories: Vec<(DirectoryId, Arc<DataDirectory>, bool)>,
    open: Vec<(PartitionId, u64)>,
    /// The copies that moves are making, each with its size and its lag.
    copies: HashMap<PartitionId, (u64, i64)>,
}

pub struct Usage {
    pub space: Space,
    /// In the order of their names.
    pub topics: Vec<(Arc<Topic>, Vec<Held>)>,
}

/// One partition's log in one directory.
pub struct Held {
    pub index: i32,
    pub bytes: u64,
    /// It is the copy that a move between directories is making.
    pub is_future: bool,
    /// How many offsets a copy that is being made has yet to take.
    pub lag: Option<i64>,
}

impl Shard {
    /// Each data directory, under the path that clients know it by.
    pub fn directory_paths(&self) -> Vec<(DirectoryId, PathBuf)> {
        let directories = self.stores.iter().zip(&self.directories);
        (directories.map(|((id, _), directory)| (*id, directory.public_path()))).collect()
    }

    pub async fn census(&self) -> Census {
        let image = self.image().clone();
        let (mut open, mut copies) = (Vec::new(), HashMap::default());
        let topics = self.topics.borrow().all();
        for topic in topics {
            for partition in topic.open_partitions() {
                open.push((partition.id, partition.log().size()));
                if let Some(copy) = self.moves.copy_of(partition.id) {
                    let lag = partition.log().end_offset().0 - copy.end_offset().0;
                    copies.insert(partition.id, (copy.size(), lag.max(0)));
                }
                yield_if_due().await;
            }
        }
        let directories = (self.stores.iter().zip(&self.directories))
            .map(|((id, store), directory)| (*id, directory.clone(), store.check().is_ok()));
        Census {
            image,
            node: self.config.node_id,
            core: self.core,
            directories: directories.collect(),
            open,
            copies,
        }
    }
}

impl Census {
    /// Each data directory with the `wanted` replicas in it, unless it is offline or cannot be
    /// read. Blocks.
    pub fn measure(
        self,
        wanted: impl Fn(&str, i32) -> bool,
    ) -> Vec<(Arc<DataDirectory>, Option<Usage>)> {
        let open: HashMap<_, _> = self.open.iter().copied().collect();
        // The files in these places are still those of a deleted topic or an earlier replica.
        let removals = self.image.all_removals(self.node);
        let uncleared: HashSet<_> = removals
            .flat_map(|removal| {
                (removal.replicas.iter()).map(|r| (&*removal.name, r.index, r.directory))
            })
            .collect();
        let here = BrokerId::of(self.node, self.core);

        let usage = |id: DirectoryId, directory: &DataDirectory| {
            let mut topics = Vec::new();
            for topic in self.image.topics_by_name("") {
                let mut sizes = Vec::new();
                for (key, partition) in topic.partitions_with_ids() {
                    let own = partition.replicas.iter().find(|r| r.broker() == here);
                    let is_future = partition.directory_move(self.node) == Some(id);
                    if own.is_some_and(|r| r.directory == id || is_future)
                        && wanted(&topic.name, key.index)
                    {
                        let (size, lag) = match is_future {
                            true => self.copies.get(&key).copied().unzip(),
                            false => (open.get(&key).copied(), Some(0)),
                        };
                        let bytes = match size {
                            Some(size) => size,
                            None if uncleared.contains(&(&*topic.name, key.index, id)) => 0,
                            None => directory
                                .settled_size(&partition_dir_name(&topic.name, key.index))?,
                        };
                        let index = key.index;
                        sizes.push(Held {
                            index,
                            bytes,
                            is_future,
                            lag,
                        });
                    }
                }
                if !sizes.is_empty() {
                    topics.push((topic.clone(), sizes));
                }
            }
            let space = directory.space()?;
            Ok::<_, StorageError>(Usage { space, topics })
        };
        let measure = |(id, directory, online): &(_, Arc<DataDirectory>, bool)| {
            let usage = online.then(|| usage(*id, directory)).transpose();
            let usage = usage
                .inspect_err(|error| tracing::warn!("Cannot measure a data directory: {error}"));
            (directory.clone(), usage.ok().flatten())
        };
        self.directories.iter().map(measure).collect()
    }
}
