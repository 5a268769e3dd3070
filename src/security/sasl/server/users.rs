//! Making SCRAM credentials: for a client's request, from a node's file, and for nobody.

use std::collections::BTreeMap;

use base64::prelude::*;

use crate::metadata::{Credential, User, Users};
use crate::security::sasl::Mechanism;
use crate::security::sasl::scram::{self, Hash, ITERATIONS, Keys};

/// A longer name or salt is refused, so that each message of a login fits its small frame.
const MAX_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unacceptable {
    #[error("A user's name has 1 to {MAX_BYTES} bytes")]
    Name,
    #[error("A salt has 1 to {MAX_BYTES} bytes")]
    Salt,
    #[error("The iterations must be from {} to {}", ITERATIONS.start(), ITERATIONS.end())]
    Iterations,
    #[error("A salted password for this mechanism has {0} bytes")]
    SaltedPassword(usize),
    #[error(
        "Expected SCRAM-SHA-256 or SCRAM-SHA-512, and then =[name=NAME,password=PASSWORD] or \
         =[name=NAME,salt=BASE64,saltedpassword=BASE64], with iterations=NUMBER if wanted. A value \
         with a comma or a bracket goes in double quotes, and no variable is expanded"
    )]
    Syntax,
}

pub fn check_name(name: &str) -> Result<(), Unacceptable> {
    ((1..=MAX_BYTES).contains(&name.len()).then_some(())).ok_or(Unacceptable::Name)
}

pub fn credential(
    hash: Hash,
    salt: &[u8],
    iterations: u32,
    salted_password: &[u8],
) -> Result<Credential, Unacceptable> {
    if !ITERATIONS.contains(&iterations) {
        return Err(Unacceptable::Iterations);
    } else if !(1..=MAX_BYTES).contains(&salt.len()) {
        return Err(Unacceptable::Salt);
    } else if salted_password.len() != hash.length() {
        return Err(Unacceptable::SaltedPassword(hash.length()));
    }
    let keys = Keys::new(hash, salted_password);
    Ok(Credential {
        salt: salt.into(),
        iterations,
        stored_key: keys.stored,
        server_key: keys.server,
    })
}

/// Takes milliseconds.
pub(super) fn from_password(hash: Hash, password: &str) -> Credential {
    let (salt, iterations) = (scram::new_salt(), *ITERATIONS.start());
    let salted = scram::salted_password(hash, password.as_bytes(), &salt, iterations);
    credential(hash, &salt, iterations, &salted).expect("it is within the limits")
}

/// What a user that does not exist seems to have: always the same, and like that of the others.
pub(super) fn decoy(hash: Hash, name: &str, users: &Users) -> Credential {
    // There is no key only while there is no user to be told from.
    let entropy = hash.sign(users.decoy_key().unwrap_or(&[0; 32]), name.as_bytes());
    Credential {
        salt: scram::salt_from(&entropy),
        iterations: (users.usual_iterations(hash as i8)).unwrap_or(*ITERATIONS.start()),
        stored_key: entropy.clone(),
        server_key: entropy,
    }
}

/// Reads a list of what `kafka-storage format --add-scram` takes. An error has its entry's number.
pub(super) fn parse(mut rest: &str) -> Result<BTreeMap<String, User>, (usize, Unacceptable)> {
    let mut users = BTreeMap::<String, User>::new();
    for number in 1.. {
        rest = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        if rest.is_empty() {
            break;
        }
        let (hash, fields) = take_entry(&mut rest).ok_or((number, Unacceptable::Syntax))?;
        let (name, credential) = from_fields(hash, fields).map_err(|cause| (number, cause))?;
        let user = users.entry(name.into()).or_default();
        user.credentials.insert(hash as i8, credential);
    }
    Ok(users)
}

type Fields<'a> = BTreeMap<String, &'a str>;

fn take_entry<'a>(rest: &mut &'a str) -> Option<(Hash, Fields<'a>)> {
    let (mechanism, list) = rest.split_once('=')?;
    let Mechanism::Scram(hash) = Mechanism::from_name(mechanism)? else {
        return None;
    };
    *rest = list.trim_start().strip_prefix('[')?;
    let mut fields = Fields::new();
    loop {
        let (key, after) = rest.split_once('=')?;
        let (value, after) = match after.trim_start().strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => {
                let (value, after) = after.split_at(after.find([',', ']'])?);
                (value.trim(), after)
            }
        };
        if value.starts_with("${") || fields.insert(key.trim().to_lowercase(), value).is_some() {
            return None;
        }
        let after = after.trim_start();
        *rest = after.strip_prefix([',', ']'])?;
        if after.starts_with(']') {
            return Some((hash, fields));
        }
    }
}

fn from_fields(hash: Hash, mut fields: Fields<'_>) -> Result<(&str, Credential), Unacceptable> {
    use Unacceptable::{Iterations, Syntax};
    let [name, password, salt, salted, iterations] =
        ["name", "password", "salt", "saltedpassword", "iterations"].map(|key| fields.remove(key));
    let name = name.filter(|_| fields.is_empty()).ok_or(Syntax)?;
    check_name(name)?;
    let iterations = iterations.map_or(Some(*ITERATIONS.start()), |text| text.parse().ok());
    let iterations = (iterations.filter(|count| ITERATIONS.contains(count))).ok_or(Iterations)?;
    let decode = |text: &str| BASE64_STANDARD.decode(text).map_err(|_| Syntax);
    let (salt, salted) = match (password, salt.map(decode).transpose()?, salted) {
        (None, Some(salt), Some(salted)) => (salt, decode(salted)?),
        (Some(password), salt, None) if !password.is_empty() => {
            let salt = salt.unwrap_or_else(scram::new_salt);
            let salted = scram::salted_password(hash, password.as_bytes(), &salt, iterations);
            (salt, salted)
        }
        _ => return Err(Syntax),
    };
    Ok((name, credential(hash, &salt, iterations, &salted)?))
}
