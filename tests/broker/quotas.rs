//! Quotas, and the limits on connections that operators set.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::*;
use socket2::{Domain, Socket, Type};

use crate::client::{BY_NAME, Client, batch_of, fetch_request, produce_request};
use crate::connection::frame;
use crate::node::{Node, PORT};
use crate::{PATIENCE, eventually, until};

const CLUSTER: (i8, &str) = (4, "");
const ANY_CLIENT: (&str, Option<&str>) = ("client-id", None);

impl Client {
    /// Sets the quota, or removes it. Returns the error's message.
    fn quota(
        &mut self,
        (kind, name): (&'static str, Option<&str>),
        key: &'static str,
        value: Option<f64>,
    ) -> Option<String> {
        let entity = EntityData::default()
            .with_entity_type(kind.into())
            .with_entity_name(name.map(|name| name.to_owned().into()));
        let op = OpData::default()
            .with_key(key.into())
            .with_remove(value.is_none())
            .with_value(value.unwrap_or(0.0));
        let entry = EntryData::default().with_entity(vec![entity]);
        let entries = vec![entry.with_ops(vec![op])];
        let request = AlterClientQuotasRequest::default().with_entries(entries);
        let message = self.call(&request, 1).entries.remove(0).error_message;
        message.map(|message| message.to_string())
    }

    fn produce_throttle(&mut self, partition: i32, bytes: usize) -> i32 {
        let request = produce_request("t", partition, batch_of(&vec![0; bytes]));
        let reply = self.call(&request, BY_NAME);
        assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
        reply.throttle_time_ms
    }
}

#[test]
fn a_producers_quota_holds_over_all_cores_and_a_restart_until_it_is_removed() {
    let mut node = Node::started(2);
    node.client(0).create("t", 2, &[]);
    let user = ("user", Some("ANONYMOUS"));
    let set = |node: &Node, rate| node.client(0).quota(user, "producer_byte_rate", rate);
    assert_eq!(set(&node, Some(1000.0)), None);
    node.kill().start();

    // 10,000 bytes are saved up, and the rest takes a second for each 1,000.
    let first = node.leader("t", 0).produce_throttle(0, 510_000);
    assert!((500_000..501_000).contains(&first), "{first}");
    let second = node.leader("t", 1).produce_throttle(1, 500_000);
    assert!((900_000..1_002_000).contains(&second), "{second}");
    let counted = node.metric("bobbin_produce_throttle_seconds") * 1e3;
    assert_eq!(counted.round(), f64::from(first + second));

    assert_eq!(set(&node, None), None);
    assert_eq!(node.leader("t", 0).produce_throttle(0, 500_000), 0);
    let refusal = (node.client(0)).quota(user, "controller_mutation_rate", Some(1.0));
    assert!(refusal.unwrap().contains("not offered"));
}

#[test]
fn a_client_that_ignores_its_throttle_is_not_read_meanwhile() {
    let node = Node::started(1);
    let mut client = node.client(0);
    client.create("t", 1, &[]);
    client.quota(ANY_CLIENT, "producer_byte_rate", Some(10_000.0));
    let began = Instant::now();
    // This version's clients do not wait by themselves.
    let request = produce_request("t", 0, batch_of(&vec![0; 115_000]));
    let throttle = client.call(&request, 3).throttle_time_ms;
    assert!(throttle >= 1500);
    client.leaders("t");
    assert!(began.elapsed() >= Duration::from_millis(1500));
}

#[test]
fn a_consumer_in_debt_gets_an_empty_reply_and_keeps_its_session() {
    let mut node = Node::new(1);
    let mut client = node.set("quota.window.num=2").start().client(0);
    client.create("t", 1, &[]);
    for _ in 0..2 {
        client.produce_throttle(0, 900_000);
    }
    client.quota(ANY_CLIENT, "consumer_byte_rate", Some(1000.0));

    // A batch that is larger than the quota still gets through.
    let opening = fetch_request("t", 0, 0).with_session_epoch(0);
    let first = client.call(&opening, BY_NAME);
    assert!(
        first.responses[0].partitions[0]
            .records
            .as_ref()
            .unwrap()
            .len()
            > 900_000
    );
    let next = fetch_request("t", 0, 1).with_session_id(first.session_id);
    for (request, session) in [
        (next.clone().with_session_epoch(1), first.session_id),
        (opening, 0),
    ] {
        let reply = node.client(0).call(&request, BY_NAME);
        assert!(reply.throttle_time_ms > 800_000);
        assert_eq!((reply.responses.len(), reply.session_id), (0, session));
    }
    client.quota(ANY_CLIENT, "consumer_byte_rate", Some(1e9));
    let served = client.fetch(&next.with_session_epoch(2));
    assert!(served.records.unwrap().len() > 900_000);
}

#[test]
fn request_time_is_throttled_for_a_window_at_most_and_every_reply_says_so() {
    let node = Node::started(1);
    node.client(0).create("t", 1, &[]);
    (node.client(0)).quota(ANY_CLIENT, "request_percentage", Some(1e-9));
    macro_rules! check {
        ($($request:ident $versions:expr),*) => {$(
            for version in $versions {
                let reply = node.client(0).call(&$request::default(), version);
                assert_eq!(reply.throttle_time_ms, 1000, "{} v{version}", stringify!($request));
            }
        )*};
    }
    check!(
        MetadataRequest 3..=13, FetchRequest 4..=18, ListOffsetsRequest 2..=11,
        DescribeConfigsRequest 1..=4, ListGroupsRequest 1..=5, OffsetDeleteRequest 0..=0,
        HeartbeatRequest 1..=4, JoinGroupRequest 2..=9, OffsetFetchRequest 3..=10
    );
    assert_eq!(node.client(0).produce_throttle(0, 1), 1000);
    // Before it has the field, a reply is untouched.
    let old = node.client(0).call(&MetadataRequest::default(), 2);
    assert_eq!(old.brokers.len(), 1);
}

/// A connection from this address of the loopback, with a request on its way.
fn knock(node: &Node, from: Ipv4Addr, port: u16) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from((from, 0)).into()).unwrap();
    (socket.connect(&SocketAddr::from((node.host, port)).into())).unwrap();
    let mut stream = TcpStream::from(socket);
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let _ = stream.write_all(&frame(&ApiVersionsRequest::default(), 0, 1));
    stream
}

fn served(mut stream: TcpStream) -> Option<TcpStream> {
    match stream.read(&mut [0]) {
        Ok(count) => (count > 0).then_some(stream),
        Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => None,
        Err(error) => panic!("neither served nor closed: {error}"),
    }
}

#[test]
fn an_address_at_its_limit_is_turned_away_on_every_core_until_the_limit_changes() {
    let mut node = Node::new(2);
    let mut admin = node.set("max.connections.per.ip=2").start().client(0);
    let other = Ipv4Addr::new(127, 0, 0, 2);
    let enter = |core: u16| served(knock(&node, other, PORT + 100 * core));
    let (first, _second) = (enter(0).unwrap(), enter(1).unwrap());
    assert!(enter(0).is_none() && enter(1).is_none());
    assert_eq!(node.metric("bobbin_connections_refused"), 2.0);
    drop(first);
    let _again = until("its place is free", || enter(1));

    const OVERRIDES: &str = "max.connections.per.ip.overrides";
    assert!(admin.alter(CLUSTER, OVERRIDES, Some("loom:3")).is_err());
    assert!(
        admin
            .alter(CLUSTER, "max.connections.per.ip", Some("0"))
            .is_err()
    );
    admin.set(CLUSTER, OVERRIDES, "[::1]:0, 127.0.0.2:3");
    let _third = enter(0).unwrap();
    assert!(enter(1).is_none());
}

#[test]
fn a_full_listener_leaves_the_other_open() {
    let mut node = Node::new(1);
    let (host, outer) = (node.host, PORT + 50);
    node.set(&format!(
        "listeners=PLAINTEXT://{host}:{PORT},OUTER://{host}:{outer}"
    ))
    .set("listener.security.protocol.map=PLAINTEXT:PLAINTEXT,OUTER:PLAINTEXT")
    .set("listener.name.outer.max.connections=1")
    .start();
    let _first = served(knock(&node, host, outer)).unwrap();
    let second = knock(&node, host, outer);
    eventually("the second waits", || node.log().contains("Clients wait"));
    (node.client(0)).set(CLUSTER, "listener.name.outer.max.connections", "2");
    assert!(served(second).is_some());
    assert_eq!(node.metric("bobbin_connections_delayed"), 1.0);
    let last = "listener.name.plaintext.max.connections";
    let refusal = node.client(0).alter(CLUSTER, last, Some("0"));
    assert!(refusal.unwrap_err().contains("every listener"));
}

#[test]
fn new_connections_wait_for_the_nodes_rate_and_are_closed_beyond_their_addresses() {
    let mut node = Node::new(1);
    node.set("quota.window.num=2").start();
    let (mut admin, host) = (node.client(0), node.host);
    let burst = |from, count| {
        let all = Vec::from_iter((0..count).map(|_| knock(&node, from, PORT)));
        all.into_iter().filter_map(served).count()
    };
    let address = host.to_string();
    admin.quota(
        ("ip", Some(&address)),
        "connection_creation_rate",
        Some(1.0),
    );
    assert!((2..100).contains(&burst(host, 100)));
    assert_eq!(burst(Ipv4Addr::LOCALHOST, 100), 100);

    admin.set(CLUSTER, "max.connection.creation.rate", "20");
    let began = Instant::now();
    assert_eq!(burst(Ipv4Addr::LOCALHOST, 60), 60);
    assert!(began.elapsed() >= Duration::from_millis(1900));
}
