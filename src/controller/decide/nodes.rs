//! What follows when a node registers or loses a directory.

use std::sync::Arc;

use super::placement::respread;
use super::{Decider, Decision};
use crate::metadata::{Node, Partition, Record, Removal};
use crate::model::{DirectoryId, NodeId};

impl Decider<'_> {
    pub fn register(&self, node: Node) -> Decision {
        let node = Arc::new(node);
        let mut records = vec![Record::Node(node.clone())];

        let known = self.image.node(node.id);
        let moves = match known.is_some_and(|known| known.core_count != node.core_count) {
            true => respread(self.image, &node),
            false => Default::default(),
        };
        for (id, partition) in self.image.partitions_on(node.id) {
            let mut partition = in_next_epoch(partition, &node);
            for replica in &mut partition.replicas {
                if replica.node == node.id {
                    replica.core = moves.get(&id).copied().unwrap_or(replica.core);
                }
            }
            records.push(Record::Partition(id, Arc::new(partition)));
        }

        // Files that wait for removal need a core that exists, too.
        for removal in self.image.all_removals(node.id) {
            let mut moved = Removal::clone(removal);
            (moved.replicas.iter_mut()).for_each(|replica| replica.core.0 %= node.core_count);
            if moved != **removal {
                records.push(Record::Removal(node.id, Arc::new(moved)));
            }
        }
        records.into()
    }

    pub fn fail_directory(&self, node: NodeId, directory: DirectoryId) -> Decision {
        let known = self.image.node(node);
        let Some(known) = known.filter(|node| node.directories.contains(&directory)) else {
            return Vec::new().into();
        };
        let mut node = Node::clone(known);
        node.directories.retain(|&online| online != directory);

        let mut records = Vec::new();
        for (id, partition) in self.image.partitions_on(node.id) {
            if (partition.replica_on(node.id)).is_some_and(|r| r.directory == directory) {
                let partition = in_next_epoch(partition, &node);
                records.push(Record::Partition(id, Arc::new(partition)));
            }
        }
        records.push(Record::Node(Arc::new(node)));
        records.into()
    }
}

/// The partition after `node` has started or changed. A replica keeps its directory while that is
/// away: in another one, it would come back empty.
fn in_next_epoch(partition: &Partition, node: &Node) -> Partition {
    let mut next = partition.clone();
    next.leader_epoch.0 += 1;
    if next.leader.is_none_or(|leader| leader == node.id) {
        let replica = next.replica_on(node.id);
        let is_online = replica.is_some_and(|r| node.directories.contains(&r.directory));
        next.leader = (is_online && next.in_sync.contains(&node.id)).then_some(node.id);
    }
    next
}
