//! Who a node is, where it finds the metadata quorum, and how soon silence counts as failure.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ConfigError;
use super::error::Shown;
use super::kind::items;
use super::listeners::{Listeners, host_and_port};
use super::values::Values;
use crate::model::{BrokerId, NodeId};

const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";
const HEARTBEAT: &str = "broker.heartbeat.interval.ms";
const SESSION: &str = "broker.session.timeout.ms";

const DEFAULT_SESSION: Duration = Duration::from_millis(2500);
/// Cores report their progress this often, so a faster heartbeat would say nothing new.
const DEFAULT_HEARTBEAT: Duration = Duration::from_millis(250);
/// A longer list of voters or bootstrap servers stops the start.
const MAX_SEEDS: usize = 64;

/// `process.roles`. At least one is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Roles {
    /// Has cores, holds partitions and serves clients.
    pub broker: bool,
    /// Keeps the metadata log, and may vote.
    pub controller: bool,
}

/// One entry of `controller.quorum.voters` or `controller.quorum.bootstrap.servers`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seed {
    /// Only the list of voters has it.
    pub node: Option<NodeId>,
    /// In lower case, without brackets.
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuorumConfig {
    pub roles: Roles,
    /// The founders of a new cluster, and where a running one is found. Sorted. Empty for a node
    /// that founds a cluster by itself.
    pub seeds: Vec<Seed>,
    /// Whether this node takes a vote without an operator's request.
    pub wants_vote: bool,
    /// The first of `controller.listener.names`, or empty.
    pub listener_name: String,
    pub heartbeat_interval: Duration,
    /// A voter that hears no leader for this long stands for election.
    pub fetch_timeout: Duration,
}

impl fmt::Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(node) = self.node {
            write!(f, "{node}@")?;
        }
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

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

impl Roles {
    pub(super) fn new(values: &Values) -> Result<Self, ConfigError> {
        let has = |role| items(values.text("process.roles")).any(|given| given == role);
        let (broker, controller) = (has("broker"), has("controller"));
        if !broker && !controller {
            let reason = "Set it to broker, controller, or broker,controller";
            return Err(values.invalid("process.roles", reason));
        }
        Ok(Self { broker, controller })
    }
}

/// The session timeout and the heartbeat interval. Where only one is given, the other fits it.
pub(super) fn session(values: &Values) -> Result<(Duration, Duration), ConfigError> {
    let given = |key| values.optional(key).map(Duration::from_millis);
    let fitting = given(HEARTBEAT).map_or(DEFAULT_SESSION, |every| DEFAULT_SESSION.max(every * 4));
    let session = given(SESSION).unwrap_or(fitting);
    let heartbeat = given(HEARTBEAT).unwrap_or(DEFAULT_HEARTBEAT.min(session / 4));
    if heartbeat * 2 > session {
        let reason = format!("One late heartbeat would end the session. Keep it to half {SESSION}");
        return Err(values.invalid(HEARTBEAT, reason));
    }
    Ok((session, heartbeat))
}

impl QuorumConfig {
    pub(super) fn new(
        values: &mut Values,
        node: NodeId,
        listeners: &Listeners,
        host_name: &str,
    ) -> Result<Self, ConfigError> {
        let roles = Roles::new(values)?;
        // As in Kafka, the list of voters wins.
        let key = match (values.text(VOTERS), values.text(BOOTSTRAP_SERVERS)) {
            ("", _) => BOOTSTRAP_SERVERS,
            (_, "") => VOTERS,
            _ => {
                values.inactive.insert(BOOTSTRAP_SERVERS.into());
                VOTERS
            }
        };
        let mut seeds = seeds(values, key)?;
        let is_listed = seeds.iter().any(|seed| seed.node == Some(node));
        if !roles.controller && seeds.is_empty() {
            let reason = format!("A broker needs a quorum. Set {BOOTSTRAP_SERVERS} or {VOTERS}");
            return Err(values.invalid("process.roles", reason));
        }
        if key == VOTERS && is_listed != roles.controller {
            let reason = match roles.controller {
                true => format!("node.id is {node}. List it, or set process.roles=broker"),
                false => format!("It lists this node, {node}, so process.roles needs controller"),
            };
            return Err(values.invalid(key, reason));
        }
        if roles.controller && listeners.controllers.is_empty() {
            let is_own = |seed: &Seed| is_listed || is_local(&seed.host, listeners, host_name);
            if seeds.len() > 1 || !seeds.iter().all(is_own) {
                let reason = "It names other nodes, which cannot reach this one. Name one of \
                              listeners in controller.listener.names";
                return Err(values.invalid(key, reason));
            }
            seeds.clear();
        }
        Ok(Self {
            roles,
            seeds,
            wants_vote: is_listed || values.get("controller.quorum.auto.join.enable"),
            listener_name: (items(values.text("controller.listener.names")).next())
                .map_or_else(String::new, str::to_uppercase),
            heartbeat_interval: session(values)?.1,
            fetch_timeout: Duration::from_millis(values.get("controller.quorum.fetch.timeout.ms")),
        })
    }
}

fn is_local(host: &str, listeners: &Listeners, host_name: &str) -> bool {
    let mut own = (listeners.clients.iter())
        .flat_map(|listener| [&*listener.bind_host, &*listener.advertised_host])
        .chain(["localhost", host_name]);
    own.any(|own| own.eq_ignore_ascii_case(host))
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn seeds(values: &Values, key: &str) -> Result<Vec<Seed>, ConfigError> {
    let mut seeds: Vec<Seed> = Vec::new();
    for item in items(values.text(key)) {
        let seed = seed(item, key == VOTERS).map_err(|reason| values.invalid(key, reason))?;
        let repeats = |other: &Seed| {
            (seed.node.is_some() && other.node == seed.node)
                || (&other.host, other.port) == (&seed.host, seed.port)
        };
        if seeds.iter().any(repeats) {
            let reason = format!("{} repeats an id or an address", Shown(item));
            return Err(values.invalid(key, reason));
        }
        if seeds.len() == MAX_SEEDS {
            return Err(values.invalid(key, format!("List at most {MAX_SEEDS}")));
        }
        seeds.push(seed);
    }
    seeds.sort();
    Ok(seeds)
}

fn seed(item: &str, has_id: bool) -> Result<Seed, &'static str> {
    let (node, address) = match item.split_once('@') {
        Some((id, address)) if has_id => {
            let id = id.trim().parse().ok();
            let id = id.filter(|id| (0..BrokerId::CORE_STRIDE).contains(id));
            let id = id.ok_or("Expected id@host:port, with an id from 0 to 9999")?;
            (Some(NodeId(id)), address.trim())
        }
        None if has_id => return Err("Expected id@host:port"),
        Some(_) => return Err("Expected host:port, without an id"),
        // Kafka lets the listener's name stand before a bootstrap server.
        None => (None, item.split_once("://").map_or(item, |(_, rest)| rest)),
    };
    let (host, port) = host_and_port(address)?;
    if host.is_empty() {
        return Err("Each address needs a host");
    }
    let host = host.to_ascii_lowercase();
    Ok(Seed { node, host, port })
}
