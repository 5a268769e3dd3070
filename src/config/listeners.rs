//! Where a node listens, what it tells clients, and the check that no two ports collide.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::ConfigError;
use super::error::Shown;
use super::kind::items;
use super::protocols::{Protocols, SecurityProtocol, protocols};
use super::quorum::Roles;
use super::values::Values;
use crate::model::CoreIndex;

/// No name in the DNS is longer, so a longer host stops the start.
const MAX_HOST_BYTES: usize = 253;

/// One entry of `listeners`, with its entry of `advertised.listeners`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    pub protocol: SecurityProtocol,
    /// A name or an address, without brackets. Empty means all interfaces.
    pub bind_host: String,
    /// The first core's.
    pub port: u16,
    /// Never empty.
    pub advertised_host: String,
    /// The first core's.
    pub advertised_port: u16,
    /// Zero for a controller listener, which has one port.
    stride: u16,
}

impl Listener {
    /// The port that one of the configured cores binds.
    pub fn port_of(&self, core: CoreIndex) -> u16 {
        self.port + core.0 * self.stride
    }

    /// The port that clients are told for one of the configured cores.
    pub fn advertised_port_of(&self, core: CoreIndex) -> u16 {
        self.advertised_port + core.0 * self.stride
    }
}

/// Everything that a node listens on.
pub(super) struct Listeners {
    pub clients: Vec<Listener>,
    pub controllers: Vec<Listener>,
    /// The name of one of `clients`; empty if there are none.
    pub replication: String,
    pub protocols: Protocols,
    pub metrics: Option<SocketAddr>,
}

struct Endpoint<'a> {
    name: String,
    host: &'a str,
    port: u16,
}

impl Listeners {
    pub fn new(
        values: &Values,
        roles: Roles,
        cores: usize,
        host_name: &str,
    ) -> Result<Self, ConfigError> {
        let bound = endpoints(values, "listeners")?;
        let advertised = endpoints(values, "advertised.listeners")?;
        let controller_names = names(values, "controller.listener.names");
        // A broker's file names the controllers' listener without having it.
        if roles.controller {
            check_listed(
                values,
                "controller.listener.names",
                &controller_names,
                &bound,
            )?;
        }
        let bound_names = bound.iter().map(|endpoint| &endpoint.name);
        let protocols = protocols(values, bound_names, &controller_names)?;
        let advertised_names = advertised.iter().map(|endpoint| &endpoint.name);
        check_listed(values, "advertised.listeners", advertised_names, &bound)?;

        let mut listeners = Self {
            clients: Vec::new(),
            controllers: Vec::new(),
            replication: String::new(),
            protocols,
            metrics: metrics_address(values.text("metrics.listener"))
                .map_err(|reason| values.invalid("metrics.listener", reason))?,
        };
        for endpoint in &bound {
            let is_controller = controller_names.contains(&endpoint.name);
            let told = advertised.iter().find(|told| told.name == endpoint.name);
            // Kafka advertises no others, so it lets them have any address.
            let must_route = told.is_some() || (advertised.is_empty() && !is_controller);
            let told = told.unwrap_or(endpoint);
            let is_wildcard = told
                .host
                .parse()
                .is_ok_and(|ip: IpAddr| ip.is_unspecified());
            if is_wildcard && must_route {
                return Err(ConfigError::Conflict(format!(
                    "Listener {} would be advertised as {}, which no client can connect to. \
                     Give advertised.listeners a host name or a routable address",
                    told.name, told.host
                )));
            }
            let (list, stride) = match is_controller {
                true => (&mut listeners.controllers, 0),
                false => (&mut listeners.clients, values.get("core.port.stride")),
            };
            let is_nameless = is_wildcard || told.host.is_empty();
            list.push(Listener {
                name: endpoint.name.clone(),
                protocol: listeners.protocols[&endpoint.name],
                bind_host: endpoint.host.into(),
                port: endpoint.port,
                advertised_host: if is_nameless { host_name } else { told.host }.into(),
                advertised_port: told.port,
                stride,
            });
        }
        let place = |listener: &Listener| controller_names.iter().position(|n| *n == listener.name);
        listeners.controllers.sort_by_key(place);
        listeners.check_roles(values, roles)?;
        if roles.broker {
            listeners.replication = listeners.choose_replication(values)?;
        }
        listeners.check_overflow(cores)?;
        listeners.check_overlap(cores)?;
        Ok(listeners)
    }

    fn check_roles(&self, values: &Values, roles: Roles) -> Result<(), ConfigError> {
        let reason = if roles.broker && self.clients.is_empty() {
            "Clients need a listener that is not in controller.listener.names"
        } else if !roles.broker && (!self.clients.is_empty() || self.controllers.is_empty()) {
            "Without broker in process.roles, it must hold just those in controller.listener.names"
        } else if !roles.controller && !self.controllers.is_empty() {
            "Without controller in process.roles, none may be in controller.listener.names"
        } else {
            return Ok(());
        };
        Err(values.invalid("listeners", reason))
    }

    fn choose_replication(&self, values: &Values) -> Result<String, ConfigError> {
        let key = "inter.broker.listener.name";
        let named = |name: &str| self.clients.iter().find(|listener| listener.name == name);
        let reason = "It must name one of listeners that is not in controller.listener.names";
        let protocol_key = "security.inter.broker.protocol";
        let wanted = SecurityProtocol::parse(values.text(protocol_key));
        let fits = |listener: &&Listener| wanted.is_none_or(|wanted| wanted == listener.protocol);
        let listener = match &*values.text(key).to_uppercase() {
            "" => named(wanted.map_or("PLAINTEXT", SecurityProtocol::name))
                .or(self.clients.iter().find(fits)),
            name => Some(named(name).ok_or_else(|| values.invalid(key, reason))?),
        };
        let reason = "The listener for replication must have this protocol. Check listeners and \
                      inter.broker.listener.name";
        let listener = listener.filter(fits);
        Ok((listener
            .ok_or_else(|| values.refused(protocol_key, reason))?
            .name)
            .clone())
    }

    fn check_overflow(&self, cores: usize) -> Result<(), ConfigError> {
        for listener in &self.clients {
            let first = usize::from(listener.port.max(listener.advertised_port));
            let last = first + (cores - 1) * usize::from(listener.stride);
            if last > usize::from(u16::MAX) {
                return Err(ConfigError::Conflict(format!(
                    "The last of {cores} cores would get port {last} for listener {}, and ports \
                     end at 65535. Choose a port below {first}, or lower core.port.stride",
                    listener.name
                )));
            }
        }
        Ok(())
    }

    fn check_overlap(&self, cores: usize) -> Result<(), ConfigError> {
        let mut sockets = Vec::new();
        for listener in &self.clients {
            for core in (0..cores as u16).map(CoreIndex) {
                let user = format!("listener {} of core {core}", listener.name);
                sockets.push((
                    listener.port_of(core),
                    listener.bind_host.parse().ok(),
                    user,
                ));
            }
        }
        for listener in &self.controllers {
            let user = format!("listener {}", listener.name);
            sockets.push((listener.port, listener.bind_host.parse().ok(), user));
        }
        sockets.extend(
            self.metrics
                .map(|a| (a.port(), Some(a.ip()), "metrics.listener".into())),
        );

        let mut taken: BTreeMap<u16, Vec<(Option<IpAddr>, String)>> = BTreeMap::new();
        for (port, ip, user) in sockets {
            let others = taken.entry(port).or_default();
            if let Some((_, other)) = others.iter().find(|(other, _)| !are_apart(ip, *other)) {
                return Err(ConfigError::Conflict(format!(
                    "Port {port} is wanted by both {other} and {user}. \
                     Move one of them, or change core.port.stride"
                )));
            }
            others.push((ip, user));
        }
        Ok(())
    }
}

/// Whether two sockets can have the same port. `None` is a name or all interfaces.
fn are_apart(a: Option<IpAddr>, b: Option<IpAddr>) -> bool {
    a.zip(b).is_some_and(|(a, b)| {
        a.is_ipv4() != b.is_ipv4() || (a != b && !a.is_unspecified() && !b.is_unspecified())
    })
}

fn names(values: &Values, key: &str) -> Vec<String> {
    items(values.text(key)).map(str::to_uppercase).collect()
}

fn check_listed<'a>(
    values: &Values,
    key: &str,
    names: impl IntoIterator<Item = &'a String>,
    bound: &[Endpoint],
) -> Result<(), ConfigError> {
    for name in names {
        if !bound.iter().any(|endpoint| endpoint.name == *name) {
            let reason = format!(
                "listeners has no {}. Add it there or remove it here",
                Shown(name)
            );
            return Err(values.invalid(key, reason));
        }
    }
    Ok(())
}

fn endpoints<'a>(values: &'a Values, key: &str) -> Result<Vec<Endpoint<'a>>, ConfigError> {
    let mut endpoints: Vec<Endpoint> = Vec::new();
    for item in items(values.text(key)) {
        let Some((name, address)) = item.split_once("://").filter(|(name, _)| is_name(name)) else {
            let reason = "Expected NAME://host:port, such as PLAINTEXT://localhost:9092";
            return Err(values.invalid(key, reason));
        };
        let (host, port) = host_and_port(address).map_err(|why| values.invalid(key, why))?;
        let name = name.to_uppercase();
        if endpoints.iter().any(|other| other.name == name) {
            return Err(values.invalid(key, format!("Two listeners are named {name}")));
        }
        endpoints.push(Endpoint { name, host, port });
    }
    Ok(endpoints)
}

fn is_name(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// Parses `host:port`, where the host may be empty or an IPv6 address in brackets.
pub(super) fn host_and_port(address: &str) -> Result<(&str, u16), &'static str> {
    let (host, port) = address
        .rsplit_once(':')
        .ok_or("An address needs a port after a colon")?;
    let host = match host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
    {
        Some(ip) if ip.parse::<Ipv6Addr>().is_ok() => ip,
        None if host.is_empty() || (is_name(host) && host.len() <= MAX_HOST_BYTES) => host,
        _ => return Err("A host is a name, an IPv4 address, or an IPv6 address in brackets"),
    };
    match port.parse() {
        Ok(0) => Err(
            "Port 0 lets the kernel choose, but ports must be known beforehand, to be \
                      derived for each core and checked for overlap. Name a free port",
        ),
        Ok(port) => Ok((host, port)),
        Err(_) => Err("A port is a number from 1 to 65535"),
    }
}

fn metrics_address(text: &str) -> Result<Option<SocketAddr>, &'static str> {
    if text.is_empty() {
        return Ok(None);
    }
    let (host, port) = host_and_port(text)?;
    let ip = match host.to_lowercase().as_str() {
        "" => Ipv4Addr::UNSPECIFIED.into(),
        "localhost" => Ipv4Addr::LOCALHOST.into(),
        ip => ip
            .parse()
            .map_err(|_| "The host must be an IP address or localhost")?,
    };
    Ok(Some(SocketAddr::new(ip, port)))
}
