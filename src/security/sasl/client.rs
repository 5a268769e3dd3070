//! The client's end of a login. No I/O.

use std::sync::Arc;

use base64::prelude::*;

use super::credentials::{Password, Proof};
use super::scram::{self, Hash};
use super::{Credentials, Mechanism};

/// A server that asks for more is refused: the hashing would take seconds.
const MAX_ITERATIONS: u32 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoginError {
    #[error("the server's SASL message is malformed")]
    Malformed,
    #[error("the server asks for {0} SCRAM iterations, which is too few to be safe or too many")]
    Iterations(u32),
    #[error("the server cannot prove that it knows this user's password")]
    Impostor,
    #[error("the server refused the login: {0:.200?}")]
    Refused(String),
}

/// Send [`Self::first`], and then give each of the server's tokens to [`Self::step`] and send what
/// that returns, until it returns nothing. Only then is the server known to be genuine.
pub struct ClientLogin {
    first: Vec<u8>,
    state: State,
}

enum State {
    /// For the empty token that means yes.
    Verdict,
    Salt {
        hash: Hash,
        password: Arc<Password>,
        nonce: String,
    },
    Signature(Vec<u8>),
    Over,
}

/// No channel binding, and no other identity to act as.
const HEADER: &str = "n,,";

impl ClientLogin {
    /// For OAUTHBEARER it uses the token of the last [`Credentials::refresh`].
    pub fn new(credentials: &Credentials) -> Self {
        Self::with_nonce(credentials, scram::new_nonce())
    }

    fn with_nonce(credentials: &Credentials, nonce: String) -> Self {
        let (first, state) = match (&credentials.proof, credentials.mechanism()) {
            (Proof::Bearer(bearer), _) => {
                let (token, extensions) = (bearer.token(), &bearer.extensions);
                let first = format!("{HEADER}\x01auth=Bearer {token}\x01{extensions}\x01");
                (first, State::Verdict)
            }
            (Proof::Password(password), Mechanism::Scram(hash)) => {
                let first = format!("{HEADER}n={},r={nonce}", scram::escape(&password.username));
                let password = password.clone();
                let state = State::Salt {
                    hash,
                    password,
                    nonce,
                };
                (first, state)
            }
            (Proof::Password(own), _) => {
                let first = format!("\0{}\0{}", own.username, own.password);
                (first, State::Verdict)
            }
        };
        let first = first.into_bytes();
        Self { first, state }
    }

    pub fn first(&self) -> Vec<u8> {
        self.first.clone()
    }

    /// With SCRAM, the first step for a salt that the credentials have not met takes milliseconds.
    pub fn step(&mut self, token: &[u8]) -> Result<Option<Vec<u8>>, LoginError> {
        let text = str::from_utf8(token).map_err(|_| LoginError::Malformed)?;
        match std::mem::replace(&mut self.state, State::Over) {
            State::Verdict if text.is_empty() => Ok(None),
            State::Verdict => Err(LoginError::Refused(text.into())),
            _ if text.starts_with("e=") => Err(LoginError::Refused(text[2..].into())),
            State::Salt {
                hash,
                password,
                nonce,
            } => self.prove(hash, &password, &nonce, text).map(Some),
            State::Signature(expected) => {
                let [signature] = scram::attributes(text, ['v']).ok_or(LoginError::Malformed)?;
                let is_genuine = scram::are_equal(&decode(signature)?, &expected);
                is_genuine.then_some(None).ok_or(LoginError::Impostor)
            }
            State::Over => Err(LoginError::Malformed),
        }
    }

    fn prove(
        &mut self,
        hash: Hash,
        password: &Password,
        own_nonce: &str,
        challenge: &str,
    ) -> Result<Vec<u8>, LoginError> {
        let [nonce, salt, iterations] = scram::attributes(challenge, ['r', 's', 'i'])
            .filter(|[nonce, ..]| nonce.starts_with(own_nonce))
            .ok_or(LoginError::Malformed)?;
        let iterations = iterations.parse().map_err(|_| LoginError::Malformed)?;
        if !(*scram::ITERATIONS.start()..=MAX_ITERATIONS).contains(&iterations) {
            return Err(LoginError::Iterations(iterations));
        }
        let keys = password.keys(hash, &decode(salt)?, iterations);
        let last = format!("c={},r={nonce}", BASE64_STANDARD.encode(HEADER));
        let first = &self.first[HEADER.len()..];
        let signed = [first, challenge.as_bytes(), last.as_bytes()].join(&b',');
        let proof = scram::xor(&keys.client, &hash.sign(&keys.stored, &signed));
        self.state = State::Signature(hash.sign(&keys.server, &signed));
        Ok(format!("{last},p={}", BASE64_STANDARD.encode(proof)).into_bytes())
    }
}

fn decode(text: &str) -> Result<Vec<u8>, LoginError> {
    (BASE64_STANDARD.decode(text)).map_err(|_| LoginError::Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";

    /// That of the example in RFC 7677.
    fn login() -> ClientLogin {
        let get = |key: &str| match key {
            "sasl.username" => Some("user".into()),
            "sasl.password" => Some("pencil".into()),
            _ => None,
        };
        let credentials = Credentials::from_properties("scram-sha-256", &get).unwrap();
        ClientLogin::with_nonce(&credentials, NONCE[..20].into())
    }

    fn challenge(nonce: &str, iterations: u32) -> Vec<u8> {
        format!("r={nonce},s=W22ZaJ0SNY7soEsUEjb6gQ==,i={iterations}").into_bytes()
    }

    #[test]
    fn the_example_of_the_standard_gives_its_proof_and_takes_its_signature() {
        let mut login = login();
        assert_eq!(login.first(), b"n,,n=user,r=rOprNGfwEbeRWgbNEkqO");
        let last = format!("c=biws,r={NONCE},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
        assert_eq!(login.step(&challenge(NONCE, 4096)), Ok(Some(last.into())));
        let signature = b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";
        assert_eq!(login.step(signature), Ok(None));
    }

    #[test]
    fn a_server_that_weakens_the_exchange_or_lacks_the_password_is_refused() {
        let cheap = login().step(&challenge(NONCE, 1));
        assert_eq!(cheap, Err(LoginError::Iterations(1)));
        let replayed = login().step(&challenge("other", 4096));
        assert_eq!(replayed, Err(LoginError::Malformed));
        let mut login = login();
        login.step(&challenge(NONCE, 4096)).unwrap();
        assert_eq!(login.step(b"v=AAAA"), Err(LoginError::Impostor));
    }
}
