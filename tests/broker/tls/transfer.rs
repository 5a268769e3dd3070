//! Records over TLS arrive unchanged, however they are cut and wherever they are read from.

use std::io::{Read, Write};
use std::net::TcpStream;

use kafka_protocol::messages::{ApiVersionsRequest, ProduceResponse};
use rustls::{ClientConnection, StreamOwned};

use super::{TLS_PORT, secured};
use crate::certificates::{Authority, client_with};
use crate::client::{BY_NAME, batch_of, fetch_request, produce_request};
use crate::connection::frame;
use crate::eventually;

#[test]
fn requests_of_every_size_come_back_from_memory_and_from_segments() {
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    node.start().client(0).create("t", 1, &[]);
    let (mut rng, mut written) = (fastrand::Rng::with_seed(1), Vec::new());
    let mut settings = authority.settings(None);
    let mut configs = vec![client_with(&settings)];
    settings.push(("ssl.enabled.protocols", "TLSv1.2".into()));
    configs.push(client_with(&settings));
    let mut short_records = (*configs[0]).clone();
    short_records.max_fragment_size = Some(300);
    configs.push(short_records.into());

    for config in &configs {
        let mut client = node.tls_client(config);
        // Pipelined, so that records and requests end in different places.
        let mut requests = Vec::new();
        for id in 0..40 {
            let mut value = vec![0; rng.usize(..[100, 5000, 40_000, 600_000][id % 4])];
            rng.fill(&mut value);
            let request = produce_request("t", 0, batch_of(&value));
            requests.extend(frame(&request, BY_NAME, id as i32));
            written.push(value);
        }
        let mut rest = &requests[..];
        while !rest.is_empty() {
            let most = [7, 3000, 300_000][rng.usize(..3)];
            let piece;
            (piece, rest) = rest.split_at(rng.usize(1..=most).min(rest.len()));
            client.0.write(piece);
        }
        for id in 0..40 {
            let reply: ProduceResponse = client.0.read(BY_NAME, id).unwrap();
            assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
        }
        assert!(client.read_all("t", 0).unwrap() == written);
    }
    node.stop().start();
    for config in &configs {
        assert!(node.tls_client(config).read_all("t", 0).unwrap() == written);
    }
}

#[test]
fn a_client_may_send_byte_by_byte_and_renew_its_keys() {
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    let host = node.start().host;
    let mut config = (*authority.client(None)).clone();
    // The first handshake message then takes several records.
    config.max_fragment_size = Some(40);
    let mut session = ClientConnection::new(config.into(), host.into()).unwrap();
    let mut socket = TcpStream::connect((host, TLS_PORT)).unwrap();
    socket.set_nodelay(true).unwrap();
    socket.set_read_timeout(Some(crate::PATIENCE)).unwrap();
    let trickle = |session: &mut ClientConnection, socket: &mut TcpStream| {
        let mut bytes = Vec::new();
        while session.wants_write() {
            session.write_tls(&mut bytes).unwrap();
        }
        (bytes.chunks(1)).for_each(|byte| socket.write_all(byte).unwrap());
    };
    trickle(&mut session, &mut socket);
    session.complete_io(&mut socket).unwrap();

    let mut stream = StreamOwned::new(session, socket);
    for id in 0..3 {
        stream.conn.refresh_traffic_keys().unwrap();
        let request = frame(&ApiVersionsRequest::default(), 0, id);
        stream.conn.writer().write_all(&request).unwrap();
        trickle(&mut stream.conn, &mut stream.sock);
        let mut length = [0; 4];
        stream.read_exact(&mut length).unwrap();
        let mut reply = vec![0; u32::from_be_bytes(length) as usize];
        stream.read_exact(&mut reply).unwrap();
        assert_eq!(reply[..4], id.to_be_bytes());
    }

    // A record that was changed on its way ends the connection.
    let (request, mut bytes) = (frame(&ApiVersionsRequest::default(), 0, 3), Vec::new());
    stream.conn.writer().write_all(&request).unwrap();
    stream.conn.write_tls(&mut bytes).unwrap();
    bytes[10] ^= 1;
    stream.sock.write_all(&bytes).unwrap();
    assert!(!matches!(stream.read(&mut [0]), Ok(1)));
    assert!(node.serves(&authority.client(None)));
}

#[test]
fn an_endless_handshake_message_ends_its_connection() {
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    let mut socket = TcpStream::connect((node.start().host, TLS_PORT)).unwrap();
    let mut bytes = vec![22, 3, 3, 0, 4, 1, 0, 0xf0, 0];
    bytes.extend([22, 3, 3, 0, 1, 0].repeat(10_000));
    // The node may close the connection before the end.
    drop(socket.write_all(&bytes));
    node.await_log("a TLS handshake message is longer than");
    assert!(node.serves(&authority.client(None)));
}

#[test]
fn clients_that_never_read_leave_memory_and_service_for_others() {
    const MEMORY: usize = 64 << 20;
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    node.set(&format!("memory.bytes={MEMORY}")).start();
    let config = authority.client(None);
    let mut client = node.tls_client(&config);
    client.create("t", 1, &[]);
    let value = vec![7; 1_000_000];
    for offset in 0..16 {
        assert_eq!(client.produce("t", 0, batch_of(&value)), Ok(offset));
    }
    node.stop().start();

    let mut request = fetch_request("t", 0, 0);
    request.topics[0].partitions[0].partition_max_bytes = 50 << 20;
    let requests = frame(&request, BY_NAME, 1).repeat(16);
    let mut stalled = Vec::from_iter((0..8).map(|_| node.tls_client(&config)));
    (stalled.iter_mut()).for_each(|client| client.0.write(&requests));
    eventually("replies are under way", || {
        node.metric("bobbin_bytes_out_total") >= 8e6
    });
    let mut client = node.tls_client(&config);
    assert_eq!(client.produce("t", 0, batch_of(b"more")), Ok(16));
    assert!(node.metric("bobbin_memory_bytes") < MEMORY as f64 / 4.0);
    // The replies are whole although their sends were held up.
    for client in &mut stalled {
        client.0.read_frame().unwrap();
        *client = node.tls_client(&config);
    }
}
