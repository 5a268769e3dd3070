//! The bytes of a connection: a preamble in which each end names its protocol versions, and then
//! frames of a length, a checksum and one message. The preamble is the same in every release.

use std::io;
use std::time::Duration;

use bytes::{Buf, BufMut};
use futures_util::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::batch::crc32c;
use crate::model::{ClusterId, NodeId};
use crate::peer::version::{NoCommonVersion, Versions};
use crate::runtime::unpinned::{self, Stream};
use crate::runtime::{TlsFailure, begins_tls};

const MAGIC: [u8; 4] = *b"BOBQ";
/// In its place where a login follows.
const SASL_MAGIC: [u8; 4] = *b"BOBS";
const HEAD_BYTES: usize = 8;
/// A longer message, which only a snapshot could be, closes its connection.
pub const MAX_MESSAGE_BYTES: usize = 1 << 30;
/// Memory is taken, and patience renewed, this much at a time.
const STEP_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it does not answer")]
    Silent,
    #[error("it closed the connection")]
    Closed,
    #[error("it does not speak the protocol of Bobbin's controller listener")]
    Stranger,
    #[error("only one of the two ends has SASL. Check listener.security.protocol.map")]
    OneSided,
    #[error("{0}")]
    Login(String),
    #[error("a message is damaged or too large")]
    Garbled,
    #[error(transparent)]
    Version(#[from] NoCommonVersion),
    #[error("it is node {node} of cluster {theirs}, and this node's data is of cluster {ours}")]
    Cluster {
        node: NodeId,
        theirs: ClusterId,
        ours: ClusterId,
    },
}

impl LinkError {
    /// Whether the two ends' settings of TLS do not fit each other.
    pub fn is_of_tls(&self) -> bool {
        matches!(self, Self::Io(error) if TlsFailure::behind(error).is_some())
    }
}

/// Each call fails once the other end has made no progress for `patience`.
pub struct Wire(Stream);

impl Wire {
    pub async fn open(
        stream: Stream,
        ours: Versions,
        has_sasl: bool,
        patience: Duration,
    ) -> Result<Self, LinkError> {
        let mut wire = Self(stream);
        let (magic, other_magic) = match has_sasl {
            true => (SASL_MAGIC, MAGIC),
            false => (MAGIC, SASL_MAGIC),
        };
        let mut preamble = magic.to_vec();
        preamble.put_u16(ours.oldest);
        preamble.put_u16(ours.newest);
        wire.write(&preamble, patience).await?;
        wire.read(&mut preamble, patience).await?;
        if begins_tls(&preamble) {
            return Err(LinkError::Io(TlsFailure::Unexpected.into()));
        }
        if preamble.starts_with(&other_magic) {
            return Err(LinkError::OneSided);
        }
        let mut fields = preamble.strip_prefix(&magic).ok_or(LinkError::Stranger)?;
        let (oldest, newest) = (fields.get_u16(), fields.get_u16());
        ours.common(Versions { oldest, newest })?;
        Ok(wire)
    }

    pub async fn send(
        &mut self,
        message: &(impl Serialize + Sync),
        patience: Duration,
    ) -> Result<(), LinkError> {
        let frame = postcard::to_extend(message, vec![0; HEAD_BYTES]).ok();
        let frame = frame.filter(|frame| frame.len() <= MAX_MESSAGE_BYTES);
        let mut frame = frame.ok_or(LinkError::Garbled)?;
        let (mut head, body) = frame.split_at_mut(HEAD_BYTES);
        head.put_u32(body.len() as u32);
        head.put_u32(crc32c(body));
        self.write(&frame, patience).await
    }

    pub async fn receive<T: DeserializeOwned>(
        &mut self,
        max_bytes: usize,
        patience: Duration,
    ) -> Result<T, LinkError> {
        let mut head = [0; HEAD_BYTES];
        self.read(&mut head, patience).await?;
        let mut head = &head[..];
        let (length, checksum) = (head.get_u32() as usize, head.get_u32());
        if length > max_bytes {
            return Err(LinkError::Garbled);
        }
        let mut body = Vec::new();
        while body.len() < length {
            let filled = body.len();
            body.resize(length.min(filled + STEP_BYTES), 0);
            self.read(&mut body[filled..], patience).await?;
        }
        let message = (crc32c(&body) == checksum).then(|| postcard::from_bytes(&body).ok());
        message.flatten().ok_or(LinkError::Garbled)
    }

    /// Between calls the other end says nothing, unless it is that it has closed.
    pub fn is_quiet(&mut self) -> bool {
        self.0.reader.read(&mut [0]).now_or_never().is_none()
    }

    async fn write(&mut self, bytes: &[u8], patience: Duration) -> Result<(), LinkError> {
        for step in bytes.chunks(STEP_BYTES) {
            let written = unpinned::timeout(patience, self.0.writer.write_all(step));
            written.await.ok_or(LinkError::Silent)??;
        }
        Ok(())
    }

    async fn read(&mut self, mut rest: &mut [u8], patience: Duration) -> Result<(), LinkError> {
        while !rest.is_empty() {
            let read = unpinned::timeout(patience, self.0.reader.read(rest));
            match read.await.ok_or(LinkError::Silent)?? {
                0 => return Err(LinkError::Closed),
                count => rest = &mut rest[count..],
            }
        }
        Ok(())
    }
}
