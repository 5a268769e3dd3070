//! The users that log in with SCRAM.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

/// It checks a password, and does not give it away. But it lets one be guessed offline, so its
/// `Debug` hides it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    /// By Kafka's code for the mechanism.
    pub credentials: BTreeMap<i8, Credential>,
    /// A node's file has named it. That is remembered even without credentials, so that no file
    /// brings it back.
    pub was_in_a_file: bool,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum UserRecord {
    /// Replaces all that is known of the user.
    User(String, Arc<User>),
    DecoyKey([u8; 32]),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Users {
    /// No entry is the default.
    by_name: OrdMap<String, Arc<User>>,
    decoy_key: Option<[u8; 32]>,
    /// How many credentials have each mechanism and number of iterations; no entry is 0.
    iterations: OrdMap<(i8, u32), usize>,
}

impl Users {
    pub fn get(&self, name: &str) -> Option<&User> {
        self.by_name.get(name).map(Arc::as_ref)
    }

    /// In the order of their names, with those that have no credential left.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&String, &Arc<User>)> {
        self.by_name.iter()
    }

    /// The secret from which every node makes up the same salt for a user that does not exist.
    pub fn decoy_key(&self) -> Option<&[u8; 32]> {
        self.decoy_key.as_ref()
    }

    /// What most credentials for this mechanism have.
    pub fn usual_iterations(&self, mechanism: i8) -> Option<u32> {
        let counts = (self.iterations).range((mechanism, 0)..=(mechanism, u32::MAX));
        counts.max_by_key(|(_, count)| **count).map(|(of, _)| of.1)
    }

    pub fn apply(&mut self, record: UserRecord) {
        match record {
            UserRecord::DecoyKey(key) => self.decoy_key = Some(key),
            UserRecord::User(name, user) => {
                for (&mechanism, new) in &user.credentials {
                    let key = (mechanism, new.iterations);
                    *self.iterations.entry(key).or_default() += 1;
                }
                let old = match *user == User::default() {
                    true => self.by_name.remove(&name),
                    false => self.by_name.insert(name, user),
                };
                for (&mechanism, old) in old.iter().flat_map(|old| &old.credentials) {
                    super::image::count_down(&mut self.iterations, &(mechanism, old.iterations));
                }
            }
        }
    }

    pub(super) fn to_records(&self) -> impl Iterator<Item = UserRecord> {
        let users = self.by_name.clone().into_iter();
        (self.decoy_key.map(UserRecord::DecoyKey).into_iter())
            .chain(users.map(|(name, user)| UserRecord::User(name, user)))
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} iterations", self.iterations)
    }
}

impl fmt::Debug for UserRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(name, user) => write!(f, "{name:?}: {user:?}"),
            Self::DecoyKey(_) => f.write_str("DecoyKey"),
        }
    }
}

impl fmt::Debug for Users {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.by_name.fmt(f)
    }
}
