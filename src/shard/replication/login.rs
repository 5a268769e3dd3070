//! A core's SASL login at another node's inter-broker listener, as any client makes it.

use bytes::Bytes;
use kafka_protocol::messages::{
    RequestHeader, ResponseHeader, SaslAuthenticateRequest, SaslHandshakeRequest,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};

use super::Broken;
use crate::runtime::{self, BLOCK, FrameMemory, Frames, Socket};
use crate::security::sasl::Credentials;
use crate::security::sasl::server::PeerLogin;

/// Of both requests: the first with SaslAuthenticate, and with its error message.
const VERSION: i16 = 1;

pub(super) async fn log_in(
    socket: &Socket,
    memory: &FrameMemory,
    credentials: &Credentials,
) -> Result<(), Broken> {
    let mut input = Frames::new(memory, BLOCK - 4);
    let mechanism = credentials.mechanism();
    let handshake = SaslHandshakeRequest::default().with_mechanism(mechanism.name().into());
    if call(socket, &mut input, &handshake).await?.error_code != 0 {
        return Err(Broken::Refused(format!("it does not offer {mechanism}")));
    }
    let credentials = credentials.clone();
    let begun = runtime::offload(move || PeerLogin::begin(&credentials)).await;
    let mut login = begun.map_err(Broken::Refused)?;
    loop {
        let request = SaslAuthenticateRequest::default().with_auth_bytes(login.token().into());
        let response = call(socket, &mut input, &request).await?;
        if response.error_code != 0 {
            let words = response.error_message.unwrap_or_default();
            return Err(Broken::Refused(PeerLogin::refused(&words)));
        }
        let next = runtime::offload(move || login.step(&response.auth_bytes)).await;
        match next.map_err(Broken::Refused)? {
            Some(next) => login = next,
            None => return Ok(()),
        }
    }
}

/// The other end says nothing unasked, so `input` is empty afterwards.
async fn call<R: Request>(
    socket: &Socket,
    input: &mut Frames<'_>,
    request: &R,
) -> Result<R::Response, Broken> {
    let mut frame = vec![0; 4];
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(VERSION);
    (header.encode(&mut frame, R::header_version(VERSION)))
        .and_then(|()| request.encode(&mut frame, VERSION))
        .expect("the version has these fields");
    let length = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    socket.send(frame).await?;
    loop {
        if let Some(mut reply) = input.frame()?.map(Bytes::copy_from_slice) {
            input.advance(reply.len());
            return ResponseHeader::decode(&mut reply, R::Response::header_version(VERSION))
                .and_then(|_| R::Response::decode(&mut reply, VERSION))
                .map_err(|_| Broken::Refused("its answer to a login is malformed".into()));
        }
        input.make_room().await?;
        if !input.fill(socket).await? {
            return Err(Broken::Closed);
        }
    }
}
