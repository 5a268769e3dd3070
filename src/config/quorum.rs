//! Who a node is, and the check that its settings describe a cluster of that node alone.

use std::net::IpAddr;

use super::ConfigError;
use super::error::Shown;
use super::kind::items;
use super::listeners::{Listeners, host_and_port};
use super::values::Values;
use crate::model::NodeId;

const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";
const ALONE: &str = "A node runs alone, and cannot form or join a quorum with others";

pub(super) fn node_id(values: &Values) -> Result<NodeId, ConfigError> {
    let (node, broker): (i32, i32) = (values.get("node.id"), values.get("broker.id"));
    if broker == -1 {
        Ok(NodeId(node))
    } else if values.given("node.id").is_none() || node == broker {
        Ok(NodeId(broker))
    } else {
        Err(values.invalid(
            "broker.id",
            format!("node.id is {node}. Remove one of the two"),
        ))
    }
}

pub(super) fn check_roles(values: &Values) -> Result<(), ConfigError> {
    let has_role = |role| items(values.text("process.roles")).any(|given| given == role);
    if !has_role("broker") || !has_role("controller") {
        let reason = "A node runs alone, so it needs both roles. Set it to broker,controller";
        return Err(values.refused("process.roles", reason));
    }
    Ok(())
}

pub(super) fn check_alone(
    values: &Values,
    node: NodeId,
    listeners: &Listeners,
    host_name: &str,
) -> Result<(), ConfigError> {
    if let Some(voter) = sole_member(values, VOTERS)? {
        let (id, address) = voter
            .split_once('@')
            .and_then(|(id, address)| Some((NodeId(id.parse().ok()?), address)))
            .ok_or_else(|| values.invalid(VOTERS, "Expected id@host:port"))?;
        host_and_port(address).map_err(|reason| values.invalid(VOTERS, reason))?;
        if id != node {
            let reason = format!("{ALONE}. Name this one, whose node.id is {node}, or remove it");
            return Err(values.refused(VOTERS, reason));
        }
    }

    if let Some(server) = sole_member(values, BOOTSTRAP_SERVERS)? {
        let (host, _) =
            host_and_port(server).map_err(|why| values.invalid(BOOTSTRAP_SERVERS, why))?;
        let is_own = (listeners.clients.iter().chain(&listeners.controllers))
            .flat_map(|listener| [&*listener.bind_host, &*listener.advertised_host])
            .chain(["localhost", host_name])
            .any(|own| own.eq_ignore_ascii_case(host));
        if !is_own && !host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
            let host = Shown(host);
            let reason = format!("{ALONE}, and none of its listeners is on {host}. Remove it");
            return Err(values.refused(BOOTSTRAP_SERVERS, reason));
        }
    }
    Ok(())
}

fn sole_member<'a>(values: &'a Values, key: &str) -> Result<Option<&'a str>, ConfigError> {
    let mut members = items(values.text(key));
    match (members.next(), members.next()) {
        (member, None) => Ok(member),
        _ => Err(values.refused(key, format!("{ALONE}. Name only this one, or remove it"))),
    }
}
