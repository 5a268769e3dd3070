//! The header of a request.

use kafka_protocol::messages::ApiKey;

use super::{Malformed, reader::Reader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestHeader<'a> {
    pub api_key: ApiKey,
    /// Not checked against any range.
    pub version: i16,
    pub correlation_id: i32,
    /// Empty if null. Kafka does not insist on UTF-8 here.
    pub client_id: &'a [u8],
}

impl<'a> RequestHeader<'a> {
    /// Splits `frame`, the bytes after the length, into the header and the body.
    #[inline]
    pub fn parse(frame: &'a [u8]) -> Result<(Self, &'a [u8]), Malformed> {
        // The client id keeps its old encoding in every version.
        let mut reader = Reader {
            rest: frame,
            flexible: false,
        };
        let key = reader.i16()?;
        let header = Self {
            api_key: ApiKey::try_from(key).map_err(|_| Malformed::UnknownApi(key))?,
            version: reader.i16()?,
            correlation_id: reader.i32()?,
            client_id: reader.raw_string()?.unwrap_or_default(),
        };
        reader.flexible = header.api_key.request_header_version(header.version) >= 2;
        reader.skip_tagged_fields()?;
        Ok((header, reader.rest))
    }
}
