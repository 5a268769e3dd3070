//! The state of one connection, without its socket: versions, frames and correlation ids.

use std::collections::BTreeMap;

use bytes::BufMut;
use kafka_protocol::{
    messages::{ApiKey, ApiVersionsResponse},
    protocol::{HeaderVersion, Request, VersionRange},
};

use super::{Address, Error, MalformedReply};
use crate::protocol::{Reader, decode_reply};

/// A longer reply fails the connection. The first bytes of an HTTP or TLS reply read as more.
const MAX_REPLY_BYTES: i32 = 256 << 20;

/// The length of the reply that starts with `prefix`, the prefix included.
pub fn frame_len(prefix: [u8; 4]) -> Result<usize, MalformedReply> {
    match i32::from_be_bytes(prefix) {
        len @ 4..=MAX_REPLY_BYTES => Ok(prefix.len() + len as usize),
        len => Err(MalformedReply::Length(len)),
    }
}

/// Numbers the requests of one connection, and checks that replies come in the same order.
#[derive(Debug)]
pub struct Session {
    address: Address,
    client_id: String,
    served: BTreeMap<i16, VersionRange>,
    features: BTreeMap<String, i16>,
    next_request: i32,
    next_reply: i32,
}

impl Session {
    pub fn new(address: Address) -> Self {
        Self {
            address,
            client_id: "bobbin".into(),
            served: BTreeMap::new(),
            features: BTreeMap::new(),
            next_request: 0,
            next_reply: 0,
        }
    }

    pub fn with_client_id(mut self, id: &str) -> Self {
        self.client_id = id.to_owned();
        self
    }

    /// For an exchange that goes ahead of the requests that this one has numbered.
    pub fn fork(&self) -> Self {
        Self {
            served: self.served.clone(),
            ..Self::new(self.address.clone()).with_client_id(&self.client_id)
        }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Notes which versions the broker serves.
    pub fn learn_versions(&mut self, reply: &ApiVersionsResponse) {
        let apis = reply.api_keys.iter();
        self.served = apis
            .map(|api| {
                let (min, max) = (api.min_version, api.max_version);
                (api.api_key, VersionRange { min, max })
            })
            .collect();
        let features = reply.finalized_features.iter();
        self.features = features
            .map(|feature| (feature.name.to_string(), feature.max_version_level))
            .collect();
    }

    /// The level of one of the cluster's features, or 0.
    pub fn feature_level(&self, name: &str) -> i16 {
        self.features.get(name).copied().unwrap_or(0)
    }

    /// The newest of the `wanted` versions of `R` that the broker serves.
    pub fn version<R: Request>(&self, wanted: VersionRange) -> Result<i16, Error> {
        let common = self
            .served
            .get(&R::KEY)
            .map(|served| served.intersect(&wanted));
        match common {
            Some(common) if !common.is_empty() => Ok(common.max),
            _ => Err(Error::Unsupported {
                address: self.address.clone(),
                api: ApiKey::try_from(R::KEY).map_or(R::KEY.to_string(), |key| format!("{key:?}")),
                wanted,
            }),
        }
    }

    /// Appends the start of a request whose body of `body_len` bytes the caller sends next.
    pub fn write_header<R: Request>(&mut self, version: i16, body_len: usize, out: &mut Vec<u8>) {
        let tagged = R::header_version(version) >= 2;
        let header_len = 2 + 2 + 4 + 2 + self.client_id.len() + usize::from(tagged);
        out.put_i32((header_len + body_len) as i32);
        out.put_i16(R::KEY);
        out.put_i16(version);
        out.put_i32(self.next_request);
        out.put_i16(self.client_id.len() as i16);
        out.put_slice(self.client_id.as_bytes());
        if tagged {
            out.put_u8(0);
        }
        self.next_request = self.next_request.wrapping_add(1);
    }

    /// Takes the whole frame that answers the oldest unanswered request, and returns its body.
    /// `tagged` says that its header ends in tagged fields.
    pub fn read_header<'a>(
        &mut self,
        tagged: bool,
        frame: &'a [u8],
    ) -> Result<&'a [u8], MalformedReply> {
        let mut reader = Reader {
            rest: frame,
            flexible: tagged,
        };
        let _length = reader.i32()?;
        let (expected, found) = (self.next_reply, reader.i32()?);
        if found != expected {
            return Err(MalformedReply::OutOfOrder { expected, found });
        }
        self.next_reply = expected.wrapping_add(1);
        reader.skip_tagged_fields()?;
        Ok(reader.rest)
    }

    /// Appends a whole request.
    pub fn write<R: Request>(
        &mut self,
        request: &R,
        version: i16,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let written = request.compute_size(version).and_then(|body_len| {
            self.write_header::<R>(version, body_len, out);
            request.encode(out, version)
        });
        written.map_err(|cause| Error::Unencodable(cause.to_string()))
    }

    /// Decodes the whole frame that answers the oldest unanswered request.
    pub fn read<R: Request>(&mut self, version: i16, frame: &[u8]) -> Result<R::Response, Error> {
        let body = self.read_header(R::Response::header_version(version) >= 1, frame);
        body.and_then(|body| Ok(decode_reply(body, version)?))
            .map_err(|cause| self.blame(cause))
    }

    /// Names this session's broker as the sender of a malformed reply.
    pub fn blame(&self, cause: MalformedReply) -> Error {
        Error::Malformed(self.address.clone(), cause)
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::{
        FetchRequest, MetadataRequest, ProduceRequest, api_versions_response::ApiVersion,
    };

    use super::*;

    fn session() -> Session {
        Session::new("localhost:1".parse().unwrap())
    }

    #[test]
    fn the_newest_common_version_is_chosen() {
        let mut session = session();
        let produce = ApiVersion::default()
            .with_min_version(3)
            .with_max_version(7);
        session.learn_versions(&ApiVersionsResponse::default().with_api_keys(vec![produce]));
        let range = |min, max| VersionRange { min, max };

        assert_eq!(session.version::<ProduceRequest>(range(3, 13)).unwrap(), 7);
        assert_eq!(session.version::<ProduceRequest>(range(0, 5)).unwrap(), 5);
        assert!(session.version::<ProduceRequest>(range(8, 13)).is_err());
        let error = session.version::<FetchRequest>(range(4, 18)).unwrap_err();
        assert_eq!(
            error.to_string(),
            "localhost:1 serves none of versions 4..18 of Fetch"
        );
    }

    #[test]
    fn a_reply_out_of_order_is_refused() {
        let reply = session().read_header(false, &[0, 0, 0, 4, 0, 0, 0, 1]);
        assert!(matches!(
            reply,
            Err(MalformedReply::OutOfOrder {
                expected: 0,
                found: 1
            })
        ));
    }

    #[test]
    fn a_huge_array_count_in_a_long_reply_is_refused_before_room_is_reserved() {
        let mut frame = vec![0; MAX_REPLY_BYTES as usize];
        frame[8..12].copy_from_slice(&250_000_000_i32.to_be_bytes());
        let error = session().read::<MetadataRequest>(1, &frame).unwrap_err();
        let Error::Malformed(_, MalformedReply::Undecodable(cause)) = error else {
            panic!("{error:?}");
        };
        assert!(cause.contains("250000000"), "{cause}");
    }

    #[test]
    fn other_protocols_are_not_taken_for_long_replies() {
        let tls_alert = [0x15, 3, 3, 0];
        assert!(frame_len(*b"HTTP").is_err());
        assert!(frame_len(tls_alert).is_err());
        assert_eq!(frame_len([0, 0, 0, 9]).unwrap(), 13);
    }
}
