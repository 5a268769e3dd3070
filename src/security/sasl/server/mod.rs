//! A node's side of SASL: whom its listeners accept, and how it logs in to its peers. It is made
//! once, from the node's file, and all threads share it.

mod exchange;
mod jwks;
mod jwt;
mod peers;
mod realm;
#[cfg(test)]
mod tests;
mod users;

use std::collections::BTreeMap;

pub use exchange::{Exchange, Failure, Login, Offer, Step};
pub use peers::{PeerLogin, Peers};
pub use realm::Realm;
pub use users::{Unacceptable, check_name, credential};

use super::Mechanism;
use super::credentials::Proof;
use crate::config::{Config, ConfigError};
use crate::metadata::User;
use crate::runtime::unpinned;

const FIRST_USERS: &str = "sasl.scram.initial.users";

/// The default has no SASL, and takes anybody for a node.
#[derive(Default)]
pub struct Logins {
    realms: Vec<Realm>,
    /// For the inter-broker listener.
    pub replication: Peers,
    /// For the controller listeners.
    pub quorum: Peers,
    /// To be offered to the controller.
    pub first_users: BTreeMap<String, User>,
}

impl Logins {
    /// Blocks: it hashes passwords, and asks the identity provider.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let clients = config.listeners.iter().map(|own| (own, false));
        let controllers = config.controller_listeners.iter().map(|own| (own, true));
        let realms = (clients.chain(controllers))
            .filter(|(listener, _)| listener.protocol.has_sasl())
            .map(|(listener, is_for_quorum)| Realm::new(config, &listener.name, is_for_quorum))
            .collect::<Result<Vec<_>, _>>()?;
        let peers = |listener: &str, key| {
            let realm = realms.iter().find(|realm| realm.listener == listener);
            Peers::new(config, listener, realm, key)
        };
        let replication = peers(
            &config.replication_listener,
            "sasl.mechanism.inter.broker.protocol",
        )?;
        let quorum = peers(
            &config.quorum.listener_name,
            "sasl.mechanism.controller.protocol",
        )?;
        peers::check_exposure(config)?;
        Ok(Self {
            first_users: first_users(config, &replication)?,
            realms,
            replication,
            quorum,
        })
    }

    /// `None` for a listener without SASL.
    pub fn realm(&self, listener: &str) -> Option<&Realm> {
        self.realms.iter().find(|realm| realm.listener == listener)
    }

    /// Starts the tasks that read the identity providers' keys again, on the calling thread.
    pub fn keep_fresh(&self) {
        for tokens in self.realms.iter().filter_map(Realm::tokens) {
            unpinned::spawn(tokens.keys.clone().keep_fresh());
        }
    }
}

/// Those that the file lists, and the one that the node replicates as.
fn first_users(config: &Config, own: &Peers) -> Result<BTreeMap<String, User>, ConfigError> {
    let settings = config.sasl(&[]);
    let listed = users::parse(settings.text(FIRST_USERS));
    let mut all = listed.map_err(|(number, cause)| {
        settings.error(FIRST_USERS, format!("entry {number} is invalid. {cause}"))
    })?;
    if let Ok(Some(own)) = own.credentials()
        && let (Mechanism::Scram(hash), Proof::Password(own)) = (own.mechanism(), &own.proof)
    {
        let user = all.entry(own.username.clone()).or_default();
        let credential = user.credentials.entry(hash as i8);
        credential.or_insert_with(|| users::from_password(hash, &own.password));
    }
    Ok(all)
}
