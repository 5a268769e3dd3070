//! TLS on a node's listeners: data, certificates, names, reloading, and what stops the start.

mod names;
mod peers;
mod reload;
mod stores;
mod transfer;

use std::fs;
use std::sync::Arc;

use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};
use rustls::ClientConfig;

use crate::certificates::{Authority, Credential, client_with};
use crate::client::Client;
use crate::connection::{Connection, frame};
use crate::eventually;
use crate::node::{Node, PORT};

const TLS_PORT: u16 = PORT + 2;

/// With a TLS listener beside the usual one, and its stores as PEM files. It is not started yet.
fn secured(authority: &Authority) -> Node {
    let mut node = Node::new(1);
    let host = node.host;
    node.set(&format!(
        "listeners=PLAINTEXT://{host}:{PORT},SSL://{host}:{TLS_PORT}"
    ));
    install(&mut node, authority);
    node
}

fn install(node: &mut Node, authority: &Authority) {
    let own = authority.issue("node", &[&node.host.to_string()]);
    replace(node, "own.pem", own.bundle());
    replace(node, "trusted.pem", authority.pem());
    node.set("ssl.keystore.location=own.pem");
    node.set("ssl.truststore.location=trusted.pem");
}

/// At once, so that the node never reads half of it.
fn replace(node: &Node, name: &str, content: impl AsRef<[u8]>) {
    fs::write(node.path("new"), content).unwrap();
    fs::rename(node.path("new"), node.path(name)).unwrap();
}

impl Credential {
    fn bundle(&self) -> String {
        format!("{}{}", self.key, self.certificate)
    }
}

impl Node {
    fn tls_client(&self, config: &Arc<ClientConfig>) -> Client {
        let address = format!("{}:{TLS_PORT}", self.host);
        Client(Connection::open_with(&address, Some(config.clone())))
    }

    fn serves(&self, config: &Arc<ClientConfig>) -> bool {
        self.tls_client(config).is_answered()
    }

    #[track_caller]
    fn await_log(&self, words: &str) {
        eventually(words, || self.log().contains(words));
    }
}

impl Client {
    fn is_answered(&mut self) -> bool {
        self.0.write(&frame(&ApiVersionsRequest::default(), 0, 1));
        self.0.read::<ApiVersionsResponse>(0, 1).is_some()
    }
}

#[test]
fn a_client_of_the_wrong_protocol_is_named_in_the_log() {
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    let host = node.start().host;
    let mut plain = Connection::open(&format!("{host}:{TLS_PORT}"));
    plain.write(&frame(&ApiVersionsRequest::default(), 0, 1));
    assert_eq!(plain.read_frame(), None);
    node.await_log("on listener SSL: it speaks without TLS");

    let tls = Connection::open_with(&format!("{host}:{PORT}"), Some(authority.client(None)));
    assert!(!Client(tls).is_answered());
    node.await_log("it speaks TLS, and this listener has none");
    assert_eq!(node.metric("bobbin_tls_handshake_failures_total"), 1.0);
}

#[test]
fn a_handshake_has_a_time_limit_that_ends_with_it() {
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    let host = node.set("connections.max.handshake.ms=3000").start().host;
    let (mut done, mut plain) = (node.tls_client(&authority.client(None)), node.client(0));
    assert!(done.is_answered());
    let mut stalled = Connection::open(&format!("{host}:{TLS_PORT}"));
    stalled.write(&[22, 3, 1]);
    assert_eq!(stalled.read_frame(), None);
    assert_eq!(node.metric("bobbin_connections_expired_total"), 1.0);
    assert!(done.is_answered() && plain.is_answered());
}

#[test]
fn only_the_enabled_protocols_and_suites_are_spoken() {
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    let serves = |node: &Node, key, value: &str| {
        let mut settings = authority.settings(None);
        settings.push((key, value.into()));
        node.serves(&client_with(&settings))
    };
    node.set("ssl.enabled.protocols=TLSv1.1, TLSv1.2");
    node.set(
        "listener.name.ssl.ssl.cipher.suites=TLS_RSA_WITH_AES_128_CBC_SHA,\
         TLS_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    );
    node.start();
    assert!(serves(&node, "ssl.enabled.protocols", "TLSv1.2"));
    assert!(!serves(&node, "ssl.enabled.protocols", "TLSv1.3"));
    let other = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384";
    assert!(!serves(&node, "ssl.cipher.suites", other));
    node.await_log("Check ssl.enabled.protocols and ssl.cipher.suites");

    node.stop().set("ssl.enabled.protocols=TLSv1.3").start();
    assert!(serves(&node, "ssl.cipher.suites", "TLS_AES_128_GCM_SHA256"));
    assert!(!serves(&node, "ssl.protocol", "TLSv1.2"));
    node.stop();
    node.set("listener.name.ssl.ssl.cipher.suites=TLS_RSA_WITH_AES_128_CBC_SHA");
    assert!(
        node.refusal()
            .contains("ssl.cipher.suites: none is offered")
    );
}
