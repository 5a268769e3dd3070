//! The server's end of one login. No I/O, and no password is hashed: a step takes microseconds.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::*;

use super::jwt::Tokens;
use super::users::decoy;
use crate::metadata::{Credential, Users};
use crate::model::Timestamp;
use crate::security::Principal;
use crate::security::sasl::Mechanism;
use crate::security::sasl::scram::{self, Hash};

/// OAUTHBEARER's words for every bad token.
const INVALID_TOKEN: &str = r#"{"status":"invalid_token"}"#;

/// One mechanism of one listener.
pub struct Offer {
    pub(super) verifier: Verifier,
    pub(super) max_session: Option<Duration>,
}

pub(super) enum Verifier {
    /// The digests of the users' passwords, whose comparison hides even their length.
    Plain(BTreeMap<String, Vec<u8>>),
    /// With users of its own, or else those of the metadata.
    Scram(Hash, Option<Users>),
    Bearer(Tokens),
}

impl Offer {
    pub fn mechanism(&self) -> Mechanism {
        match self.verifier {
            Verifier::Plain(_) => Mechanism::Plain,
            Verifier::Scram(hash, _) => Mechanism::Scram(hash),
            Verifier::Bearer(_) => Mechanism::OAuthBearer,
        }
    }
}

/// Each has the token for the client.
pub enum Step {
    Challenge(Vec<u8>),
    Done(Vec<u8>, Login),
}

#[derive(Debug)]
pub struct Login {
    pub principal: Principal,
    /// After this long, the client has to log in again.
    pub lifetime: Option<Duration>,
}

#[derive(Debug)]
pub struct Failure {
    /// For the client. It is the same whether or not the user exists.
    pub told: String,
    /// For the log.
    pub cause: String,
    /// The mechanism wants `told` sent as a token, and acknowledged, before the end.
    pub is_challenge: bool,
}

impl Failure {
    /// For a cause that is no secret.
    pub fn open(cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self {
            told: format!("Authentication failed: {cause}"),
            cause,
            is_challenge: false,
        }
    }

    fn wrong_password(name: &str, is_known: bool) -> Self {
        let cause = match is_known {
            true => format!("the password of {name:?} is wrong"),
            // Not by name, since people type their password there.
            false => "the user does not exist".into(),
        };
        let told = Self::open("Invalid username or password");
        Self { cause, ..told }
    }
}

pub struct Exchange<'a> {
    offer: &'a Offer,
    challenged: Option<Challenged>,
}

/// What SCRAM remembers between its two steps.
struct Challenged {
    name: String,
    credential: Credential,
    is_known: bool,
    nonce: String,
    /// The messages so far, as both ends sign them.
    signed: String,
}

impl<'a> Exchange<'a> {
    pub fn new(offer: &'a Offer) -> Self {
        let challenged = None;
        Self { offer, challenged }
    }

    pub fn step(&mut self, token: &[u8], users: &Users, now: Timestamp) -> Result<Step, Failure> {
        let text = str::from_utf8(token).map_err(|_| self.malformed())?;
        match (&self.offer.verifier, self.challenged.take()) {
            (Verifier::Plain(digests), _) => self.plain(text, digests),
            (Verifier::Bearer(tokens), _) => self.bearer(text, tokens, now),
            (Verifier::Scram(hash, own), None) => {
                self.challenge(text, *hash, own.as_ref().unwrap_or(users))
            }
            (Verifier::Scram(hash, _), Some(challenged)) => self.verify(text, *hash, challenged),
        }
    }

    fn malformed(&self) -> Failure {
        let mechanism = self.offer.mechanism();
        Failure::open(format!("the {mechanism} message is malformed"))
    }

    fn done(&self, token: String, name: &str, left: Option<Duration>) -> Step {
        let login = Login {
            principal: Principal::user(name),
            lifetime: left.into_iter().chain(self.offer.max_session).min(),
        };
        Step::Done(token.into_bytes(), login)
    }

    fn plain(&self, text: &str, digests: &BTreeMap<String, Vec<u8>>) -> Result<Step, Failure> {
        let [acts_as, name, password] = Vec::from_iter(text.splitn(4, '\0'))[..] else {
            return Err(self.malformed());
        };
        check_same(acts_as, name)?;
        let (given, known) = (Hash::Sha256.digest(password.as_bytes()), digests.get(name));
        if !(scram::are_equal(&given, known.unwrap_or(&given)) & known.is_some()) {
            return Err(Failure::wrong_password(name, known.is_some()));
        }
        Ok(self.done(String::new(), name, None))
    }

    fn bearer(&self, text: &str, tokens: &Tokens, now: Timestamp) -> Result<Step, Failure> {
        let parse = || {
            let (acts_as, pairs) = split_header(text)?;
            let mut pairs = pairs.strip_prefix('\x01')?.split('\x01');
            let auth = pairs.find_map(|pair| pair.strip_prefix("auth="))?;
            let (scheme, token) = auth.split_once(' ')?;
            (scheme.eq_ignore_ascii_case("bearer")).then_some((acts_as, token.trim_start()))
        };
        let (acts_as, token) = parse().ok_or_else(|| self.malformed())?;
        let (name, left) = tokens.check(token, now).map_err(|cause| Failure {
            told: INVALID_TOKEN.into(),
            cause: cause.to_string(),
            is_challenge: true,
        })?;
        check_same(&acts_as, &name)?;
        Ok(self.done(String::new(), &name, Some(left)))
    }

    /// A user that does not exist gets a challenge too, and fails where a wrong password would.
    fn challenge(&mut self, text: &str, hash: Hash, users: &Users) -> Result<Step, Failure> {
        let parse = || {
            let (acts_as, bare) = split_header(text)?;
            let [name, nonce] = scram::attributes(bare, ['n', 'r'])?;
            (!nonce.is_empty()).then_some((acts_as, bare, unescape(name), nonce))
        };
        let (acts_as, bare, name, nonce) = parse().ok_or_else(|| self.malformed())?;
        check_same(&acts_as, &name)?;
        if bare.split(',').any(|part| part == "tokenauth=true") {
            return Err(Failure::open("there are no delegation tokens"));
        }
        let decoy = decoy(hash, &name, users);
        let known = (users.get(&name)).and_then(|user| user.credentials.get(&(hash as i8)));
        let credential = known.unwrap_or(&decoy).clone();
        let nonce = format!("{nonce}{}", scram::new_nonce());
        let salt = BASE64_STANDARD.encode(&credential.salt);
        let challenge = format!("r={nonce},s={salt},i={}", credential.iterations);
        self.challenged = Some(Challenged {
            name,
            credential,
            is_known: known.is_some(),
            nonce,
            signed: format!("{bare},{challenge}"),
        });
        Ok(Step::Challenge(challenge.into_bytes()))
    }

    fn verify(&self, text: &str, hash: Hash, before: Challenged) -> Result<Step, Failure> {
        let parse = || {
            let (last, proof) = text.rsplit_once(",p=")?;
            let [_, nonce] = scram::attributes(last, ['c', 'r'])?;
            let proof = BASE64_STANDARD.decode(proof).ok()?;
            // librdkafka before 2.6.1 puts its own nonce in front once more.
            (nonce.ends_with(&before.nonce) && proof.len() == hash.length())
                .then_some((last, proof))
        };
        let (last, proof) = parse().ok_or_else(|| self.malformed())?;
        let (signed, keys) = (format!("{},{last}", before.signed), &before.credential);
        let client_key = scram::xor(&proof, &hash.sign(&keys.stored_key, signed.as_bytes()));
        if !(scram::are_equal(&hash.digest(&client_key), &keys.stored_key) & before.is_known) {
            return Err(Failure::wrong_password(&before.name, before.is_known));
        }
        let signature = BASE64_STANDARD.encode(hash.sign(&keys.server_key, signed.as_bytes()));
        Ok(self.done(format!("v={signature}"), &before.name, None))
    }
}

/// Whom the client wants to act as, which may be empty, and what follows the GS2 header.
fn split_header(text: &str) -> Option<(String, &str)> {
    let rest = (text.strip_prefix("n,")).or_else(|| text.strip_prefix("y,"))?;
    Some(match rest.split_once(',')? {
        ("", rest) => (String::new(), rest),
        (acts_as, rest) => (unescape(acts_as.strip_prefix("a=")?), rest),
    })
}

fn unescape(name: &str) -> String {
    name.replace("=2C", ",").replace("=3D", "=")
}

fn check_same(acts_as: &str, name: &str) -> Result<(), Failure> {
    match acts_as.is_empty() || acts_as == name {
        true => Ok(()),
        false => Err(Failure::open("a user cannot act as another")),
    }
}
