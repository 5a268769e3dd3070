//! Start-up of the data directories: lock them, see that they are this node's, and recover them.

use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};

use crate::config::Config;
use crate::controller::Controller;
use crate::metadata::Image;
use crate::model::{DirectoryId, PartitionId, Timestamp};
use crate::shard::Share;
use crate::storage::{
    DataDirectory, Identity, JournalFile, Recovery, StorageError, journal_bytes_for,
    partition_dir_name, recover,
};

/// The locks last as long as this does.
pub struct Directories {
    data: Vec<(Arc<DataDirectory>, Option<Identity>)>,
    _metadata: Option<DataDirectory>,
}

impl Directories {
    pub fn lock(config: &Config) -> anyhow::Result<Self> {
        let metadata_dir = &config.metadata_log_dir;
        let own_dir =
            (!config.log_dirs.contains(metadata_dir)).then(|| DataDirectory::lock(metadata_dir));
        let mut data = Vec::new();
        for path in &config.log_dirs {
            let directory = DataDirectory::lock(path)?;
            let identity = directory.identity()?;
            ensure!(
                identity.is_none() || Controller::is_formed(metadata_dir),
                "{} holds a cluster's data, but its metadata is not in {}. Set metadata.log.dir, \
                 or the first of log.dirs, to the directory that has it",
                path.display(),
                metadata_dir.display()
            );
            data.push((Arc::new(directory), identity));
        }
        Ok(Self {
            data,
            _metadata: own_dir.transpose()?,
        })
    }

    /// Returns each core's shares.
    pub fn recover(&self, config: &Config, image: &Image) -> anyhow::Result<Vec<Vec<Share>>> {
        let ids = self.claim(config, image)?;
        let journals: Vec<_> = std::thread::scope(|scope| {
            let start = |(place, &id): (usize, &DirectoryId)| {
                scope.spawn(move || recover_one(config, image, &self.data[place].0, id))
            };
            let threads: Vec<_> = ids.iter().enumerate().map(start).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("a panic aborts"))
                .collect()
        });
        let mut shares: Vec<Vec<Share>> = config.cores.iter().map(|_| Vec::new()).collect();
        for (((directory, _), id), journals) in self.data.iter().zip(ids).zip(journals) {
            for (of_core, journal) in shares.iter_mut().zip(journals?) {
                let directory = directory.clone();
                of_core.push(Share {
                    id,
                    directory,
                    journal,
                });
            }
        }
        Ok(shares)
    }

    fn claim(&self, config: &Config, image: &Image) -> anyhow::Result<Vec<DirectoryId>> {
        let (cluster, node) = (image.cluster_id(), config.node_id);
        let mut ids = Vec::new();
        for (directory, identity) in &self.data {
            let path = directory.root.display();
            let id = match identity {
                Some(found) if (found.cluster, found.node) != (cluster, node) => bail!(
                    "{path} belongs to node {} of cluster {}, and this is node {node} of cluster \
                     {cluster}. Check node.id and log.dirs",
                    found.node,
                    found.cluster
                ),
                Some(found) if ids.contains(&found.directory) => {
                    bail!(
                        "{path} is a copy of another of log.dirs. Remove one of them from the list"
                    )
                }
                Some(found) => found.directory,
                None => {
                    let id = DirectoryId::random();
                    directory.claim(Identity {
                        cluster,
                        node,
                        directory: id,
                    })?;
                    id
                }
            };
            ids.push(id);
        }
        Ok(ids)
    }
}

fn recover_one(
    config: &Config,
    image: &Image,
    directory: &DataDirectory,
    id: DirectoryId,
) -> anyhow::Result<Vec<JournalFile>> {
    let dir_name = |partition: PartitionId| {
        let topic = image.topic_by_id(partition.topic)?;
        let replica = topic
            .partition(partition.index)?
            .replica_on(config.node_id)?;
        (replica.directory == id).then(|| partition_dir_name(&topic.name, partition.index))
    };
    let salt = |_| uuid::Uuid::new_v4().as_u64_pair().1;
    let default_bytes = journal_bytes_for(
        directory.space()?,
        config.cores.len() * config.log_dirs.len(),
    );
    let recovered = recover(&Recovery {
        fs: &*directory.fs,
        root: &directory.root,
        dir_name: &dir_name,
        salts: &config.cores.iter().map(salt).collect::<Vec<_>>(),
        journal_bytes: config.journal_bytes.unwrap_or(default_bytes),
        accept_loss: config.journal_accept_loss,
        now: Timestamp::now(),
    });
    recovered.map_err(|error| match error {
        StorageError::Damaged { .. } => anyhow!(
            "{error}. Restore the directory from a copy, or start once with \
             journal.accept.loss=true to go on without the records that are lost"
        ),
        StorageError::Io { .. } => anyhow!(
            "{error}. A data directory must be writable, have room for journal.bytes per core, \
             and be on a file system with direct I/O, such as XFS or ext4"
        ),
        StorageError::Version { .. } => error.into(),
    })
}
