//! SCRAM users: those that clients alter, and the first ones, from the nodes' files.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Decider, Decision};
use crate::metadata::{Credential, Record, User, UserRecord};
use crate::security::sasl::scram;

/// A further user is refused.
const MAX_USERS: usize = 100_000;

/// No request has two for one user.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UserChange {
    pub name: String,
    pub mechanism: i8,
    /// `None` deletes it.
    pub credential: Option<Credential>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum UserError {
    #[error("The user has no credential for this mechanism.")]
    Unknown,
    #[error("A cluster has at most {MAX_USERS} users.")]
    TooMany,
}

impl Decider<'_> {
    pub fn alter_users(&self, changes: Vec<UserChange>) -> Decision<Vec<Result<(), UserError>>> {
        let users = self.image.users();
        let (mut changed, mut count) = (Vec::new(), users.iter().len());
        let alter = |change: UserChange| {
            let old = users.get(&change.name);
            let mut user = old.cloned().unwrap_or_default();
            match change.credential {
                Some(_) if old.is_none() && count >= MAX_USERS => return Err(UserError::TooMany),
                Some(new) => drop(user.credentials.insert(change.mechanism, new)),
                None => {
                    drop((user.credentials.remove(&change.mechanism)).ok_or(UserError::Unknown)?)
                }
            }
            count += usize::from(old.is_none());
            changed.push((change.name, user));
            Ok(())
        };
        let reply = changes.into_iter().map(alter).collect();
        let records = self.user_records(changed);
        Decision { records, reply }
    }

    /// A name counts only the first time that any file has it, and never against a user that exists.
    pub fn add_first_users(&self, offered: BTreeMap<String, User>) -> Decision {
        let note = |(name, new): (String, User)| {
            let mut user = self.image.users().get(&name).cloned().unwrap_or(new);
            (!std::mem::replace(&mut user.was_in_a_file, true)).then_some((name, user))
        };
        let records = self.user_records(offered.into_iter().filter_map(note).collect());
        Decision { records, reply: () }
    }

    fn user_records(&self, users: Vec<(String, User)>) -> Vec<Record> {
        let lacks_key = !users.is_empty() && self.image.users().decoy_key().is_none();
        let key = lacks_key.then(|| UserRecord::DecoyKey(scram::random_bytes()));
        let users = (users.into_iter()).map(|(name, user)| UserRecord::User(name, user.into()));
        key.into_iter().chain(users).map(Record::Users).collect()
    }
}
