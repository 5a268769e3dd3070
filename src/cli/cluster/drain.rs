//! `bobbin cluster drain`: marks a node, and watches the controller empty it.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use indicatif::DecimalBytes;

use super::view::{View, has, node_of};
use crate::cli::line::Line;
use crate::cli::output::{counted, list, say};
use crate::client::Admin;
use crate::model::{BrokerId, NodeId};

const POLL: Duration = Duration::from_secs(1);

pub fn run(admin: &Admin, node: NodeId, patience: Duration) -> anyhow::Result<()> {
    let view = View::take(admin)?;
    if !is_draining(&view, node)? {
        admin.check_can_drain().wait()?;
        if let Some(obstacle) = view.obstacle(node).filter(|obstacle| obstacle.is_lasting) {
            bail!(
                "node {node} cannot be emptied, and nothing was changed: {}",
                obstacle.reason
            );
        }
        admin.set_draining(node, true).wait()?;
    }
    say(format!(
        "Node {node} is draining. That goes on without this command; `bobbin cluster drain {node} \
         --cancel` ends it."
    ))?;
    watch(admin, node, patience)?;
    say(format!(
        "Node {node} is empty, and gets no replicas until its drain is cancelled."
    ))
}

pub fn cancel(admin: &Admin, node: NodeId) -> anyhow::Result<()> {
    let view = View::take(admin)?;
    if !is_draining(&view, node)? {
        return say(format!("Node {node} is not draining."));
    }
    admin.set_draining(node, false).wait()?;
    let leaving = view.partitions.values().filter(|p| has(&p.removing, node));
    say(match leaving.count() {
        0 => format!("Node {node} is no longer draining."),
        count => format!(
            "Node {node} is no longer draining. What is under way will finish: {}.",
            counted(count, "move")
        ),
    })
}

fn is_draining(view: &View, node: NodeId) -> anyhow::Result<bool> {
    let unknown = || {
        format!(
            "no node {node} is registered, only {}",
            list(view.nodes.keys())
        )
    };
    Ok(view.nodes.get(&node).with_context(unknown)?.is_draining)
}

/// Fails once an obstacle has kept every replica in place for as long as `patience`.
fn watch(admin: &Admin, node: NodeId, patience: Duration) -> anyhow::Result<()> {
    let line = Line::new();
    let (mut shown, mut blocked_since) = (String::new(), Instant::now());
    loop {
        let view = View::take(admin)?;
        ensure!(
            is_draining(&view, node)?,
            "the drain of node {node} was cancelled"
        );
        let left = view.partitions_on(node).count();
        if left == 0 {
            return Ok(());
        }
        let moving = view
            .partitions_on(node)
            .filter(|(_, p)| has(&p.removing, node));
        let mut text = format!(
            "{} left, {} of them moving, {} to copy",
            counted(left, "replica"),
            moving.count(),
            DecimalBytes(bytes_to_copy(admin, &view, node))
        );
        let obstacle = view.obstacle(node).map(|obstacle| obstacle.reason);
        text.extend(obstacle.iter().map(|reason| format!("; {reason}")));
        match obstacle.filter(|_| text == shown) {
            Some(reason) if blocked_since.elapsed() >= patience => {
                bail!("node {node} is still marked as draining, but cannot be emptied: {reason}")
            }
            Some(_) => {}
            None => blocked_since = Instant::now(),
        }
        if text != shown {
            line.draw(text.clone());
            shown = text;
        }
        thread::sleep(POLL);
    }
}

/// What the leaders have, less what the new replicas have. A broker that does not answer has
/// nothing.
fn bytes_to_copy(admin: &Admin, view: &View, node: NodeId) -> u64 {
    let mut asked = BTreeMap::<BrokerId, Vec<_>>::new();
    for (name, placement) in view.partitions_on(node) {
        for &broker in placement.leader.iter().chain(&placement.adding) {
            asked.entry(broker).or_default().push(name);
        }
    }
    let sizes = BTreeMap::from_iter(asked.into_iter().filter_map(|(broker, names)| {
        view.nodes.get(&node_of(broker)).filter(|node| node.is_up)?;
        Some((broker, admin.replica_sizes(broker, names).wait().ok()?))
    }));
    let left = view.partitions_on(node).map(|(name, placement)| {
        let size =
            |broker| (sizes.get(broker).and_then(|sizes| sizes.get(name))).map_or(0, |&size| size);
        let copied = placement.adding.iter().map(size).min().unwrap_or(0);
        placement
            .leader
            .as_ref()
            .map_or(0, size)
            .saturating_sub(copied)
    });
    left.sum()
}
