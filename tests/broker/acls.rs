//! ACLs on open connections, across restarts and on other nodes. What each API asks for is
//! compared with Kafka in the differential test.

use std::net::Ipv4Addr;

use bobbin::model::acl::{Operation, PatternType, Permission, ResourceType};
use kafka_protocol::ResponseError::{
    FetchSessionIdNotFound, InvalidRequest, PolicyViolation, TopicAuthorizationFailed,
    TransactionalIdAuthorizationFailed,
};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, FetchRequest};

use crate::client::{BY_NAME, Client, batch_of, fetch_request, produce_request};
use crate::connection::{Connection, frame};
use crate::eventually;
use crate::node::{Node, PORT};
use crate::rig::Cluster;
use crate::writer::Writer;

/// Every client is anonymous, and may do all that no ACL is about.
const SETTINGS: [&str; 2] = [
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found=true",
];

fn node() -> Node {
    let mut node = Node::new(1);
    node.set(SETTINGS[0]).set(SETTINGS[1]).start();
    node.client(0).create("t", 1, &[]);
    node
}

fn denial(kind: ResourceType, name: &str) -> AclCreation {
    AclCreation::default()
        .with_resource_type(kind as i8)
        .with_resource_pattern_type(PatternType::Literal as i8)
        .with_resource_name(name.to_owned().into())
        .with_principal("User:ANONYMOUS".into())
        .with_host("*".into())
        .with_operation(Operation::All as i8)
        .with_permission_type(Permission::Deny as i8)
}

/// Each one's error code.
fn create(client: &mut Client, acls: impl IntoIterator<Item = AclCreation>) -> Vec<i16> {
    let request = CreateAclsRequest::default().with_creations(Vec::from_iter(acls));
    Vec::from_iter(
        client
            .call(&request, 3)
            .results
            .iter()
            .map(|r| r.error_code),
    )
}

fn everything() -> DeleteAclsFilter {
    DeleteAclsFilter::default()
        .with_resource_type_filter(1)
        .with_pattern_type_filter(1)
        .with_resource_name_filter(None)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(1)
        .with_permission_type(1)
}

fn incremental(session: i32, epoch: i32) -> FetchRequest {
    (FetchRequest::default().with_session_id(session)).with_session_epoch(epoch)
}

#[test]
fn a_change_of_rights_reaches_open_connections_and_waiting_fetches() {
    let (node, refused) = (node(), TopicAuthorizationFailed.code());
    let [mut admin, mut producer, mut consumer] = [(); 3].map(|()| node.client(0));
    assert_eq!(producer.produce("t", 0, batch_of(b"a")), Ok(0));
    let opening = fetch_request("t", 0, 1).with_session_epoch(0);
    let session = consumer.call(&opening, BY_NAME).session_id;
    let waiting = (incremental(session, 1).with_min_bytes(1)).with_max_wait_ms(600_000);
    consumer.0.write(&frame(&waiting, BY_NAME, 1));

    let writing = denial(ResourceType::Topic, "t")
        .with_operation(Operation::Write as i8)
        .with_permission_type(Permission::Allow as i8);
    assert_eq!(create(&mut admin, [writing]), [0]);
    assert_eq!(producer.produce("t", 0, batch_of(b"secret")), Ok(1));
    let reply: kafka_protocol::messages::FetchResponse = consumer.0.read(BY_NAME, 1).unwrap();
    let fetched = &reply.responses[0].partitions[0];
    assert_eq!((fetched.error_code, fetched.high_watermark), (refused, -1));
    assert_eq!(consumer.fetch(&incremental(session, 2)).error_code, refused);

    assert_eq!(create(&mut admin, [denial(ResourceType::Topic, "t")]), [0]);
    assert_eq!(producer.produce("t", 0, batch_of(b"c")), Err(refused));
    admin.call(
        &DeleteAclsRequest::default().with_filters(vec![everything()]),
        3,
    );
    assert_eq!(producer.produce("t", 0, batch_of(b"d")), Ok(2));
    assert_eq!(consumer.fetch(&incremental(session, 3)).high_watermark, 3);
}

#[test]
fn a_transactional_id_that_was_allowed_is_refused_once_it_is_denied() {
    let (node, writer) = (node(), Writer::named("id").at(7, 0));
    let batch = writer.batch(0, bobbin::model::Timestamp::now(), "a");
    let request = produce_request("t", 0, batch).with_transactional_id(Some(writer.id));
    let mut producer = node.client(0);
    let mut is_refused = || {
        let code = producer.call(&request, BY_NAME).responses[0].partition_responses[0].error_code;
        code == TransactionalIdAuthorizationFailed.code()
    };
    assert!(!is_refused());
    create(
        &mut node.client(0),
        [denial(ResourceType::TransactionalId, "id")],
    );
    assert!(is_refused() && is_refused());
}

#[test]
fn somebody_else_can_neither_use_nor_close_a_fetch_session() {
    let node = node();
    let opening = fetch_request("t", 0, 0).with_session_epoch(0);
    let session = node.client(0).call(&opening, BY_NAME).session_id;
    let address = format!("{}:{PORT}", node.host);
    let mut other = Client(Connection::open_from(Ipv4Addr::new(127, 0, 0, 5), &address));
    let code = other.call(&incremental(session, 1), BY_NAME).error_code;
    assert_eq!(code, FetchSessionIdNotFound.code());
    other.call(&incremental(session, -1), BY_NAME);
    let resumed = node.client(0).call(&incremental(session, 1), BY_NAME);
    assert_eq!((resumed.error_code, resumed.session_id), (0, session));
}

#[test]
fn every_denial_is_counted_and_few_are_logged() {
    let (node, began) = (node(), std::time::Instant::now());
    let mut client = node.client(0);
    create(&mut client, [denial(ResourceType::Topic, "*")]);
    for _ in 0..200 {
        client.metadata("a\nb");
    }
    assert_eq!(node.metric("bobbin_authorization_denials_total"), 200.0);
    let line = r"Denied Describe on Topic 'a\nb' to User:ANONYMOUS from 127.";
    eventually("a denial is logged", || node.log().contains(line));
    assert!(node.log().matches(line).count() as u64 <= 1 + began.elapsed().as_secs());
}

#[test]
fn too_long_an_acl_and_too_many_in_a_request_are_refused() {
    let node = node();
    let (mut client, named) = (node.client(0), |name: &str| {
        denial(ResourceType::Topic, name)
    });
    let long = named(&"x".repeat(2048));
    assert_eq!(create(&mut client, [long]), [InvalidRequest.code()]);
    let codes = create(&mut client, vec![named("t"); 10_001]);
    assert_eq!(codes, [PolicyViolation.code(); 10_001]);
    assert_eq!(client.produce("t", 0, batch_of(b"a")), Ok(0));
}

#[test]
fn a_node_that_missed_an_acl_enforces_it_from_its_first_reply() {
    let mut cluster = Cluster::started(&[1, 1, 1], &SETTINGS);
    cluster.create("t", 1, 1, &[]);
    cluster[3].kill();
    eventually("the ACL is stored", || {
        create(&mut cluster.client(1), [denial(ResourceType::Topic, "t")]) == [0]
    });
    let code = |mut client: Client| client.metadata("t").topics[0].error_code;
    let refused = TopicAuthorizationFailed.code();
    eventually("node 2 has it", || code(cluster.client(2)) == refused);

    cluster[3].spawn();
    eventually("node 3 listens", || {
        std::net::TcpStream::connect(cluster.address(3)).is_ok()
    });
    assert_eq!(code(cluster.client(3)), refused);
}
