//! AddRaftVoter, v0 and v1, and RemoveRaftVoter, v0. Both answer once the change is committed. A
//! voter is reached where its own heartbeats say, so the request's listeners are not used.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    AddRaftVoterRequest, AddRaftVoterResponse, RemoveRaftVoterRequest, RemoveRaftVoterResponse,
};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::access::Refuse;
use super::cluster::{Cluster, Refusal};
use crate::controller::{VoterChange, VoterError};
use crate::model::{DirectoryId, NodeId};

pub async fn add(cluster: &Cluster, request: AddRaftVoterRequest, _: i16) -> AddRaftVoterResponse {
    let voter = (request.voter_id, request.voter_directory_id);
    let (code, message) = Refusal::fields(change(cluster, request.cluster_id, voter, true).await);
    AddRaftVoterResponse::default()
        .with_error_code(code)
        .with_error_message(message)
}

pub async fn remove(
    cluster: &Cluster,
    request: RemoveRaftVoterRequest,
    _: i16,
) -> RemoveRaftVoterResponse {
    let voter = (request.voter_id, request.voter_directory_id);
    let (code, message) = Refusal::fields(change(cluster, request.cluster_id, voter, false).await);
    RemoveRaftVoterResponse::default()
        .with_error_code(code)
        .with_error_message(message)
}

async fn change(
    cluster: &Cluster,
    named_cluster: Option<StrBytes>,
    (node, directory): (i32, Uuid),
    add: bool,
) -> Result<(), Refusal> {
    let id = cluster.controller.image().cluster_id().to_string();
    if named_cluster.is_some_and(|named| *named != *id) {
        let message = format!("This is cluster {id}, and the request names another.");
        return Err(Refusal::new(ResponseError::InconsistentClusterId, message));
    }
    if node < 0 || directory.is_nil() {
        let message = "The request must name the voter's node id and directory id.";
        return Err(Refusal::new(ResponseError::InvalidRequest, message));
    }
    let (node, directory) = (NodeId(node), DirectoryId(directory));
    let change = VoterChange {
        node,
        directory,
        add,
    };
    let answer = cluster.controller.change_voters(change).await;
    answer.map_err(|_| Refusal::timed_out())?.map_err(|error| {
        let code = match error {
            VoterError::Duplicate(_) => ResponseError::DuplicateVoter,
            VoterError::NotAVoter(_) => ResponseError::VoterNotFound,
            VoterError::Directory(..) if !add => ResponseError::VoterNotFound,
            _ => ResponseError::InvalidRequest,
        };
        Refusal::new(code, error)
    })
}

impl Refuse for AddRaftVoterRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> AddRaftVoterResponse {
        AddRaftVoterResponse::default()
            .with_error_code(refusal.code)
            .with_error_message(Some(refusal.message))
    }
}

impl Refuse for RemoveRaftVoterRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> RemoveRaftVoterResponse {
        RemoveRaftVoterResponse::default()
            .with_error_code(refusal.code)
            .with_error_message(Some(refusal.message))
    }
}
