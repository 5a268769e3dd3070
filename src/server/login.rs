//! A connection's SASL login, and its renewals. Until one is through, this alone reads the socket.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::{SaslAuthenticationFailed, UnsupportedSaslMechanism};
use kafka_protocol::messages::{
    ApiKey, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Message};

use super::connection::End;
use super::patience::Patience;
use crate::api::{self, Context};
use crate::model::Timestamp;
use crate::protocol::{Malformed, RequestHeader, decode_request, encode_response};
use crate::runtime::{self, BLOCK, Frames, Socket};
use crate::security::Principal;
use crate::security::sasl::Mechanism;
use crate::security::sasl::server::{Exchange, Failure, Offer, Realm, Step};

/// Before a login, a longer frame closes the connection, unless it brings a bearer token. With its
/// length it fits the block that every connection has.
const MAX_FRAME_BYTES: usize = BLOCK - 4;

/// As in Kafka, a renewal sooner than this after the last gets `ILLEGAL_SASL_STATE`.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

pub struct Session {
    pub principal: Principal,
    mechanism: Mechanism,
    expires: Option<Instant>,
    renewed: Option<Instant>,
}

impl Session {
    /// Whether this frame begins a renewal. Any other ends a session that has expired.
    pub fn is_renewal(&self, context: &Context, frame: &[u8], now: Instant) -> Result<bool, End> {
        let Some(expires) = self.expires else {
            return Ok(false);
        };
        let is_due = self
            .renewed
            .is_none_or(|at| now >= at + MIN_RENEWAL_INTERVAL);
        let is_renewal = is_due && frame.starts_with(&(ApiKey::SaslHandshake as i16).to_be_bytes());
        if now > expires && !is_renewal {
            context.shard.metrics.expired_sessions.add(1);
            return Err(End::Expired);
        }
        Ok(is_renewal)
    }
}

/// `None` on a listener without SASL, whose connections carry none of this state. `last` is the
/// session that is being renewed.
pub async fn log_in(
    context: &Context,
    (socket, host, patience): (&Socket, IpAddr, &Patience),
    input: &mut Frames<'_>,
    last: Option<&Session>,
) -> Result<Option<Box<Session>>, End> {
    let Some(realm) = context.shard.logins().realm(context.cluster.listener()) else {
        return Ok(None);
    };
    let login = Login {
        context,
        realm,
        socket,
        input,
        host,
        patience,
        last,
    };
    Ok(Some(Box::new(Box::pin(login.run()).await?)))
}

struct Login<'a, 'memory> {
    context: &'a Context,
    realm: &'a Realm,
    socket: &'a Socket,
    input: &'a mut Frames<'memory>,
    host: IpAddr,
    patience: &'a Patience,
    last: Option<&'a Session>,
}

/// What a reply has to repeat of its request.
#[derive(Clone, Copy)]
struct Asked {
    id: i32,
    version: i16,
}

impl<'a> Login<'a, '_> {
    async fn run(mut self) -> Result<Session, End> {
        let (usual, began) = (self.input.limit_to(MAX_FRAME_BYTES), runtime::now());
        let (offer, is_raw) = self.handshake().await?;
        let mechanism = offer.mechanism();
        if mechanism == Mechanism::OAuthBearer {
            self.input.limit_to(self.realm.max_token_bytes);
        }
        let (principal, lifetime) = self.authenticate(offer, is_raw).await?;
        self.input.limit_to(usual);
        Ok(Session {
            principal,
            mechanism,
            expires: lifetime.map(|lifetime| runtime::now() + lifetime),
            renewed: self.last.map(|_| began),
        })
    }

    /// After version 0, tokens travel in frames of their own, without a request around them.
    async fn handshake(&mut self) -> Result<(&'a Offer, bool), End> {
        let mut frame = self.receive().await?;
        while let Some(reply) = api::before_login(self.context, &frame).await {
            self.socket.send(reply.map_err(End::without_reply)?).await?;
            frame = self.receive().await?;
        }
        let (asked, request): (_, SaslHandshakeRequest) =
            self.read(&frame, ApiKey::SaslHandshake).await?;
        let names = self.realm.mechanisms().map(|known| known.name().into());
        let response = SaslHandshakeResponse::default().with_mechanisms(names.collect());
        match self.realm.offer(&request.mechanism) {
            Ok(offer) => {
                self.reply(asked, &response).await?;
                Ok((offer, asked.version == 0))
            }
            Err(failure) => {
                self.fail(&failure).await;
                let code = UnsupportedSaslMechanism.code();
                self.reply(asked, &response.with_error_code(code)).await?;
                Err(End::Login)
            }
        }
    }

    async fn authenticate(
        &mut self,
        offer: &Offer,
        is_raw: bool,
    ) -> Result<(Principal, Option<Duration>), End> {
        let (shard, mut exchange) = (&self.context.shard, Exchange::new(offer));
        let (mut asked, failure) = loop {
            let (asked, token) = self.receive_token(is_raw).await?;
            shard.catch_up();
            let step = exchange.step(&token, shard.image().users(), Timestamp::now());
            match step {
                Ok(Step::Challenge(token)) => self.send_token(asked, token, None).await?,
                Ok(Step::Done(_, login)) if !self.continues(offer, &login.principal) => {
                    let cause = "a renewal must keep its user and its mechanism";
                    break (asked, Failure::open(cause));
                }
                Ok(Step::Done(token, login)) => {
                    shard.metrics.logins.add(1);
                    self.send_token(asked, token, login.lifetime).await?;
                    return Ok((login.principal, login.lifetime));
                }
                Err(failure) => break (asked, failure),
            }
        };
        self.fail(&failure).await;
        if failure.is_challenge {
            let told = failure.told.clone().into_bytes();
            self.send_token(asked, told, None).await?;
            asked = self.receive_token(is_raw).await?.0;
        }
        if let Some(asked) = asked {
            let response = SaslAuthenticateResponse::default()
                .with_error_code(SaslAuthenticationFailed.code())
                .with_error_message(Some(failure.told.into()));
            self.reply(asked, &response).await?;
        }
        Err(End::Login)
    }

    fn continues(&self, offer: &Offer, principal: &Principal) -> bool {
        (self.last)
            .is_none_or(|last| last.mechanism == offer.mechanism() && last.principal == *principal)
    }

    /// Counts, logs, and makes the client wait.
    async fn fail(&self, failure: &Failure) {
        self.context.shard.metrics.failed_logins.add(1);
        self.realm.log_failure(self.host, failure);
        runtime::sleep(self.realm.failure_delay).await;
    }

    async fn receive(&mut self) -> Result<Vec<u8>, End> {
        runtime::yield_if_due().await;
        let mut upload = None;
        loop {
            let Ok(frame) = self.input.frame() else {
                let cause = "a frame is too long for a login. Check the client's \
                    security.protocol, and for a token sasl.server.max.receive.size";
                self.fail(&Failure::open(cause)).await;
                return Err(End::Login);
            };
            if let Some(frame) = frame.map(<[u8]>::to_vec) {
                self.input.advance(frame.len());
                self.patience.frame.take();
                self.patience.rest();
                return Ok(frame);
            }
            self.input.make_room().await?;
            // A long token takes the memory that requests wait for, and so has to keep their pace.
            if self.input.holds_memory() {
                (self.patience).wait_for_upload(&mut upload, self.input, runtime::now());
            }
            if !self.input.fill(self.socket).await? {
                return Err(End::Left);
            }
        }
    }

    /// Any other request than the expected one fails the login.
    async fn read<R>(&self, frame: &[u8], expected: ApiKey) -> Result<(Asked, R), End>
    where
        R: Decodable + Message,
    {
        let parsed = RequestHeader::parse(frame).ok();
        let Some((header, body)) = parsed.filter(|(header, _)| header.api_key == expected) else {
            let cause = format!(
                "another request came where {expected:?} was due. Check the client's \
                 security.protocol"
            );
            self.fail(&Failure::open(cause)).await;
            return Err(End::Login);
        };
        let (id, version) = (header.correlation_id, header.version);
        if !(R::VERSIONS.min..=R::VERSIONS.max).contains(&version) {
            return Err(Malformed::Version(version).into());
        }
        Ok((Asked { id, version }, decode_request(body, version)?))
    }

    async fn receive_token(&mut self, is_raw: bool) -> Result<(Option<Asked>, Vec<u8>), End> {
        let frame = self.receive().await?;
        if is_raw {
            return Ok((None, frame));
        }
        let (asked, request): (_, SaslAuthenticateRequest) =
            self.read(&frame, ApiKey::SaslAuthenticate).await?;
        Ok((Some(asked), request.auth_bytes.into()))
    }

    async fn send_token(
        &self,
        asked: Option<Asked>,
        token: Vec<u8>,
        lifetime: Option<Duration>,
    ) -> Result<(), End> {
        let Some(asked) = asked else {
            let frame = [&(token.len() as u32).to_be_bytes(), &token[..]].concat();
            return Ok(self.socket.send(frame).await.map(drop)?);
        };
        // 0 would mean that it never ends.
        let lifetime = lifetime.map_or(0, |lifetime| lifetime.as_millis().max(1) as i64);
        let response = SaslAuthenticateResponse::default()
            .with_auth_bytes(token.into())
            .with_session_lifetime_ms(lifetime);
        self.reply(asked, &response).await
    }

    async fn reply(&self, to: Asked, reply: &(impl Encodable + HeaderVersion)) -> Result<(), End> {
        let mut frame = Vec::new();
        encode_response(&mut frame, to.id, to.version, reply).map_err(End::Encoding)?;
        Ok(self.socket.send(frame).await.map(drop)?)
    }
}
