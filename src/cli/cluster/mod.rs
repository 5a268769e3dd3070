//! `bobbin cluster`: an operator's commands, over Kafka's admin APIs. The doc comments of the
//! arguments are its help.

mod drain;
mod judge;
mod remove;
mod status;
#[cfg(test)]
mod tests;
mod text;
mod view;

use std::process::ExitCode;

use clap::Subcommand;

use super::access::Access;
use crate::model::{BrokerId, NodeId};

#[derive(Subcommand)]
pub enum Operation {
    /// Show the nodes, the quorum, the partitions in trouble, and which nodes are safe to stop
    ///
    /// The status is 0 if the cluster is healthy, or with --node if that node is safe to stop;
    /// 3 if not; and 1 if the cluster cannot be asked.
    Status {
        /// Ask whether this node is safe to stop
        #[arg(long, value_name = "NODE", value_parser = node)]
        node: Option<NodeId>,
        /// Print JSON, with every partition in trouble
        #[arg(long)]
        json: bool,
    },
    /// Move every replica off a node, and wait until it is empty
    ///
    /// The cluster does the work, so it goes on if this command is interrupted. Run the command
    /// again to follow it. It fails once the drain has been blocked for as long as --timeout.
    Drain {
        /// The node's node.id
        #[arg(value_parser = node)]
        node: NodeId,
        /// Stop draining, and let the node hold replicas again
        #[arg(long)]
        cancel: bool,
    },
    /// Take the vote and the registration of a node that is empty and stopped
    Remove {
        /// The node's node.id
        #[arg(value_parser = node)]
        node: NodeId,
    },
}

impl Operation {
    pub fn run(self, access: &Access) -> anyhow::Result<ExitCode> {
        let admin = access.admin()?;
        match self {
            Self::Status { node, json } => return status::run(&admin, node, json),
            Self::Drain { node, cancel: true } => drain::cancel(&admin, node)?,
            Self::Drain { node, .. } => drain::run(&admin, node, access.timeout())?,
            Self::Remove { node } => remove::run(&admin, node)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// A core's broker id is refused, so that nobody empties a node who meant one core.
fn node(text: &str) -> Result<NodeId, String> {
    match text.trim().parse().ok().and_then(|id| BrokerId(id).split()) {
        Some((node, core)) if core.0 == 0 => Ok(node),
        Some((node, _)) => Err(format!("that is a core of node {node}; give the node's id")),
        None => Err(format!(
            "expected a node.id, from 0 to {}",
            BrokerId::CORE_STRIDE - 1
        )),
    }
}
