//! Nodes among themselves: what one logs in with, and who passes for one.

use std::net::IpAddr;

use serde_json::Value;

use super::Realm;
use super::realm::JAAS;
use crate::config::{Config, ConfigError, Listener, SaslSettings, SecurityProtocol, Shown};
use crate::metadata::Image;
use crate::model::Guard;
use crate::runtime::now;
use crate::security::acl::{self, Operation, Resource};
use crate::security::sasl::credentials::Proof;
use crate::security::sasl::{ClientLogin, Credentials, Mechanism};
use crate::security::{Identity, Principal};

const PRINCIPALS: &str = "peer.principals";
const WAIVER: &str = "allow.unauthenticated.peers";

/// For one of the two listeners that nodes use.
#[derive(Default)]
pub struct Peers {
    /// `None` without SASL. An error is why a node that has no peers yet could not log in.
    credentials: Option<Result<Credentials, String>>,
    /// Who those make this node.
    own: Option<Principal>,
    listed: Vec<Principal>,
}

impl Peers {
    /// `key` names the mechanism. A node that only dials the listener has no `realm` for it.
    pub(super) fn new(
        config: &Config,
        listener: &str,
        realm: Option<&Realm>,
        key: &str,
    ) -> Result<Self, ConfigError> {
        let mut peers = Self {
            listed: listed(&config.sasl(&[]))?,
            ..Self::default()
        };
        if (config.protocols.get(listener)).is_some_and(|protocol| protocol.has_sasl()) {
            let is_alone = config.quorum.roles.controller && config.quorum.seeds.len() <= 1;
            peers.credentials = Some(match own_login(config, listener, realm, key) {
                Ok((credentials, own)) => {
                    peers.own = own;
                    Ok(credentials)
                }
                Err(error) if is_alone => Err(error.to_string()),
                Err(error) => return Err(error),
            });
        }
        Ok(peers)
    }

    /// `None` if the listener has no SASL.
    pub fn credentials(&self) -> Result<Option<&Credentials>, String> {
        let credentials = self.credentials.as_ref().map(Result::as_ref);
        credentials.transpose().map_err(String::clone)
    }

    /// Fails unless what the caller says of its cluster and its id can be believed.
    pub fn check(&self, config: &Config, image: &Image, caller: &Identity) -> Result<(), String> {
        let principal = &caller.principal;
        if !Guard::PeerCheck.holds() {
            return Ok(());
        }
        if !acl::allows(
            config,
            image,
            caller,
            Operation::ClusterAction,
            Resource::Cluster,
        ) {
            return Err(format!(
                "{principal} lacks ClusterAction on the cluster. List the nodes in super.users"
            ));
        }
        // What everyone is allowed for lack of an ACL singles nobody out.
        let is_granted = config.acl.as_ref().is_some_and(|settings| {
            let (kind, name) = Resource::Cluster.parts();
            settings.super_users.contains(principal.as_str())
                || image.acls().covering(kind, name).next().is_some()
        });
        let is_open = self.credentials.is_none()
            && (config.acl.is_none() || *principal == Principal::anonymous());
        let is_named = self
            .listed
            .iter()
            .chain(&self.own)
            .any(|own| own == principal);
        match is_named || (self.listed.is_empty() && (is_granted || is_open)) {
            true => Ok(()),
            false => Err(format!(
                "{principal} is not a node, as {PRINCIPALS} has them"
            )),
        }
    }
}

fn listed(settings: &SaslSettings) -> Result<Vec<Principal>, ConfigError> {
    let items = settings.text(PRINCIPALS).split(';').map(str::trim);
    let principal = |item: &str| {
        let name = item
            .strip_prefix("User:")
            .filter(|name| !name.contains("User:"));
        let problem = "expected the likes of User:node1, with semicolons between them";
        (name.map(Principal::user)).ok_or_else(|| settings.error(PRINCIPALS, problem))
    };
    items
        .filter(|item| !item.is_empty())
        .map(principal)
        .collect()
}

fn own_login(
    config: &Config,
    listener: &str,
    realm: Option<&Realm>,
    key: &str,
) -> Result<(Credentials, Option<Principal>), ConfigError> {
    let of_node = config.sasl(&[]);
    let mechanism = Mechanism::from_name(of_node.text(key))
        .filter(|&wanted| realm.is_none_or(|realm| realm.mechanisms().any(|own| own == wanted)))
        .ok_or_else(|| {
            let problem =
                format!("nodes log in on {listener}, so name a mechanism that it enables");
            of_node.error(key, problem)
        })?;
    let settings = config.sasl(&[listener, mechanism.name()]);
    let unusable = |cause: &dyn std::fmt::Display| {
        settings.error(JAAS, format!("this node cannot log in to others: {cause}"))
    };
    let own = Credentials::from_properties(mechanism.name(), &|key| settings.given(key));
    let own = own.map_err(|cause| unusable(&cause))?;
    own.refresh(now).map_err(|cause| unusable(&cause))?;
    let name = match &own.proof {
        Proof::Password(own) => Some(own.username.clone()),
        // The token comes from the provider itself.
        Proof::Bearer(own) => jsonwebtoken::dangerous::insecure_decode_claims(own.token())
            .ok()
            .zip(realm.and_then(Realm::tokens))
            .and_then(|(claims, tokens): (Value, _)| tokens.subject(&claims).ok()),
    };
    Ok((own, name.as_deref().map(Principal::user)))
}

/// Whoever can pass for a node need not bother with a client's login.
pub(super) fn check_exposure(config: &Config) -> Result<(), ConfigError> {
    let of_node = config.sasl(&[]);
    let authenticates = |listener: &Listener| {
        let asked = config.sasl(&[&listener.name]).text("ssl.client.auth");
        listener.protocol.has_sasl()
            || (listener.protocol == SecurityProtocol::Ssl && asked == "required")
    };
    let names_nodes = config.acl.is_some() || !of_node.text(PRINCIPALS).is_empty();
    let is_exposed = |listener: &&Listener| {
        let is_closed = listener.protocol.has_sasl() || (authenticates(listener) && names_nodes);
        !is_closed && !is_loopback(&listener.bind_host)
    };
    let quorum = &config.quorum;
    let protocol_of_quorum = config.protocols.get(&quorum.listener_name);
    let replication = (config.listeners.iter())
        .filter(|own| protocol_of_quorum.is_some() && own.name == config.replication_listener);
    let exposed = replication
        .chain(&config.controller_listeners)
        .find(is_exposed);
    // Nodes that are only controllers do not know that there are clients who log in.
    let are_controllers_exposed = protocol_of_quorum == Some(&SecurityProtocol::Plaintext)
        && !quorum.seeds.iter().all(|seed| is_loopback(&seed.host));
    let exposed = (exposed.map(|listener| &listener.name))
        .or(are_controllers_exposed.then_some(&quorum.listener_name));
    let guarded = config.listeners.iter().find(|own| authenticates(own));
    match guarded.zip(exposed) {
        Some((guarded, exposed)) if !of_node.get::<bool>(WAIVER) => {
            Err(ConfigError::Conflict(format!(
                "Clients must authenticate on {}, but whoever gets through to listener {exposed} \
                 can pass for a node, and then read and change everything. Give it SASL, or \
                 ssl.client.auth=required and {PRINCIPALS}, or bind it to loopback. If only the \
                 nodes can reach it, set {WAIVER}=true",
                guarded.name
            )))
        }
        _ => Ok(()),
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// A node's login at a peer, in steps that may block, and so are made on a helper thread. Errors
/// are for the log.
pub struct PeerLogin {
    login: ClientLogin,
    token: Vec<u8>,
}

impl PeerLogin {
    pub fn begin(credentials: &Credentials) -> Result<Self, String> {
        credentials
            .refresh(now)
            .map_err(|cause| cause.to_string())?;
        let login = ClientLogin::new(credentials);
        let token = login.first();
        Ok(Self { login, token })
    }

    /// What to send next.
    pub fn token(&self) -> Vec<u8> {
        self.token.clone()
    }

    /// `None` once it is through.
    pub fn step(mut self, answer: &[u8]) -> Result<Option<Self>, String> {
        let next = self.login.step(answer).map_err(|cause| cause.to_string())?;
        Ok(next.map(|token| Self { token, ..self }))
    }

    pub fn refused(words: &str) -> String {
        format!("it refuses this node's login: {}", Shown(words))
    }
}
