//! The APIs that manage ACLs. Each has versions 1 to 3.

pub mod create;
pub mod delete;
pub mod describe;
mod filter;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use super::cluster::{Cluster, Refusal};
use super::resource::invalid;

/// A CreateAcls request with more ACLs is refused whole, as in Kafka, and so is a DeleteAcls
/// request with more filters.
const MAX_ENTRIES_PER_REQUEST: usize = 10_000;

fn check_request(cluster: &Cluster, entries: usize) -> Result<(), Refusal> {
    if cluster.config.acl.is_none() {
        let message = "ACLs are off, since authorizer.class.name is not set.";
        return Err(Refusal::new(ResponseError::SecurityDisabled, message));
    }
    if entries > MAX_ENTRIES_PER_REQUEST {
        let message = format!("A request has at most {MAX_ENTRIES_PER_REQUEST} entries.");
        return Err(Refusal::new(ResponseError::PolicyViolation, message));
    }
    Ok(())
}

fn decode<T>(field: &str, code: i8, from_code: fn(i8) -> Option<T>) -> Result<T, Refusal> {
    from_code(code).ok_or_else(|| invalid(format!("No ACL has the {field} {code}.")))
}

fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}
