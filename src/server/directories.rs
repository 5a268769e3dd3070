//! Start-up of the data directories: lock them, see that they are this node's, and recover them.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use futures_util::future::join_all;

use crate::config::Config;
use crate::controller::{Home, Site};
use crate::metadata::Image;
use crate::metrics::QuorumMetrics;
use crate::model::{DirectoryId, PartitionId, Timestamp, random_uuid};
use crate::runtime::unpinned;
use crate::security::sasl::server::Logins;
use crate::security::tls::NodeTls;
use crate::shard::Share;
use crate::storage::{
    DataDirectory, Deferral, Identity, JournalFile, Recovery, StorageError, journal_bytes_for,
    may_be_salvaged, partition_dir_name, recover,
};

/// A journal with fewer logs is replayed before the cores start, which takes about 0.1 s.
const LEAST_LOGS_DEFERRED: usize = 500;

/// The locks last as long as this does.
pub struct Directories {
    /// Without the broker role, the metadata's directory stands here, to carry the identity.
    data: Vec<(Arc<DataDirectory>, Option<Identity>)>,
    metadata: Arc<DataDirectory>,
}

impl Directories {
    pub fn lock(config: &Config) -> anyhow::Result<Self> {
        let metadata = Arc::new(DataDirectory::lock(&config.metadata_log_dir)?);
        let paths = match config.quorum.roles.broker {
            true => &config.log_dirs[..],
            false => std::slice::from_ref(&config.metadata_log_dir),
        };
        let mut data = Vec::new();
        for path in paths {
            let directory = match *path == config.metadata_log_dir {
                true => metadata.clone(),
                false => Arc::new(DataDirectory::lock(path)?),
            };
            let identity = directory.identity()?;
            // Checked before the node speaks to others under this id.
            if let Some(owner) = identity
                .map(|it| it.node)
                .filter(|&it| it != config.node_id)
            {
                bail!(
                    "{} belongs to node {owner}, and node.id is {}. Set node.id={owner}, or give \
                     this node log.dirs of its own",
                    path.display(),
                    config.node_id
                );
            }
            data.push((directory, identity));
        }
        Ok(Self { data, metadata })
    }

    pub fn home(&self) -> Home {
        Home::new(Arc::new(self.metadata.fs.clone()), &self.metadata.root)
    }

    pub fn site(
        &self,
        config: &Arc<Config>,
        metrics: &Arc<QuorumMetrics>,
        tls: &Arc<NodeTls>,
        logins: &Arc<Logins>,
    ) -> Site {
        let identities = || self.data.iter().filter_map(|(_, identity)| *identity);
        Site {
            config: config.clone(),
            metrics: metrics.clone(),
            tls: tls.clone(),
            logins: logins.clone(),
            home: self.home(),
            cluster: identities().next().map(|identity| identity.cluster),
            directories: identities().map(|identity| identity.directory).collect(),
        }
    }

    /// Returns each core's shares. The image must hold all that the node's last run knew: records
    /// of a partition that it lacks are dropped.
    pub async fn recover(
        &self,
        config: &Arc<Config>,
        image: Arc<Image>,
    ) -> anyhow::Result<Vec<Vec<Share>>> {
        let ids = self.claim(config, &image).await?;
        if config.cores.is_empty() {
            return Ok(Vec::new());
        }
        let start = |((directory, _), &id): (&(Arc<DataDirectory>, _), &DirectoryId)| {
            let (config, image, directory) = (config.clone(), image.clone(), directory.clone());
            unpinned::blocking(move || recover_one(&config, &image, &directory, id))
        };
        let journals = join_all(self.data.iter().zip(&ids).map(start)).await;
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

    /// The replicas that may be shorter than what they have reported, and have peers that are not.
    pub async fn salvaged(&self, config: &Arc<Config>, image: Arc<Image>) -> BTreeSet<PartitionId> {
        let (config, data) = (config.clone(), self.data.clone());
        unpinned::blocking(move || {
            let is_marked = |id: &PartitionId| {
                let topic = image.topic_by_id(id.topic).expect("it has partitions");
                let name = partition_dir_name(&topic.name, id.index);
                (data.iter()).any(|(dir, _)| may_be_salvaged(&dir.fs, &dir.root.join(&name)))
            };
            let replicated = image
                .partitions_on(config.node_id)
                .filter(|(_, p)| p.replicas.len() > 1);
            // A log that was only in the journal has no directory to be marked.
            let ids = replicated.map(|(id, _)| id);
            ids.filter(|id| config.journal_accept_loss || is_marked(id))
                .collect()
        })
        .await
    }

    async fn claim(&self, config: &Config, image: &Image) -> anyhow::Result<Vec<DirectoryId>> {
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
                    let identity = Identity {
                        cluster,
                        node,
                        directory: id,
                    };
                    let directory = directory.clone();
                    unpinned::blocking(move || directory.claim(identity)).await?;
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
        let (placed, node) = (topic.partition(partition.index)?, config.node_id);
        // A copy may have become the replica since this image.
        let is_here =
            placed.replica_on(node)?.directory == id || placed.directory_move(node) == Some(id);
        is_here.then(|| partition_dir_name(&topic.name, partition.index))
    };
    let salt = |_| random_uuid().as_u64_pair().1;
    let journals = config.cores.len() * config.log_dirs.len();
    let default_bytes = journal_bytes_for(directory.space()?, journals);
    let salts: Vec<u64> = config.cores.iter().map(salt).collect();
    let least_logs = LEAST_LOGS_DEFERRED;
    #[cfg(test)]
    let least_logs = match crate::sim::world::is_running() && salts[0].is_multiple_of(2) {
        true => 1,
        false => least_logs,
    };
    let recovered = recover(&Recovery {
        fs: &directory.fs,
        root: &directory.root,
        dir_name: &dir_name,
        salts: &salts,
        journal_bytes: config.journal_bytes.unwrap_or(default_bytes),
        accept_loss: config.journal_accept_loss,
        now: Timestamp::now(),
        deferral: Some(Deferral {
            backlog: &directory.backlog,
            least_logs,
            bytes: config.memory_bytes as usize / journals / 8,
        }),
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
