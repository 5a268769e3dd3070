//! AddRaftVoter and RemoveRaftVoter, as far as one node can show them: their refusals.

use kafka_protocol::messages::add_raft_voter_request::Listener;
use kafka_protocol::messages::{
    AddRaftVoterRequest, AddRaftVoterResponse, RemoveRaftVoterRequest, RemoveRaftVoterResponse,
};
use uuid::Uuid;

use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for AddRaftVoterResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.error_message = None;
    }
}

impl Normalise for RemoveRaftVoterResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.error_message = None;
    }
}

const SOME_DIRECTORY: Uuid = Uuid::from_u128(1 << 100);

#[test]
fn a_voter_is_not_added_twice_or_to_another_cluster() {
    compare("add-raft-voter", |s| {
        let listener = Listener::default()
            .with_name(text("CONTROLLER"))
            .with_host(text("127.0.0.1"))
            .with_port(1);
        let request = AddRaftVoterRequest::default()
            .with_cluster_id(None)
            .with_timeout_ms(1000)
            .with_voter_id(s.node_id())
            .with_voter_directory_id(SOME_DIRECTORY)
            .with_listeners(vec![listener]);
        for v in versions::<AddRaftVoterRequest>() {
            s.step("the voter itself", v, &request);
            let elsewhere = request.clone().with_cluster_id(Some(text("other")));
            s.step("another cluster", v, &elsewhere);
            let nameless = request.clone().with_voter_directory_id(Uuid::nil());
            s.step("no directory", v, &nameless);
        }
    });
}

#[test]
fn only_a_voter_with_its_directory_is_removed() {
    compare("remove-raft-voter", |s| {
        let request = RemoveRaftVoterRequest::default()
            .with_cluster_id(None)
            .with_voter_directory_id(SOME_DIRECTORY);
        for id in [s.node_id(), 77, -1] {
            s.step(
                &format!("voter {id}"),
                0,
                &request.clone().with_voter_id(id),
            );
        }
    });
}
