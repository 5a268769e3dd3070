//! SaslHandshake, v0 and v1, and SaslAuthenticate, v0 to v2, where no login is due. The connection
//! itself serves them during one.

use kafka_protocol::ResponseError::IllegalSaslState;
use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};

use super::Context;

pub async fn handshake(_: &Context, _: SaslHandshakeRequest, _: i16) -> SaslHandshakeResponse {
    SaslHandshakeResponse::default().with_error_code(IllegalSaslState.code())
}

pub async fn authenticate(
    _: &Context,
    _: SaslAuthenticateRequest,
    _: i16,
) -> SaslAuthenticateResponse {
    let message = "No login is under way: it is over, or this listener does not use SASL.";
    SaslAuthenticateResponse::default()
        .with_error_code(IllegalSaslState.code())
        .with_error_message(Some(message.into()))
}
