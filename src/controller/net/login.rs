//! SASL on the controller listener: after the preamble, and before either end says who it is.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::wire::{LinkError, Wire};
use crate::metadata::Users;
use crate::metrics::QuorumMetrics;
use crate::model::Timestamp;
use crate::runtime::unpinned;
use crate::security::Principal;
use crate::security::sasl::server::{Exchange, Failure, PeerLogin, Realm, Step};
use crate::security::sasl::{Credentials, Mechanism};

/// A longer message closes its connection, unless it may bring a bearer token.
const MAX_BYTES: usize = 4096;

/// Only the first names the mechanism.
#[derive(Serialize, Deserialize)]
struct Token {
    mechanism: String,
    bytes: Vec<u8>,
}

/// The server's token, or why it refuses.
type Answer = Result<Vec<u8>, String>;

pub async fn log_in(
    wire: &mut Wire,
    credentials: Credentials,
    patience: Duration,
) -> Result<(), LinkError> {
    let mut mechanism = credentials.mechanism().to_string();
    let begun = unpinned::blocking(move || PeerLogin::begin(&credentials)).await;
    let mut login = begun.map_err(LinkError::Login)?;
    loop {
        let (mechanism, bytes) = (std::mem::take(&mut mechanism), login.token());
        wire.send(&Token { mechanism, bytes }, patience).await?;
        let answer: Answer = wire.receive(MAX_BYTES, patience).await?;
        let token = answer.map_err(|words| LinkError::Login(PeerLogin::refused(&words)))?;
        let next = unpinned::blocking(move || login.step(&token)).await;
        match next.map_err(LinkError::Login)? {
            Some(next) => login = next,
            None => return Ok(()),
        }
    }
}

/// `None` is a failed login, which has been logged.
pub async fn check(
    wire: &mut Wire,
    (realm, metrics): (&Realm, &QuorumMetrics),
    host: IpAddr,
    patience: Duration,
) -> Result<Option<Principal>, LinkError> {
    Ok(match exchange(wire, realm, patience).await? {
        Ok(principal) => Some(principal),
        Err(failure) => {
            metrics.failed_logins.add(1);
            realm.log_failure(host, &failure);
            unpinned::sleep(realm.failure_delay).await;
            wire.send(&Answer::Err(failure.told), patience).await?;
            None
        }
    })
}

async fn exchange(
    wire: &mut Wire,
    realm: &Realm,
    patience: Duration,
) -> Result<Result<Principal, Failure>, LinkError> {
    let max_first = match realm.mechanisms().any(|own| own == Mechanism::OAuthBearer) {
        true => realm.max_token_bytes,
        false => MAX_BYTES,
    };
    let mut token: Token = wire.receive(max_first, patience).await?;
    let mut exchange = match realm.offer(&token.mechanism) {
        Ok(offer) => Exchange::new(offer),
        Err(failure) => return Ok(Err(failure)),
    };
    loop {
        // This listener has users of its own.
        match exchange.step(&token.bytes, &Users::default(), Timestamp::now()) {
            Ok(Step::Challenge(bytes)) => wire.send(&Answer::Ok(bytes), patience).await?,
            Ok(Step::Done(bytes, login)) => {
                wire.send(&Answer::Ok(bytes), patience).await?;
                return Ok(Ok(login.principal));
            }
            Err(failure) => return Ok(Err(failure)),
        }
        token = wire.receive(MAX_BYTES, patience).await?;
    }
}
