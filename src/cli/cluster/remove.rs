//! `bobbin cluster remove`: has the cluster forget a node that is empty and stopped.

use anyhow::ensure;

use super::view::View;
use crate::cli::output::{counted, say};
use crate::client::Admin;
use crate::model::NodeId;

pub fn run(admin: &Admin, node: NodeId) -> anyhow::Result<()> {
    let view = View::take(admin)?;
    let known = view.nodes.get(&node);
    let held = view.partitions_on(node).count();
    ensure!(
        held == 0,
        "node {node} still has {}; run `bobbin cluster drain {node}` first",
        counted(held, "replica")
    );
    ensure!(
        known.is_none_or(|known| !known.is_up),
        "node {node} is running; stop it first"
    );
    let voters = admin.quorum().wait()?.voters;
    let voter = voters.iter().find(|voter| voter.node == node);
    ensure!(
        known.is_some() || voter.is_some(),
        "the cluster has no node {node}"
    );
    if let Some(voter) = voter {
        admin.remove_voter(voter).wait()?;
    }
    if let Some(known) = known {
        // The setting would outlast the node, and keep a later one with its id empty.
        if known.is_draining {
            admin.set_draining(node, false).wait()?;
        }
        admin.unregister(node).wait()?;
    }
    say(format!("Node {node} is removed."))
}
