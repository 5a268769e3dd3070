//! Writing a throttle into a reply that is encoded already, since the encoding is part of the work
//! that the throttle is for.

use std::time::Duration;

use kafka_protocol::messages::ApiKey;

/// Rounded up, so that a client that heeds it does not come back early.
pub fn throttle_ms(throttle: Duration) -> i32 {
    i32::try_from(throttle.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX)
}

/// `frame` begins with its length. Replies that have no such field at their start are left alone:
/// those to Produce and Fetch are encoded with their throttle.
pub fn set_throttle(frame: &mut [u8], key: ApiKey, version: i16, throttle: Duration) {
    use ApiKey::*;
    let (first_version, skipped) = match key {
        Produce | Fetch | ApiVersions | DescribeQuorum | WriteTxnMarkers | SaslHandshake
        | SaslAuthenticate => return,
        DescribeGroups | FindCoordinator | Heartbeat | LeaveGroup | ListGroups | SyncGroup => {
            (1, 0)
        }
        JoinGroup | ListOffsets => (2, 0),
        Metadata | OffsetCommit | OffsetFetch => (3, 0),
        OffsetDelete => (0, size_of::<i16>()),
        _ => (0, 0),
    };
    if version >= first_version {
        // The length, the correlation id, and maybe a count of no tagged fields.
        let at = 8 + usize::from(key.response_header_version(version) >= 1) + skipped;
        frame[at..at + 4].copy_from_slice(&throttle_ms(throttle).to_be_bytes());
    }
}
