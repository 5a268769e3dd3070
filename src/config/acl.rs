//! What authorization is set to.

use std::collections::BTreeSet;

use super::values::Values;
use super::{ConfigError, Shown};

const SUPER_USERS: &str = "super.users";
const ALLOW_EVERYONE: &str = "allow.everyone.if.no.acl.found";

/// `docs/configuration.md` describes each setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AclConfig {
    pub super_users: BTreeSet<String>,
    pub allow_everyone_if_no_acl_found: bool,
}

impl AclConfig {
    /// `None` without an authorizer.
    pub(super) fn new(values: &mut Values) -> Result<Option<Self>, ConfigError> {
        if values.text("authorizer.class.name").is_empty() {
            for key in [SUPER_USERS, ALLOW_EVERYONE] {
                if values.given(key).is_some() {
                    values.inactive.insert(key.into());
                }
            }
            return Ok(None);
        }
        let users = values.text(SUPER_USERS).split(';').map(str::trim);
        let users = users.filter(|user| !user.is_empty());
        let checked = users.map(|user| match fault(user) {
            Some(fault) => Err(values.invalid(SUPER_USERS, format!("'{}' {fault}", Shown(user)))),
            None => Ok(user.to_owned()),
        });
        Ok(Some(Self {
            super_users: checked.collect::<Result<_, _>>()?,
            allow_everyone_if_no_acl_found: values.get(ALLOW_EVERYONE),
        }))
    }
}

/// Kafka takes each of these for a principal that nobody has, which locks the operator out.
fn fault(user: &str) -> Option<&'static str> {
    let begins_another = |part: &str| part.trim_start().starts_with("User:");
    match user.strip_prefix("User:") {
        None | Some("") => Some("is not a principal. Write it like User:alice"),
        Some("*") => Some("would match nobody. Name each user"),
        Some(name) if name.starts_with(' ') => Some("has a space after the colon. Remove it"),
        Some(name) if name.split([',', ' ']).skip(1).any(begins_another) => {
            Some("is several principals. Put semicolons between them")
        }
        Some(_) => None,
    }
}
