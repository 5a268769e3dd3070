//! The forms that stores come in, and those that stop the start.

use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use rcgen::date_time_ymd;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{replace, secured};
use crate::certificates::{Authority, Credential, request};

fn pkcs12(own: &Credential, password: &str) -> Vec<u8> {
    let key = PrivateKeyDer::from_pem_slice(own.key.as_bytes()).unwrap();
    let certificate = CertificateDer::from_pem_slice(own.certificate.as_bytes()).unwrap();
    let chain = PrivateKeyChain::new(
        b"id".to_vec(),
        PrivateKey::from_der(key.secret_der()).unwrap(),
        [Certificate::from_der(&certificate).unwrap()],
    );
    let mut store = KeyStore::new();
    store.add_entry("own", KeyStoreEntry::PrivateKeyChain(chain));
    let writer = store.writer(password).encryption_iterations(10);
    writer.mac_iterations(10).write().unwrap()
}

#[test]
fn a_key_is_found_in_any_of_its_forms() {
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    let own = authority.issue("node", &[&node.host.to_string()]);
    let client = authority.client(None);

    let untidy = format!(
        "\u{feff}Bag Attributes\n{}\n\n{}{}",
        authority.pem(),
        own.certificate,
        own.key
    );
    replace(&node, "own.pem", untidy.replace('\n', " \r\n"));
    assert!(node.start().serves(&client));

    replace(&node, "own.jks", pkcs12(&own, "'hunter2 #"));
    node.stop().set("ssl.keystore.location=own.jks");
    node.set("ssl.keystore.password='hunter2 #");
    assert!(node.start().serves(&client));

    // As a properties file gives it: without line breaks.
    let prefix = "listener.name.ssl.ssl.keystore";
    node.stop().set(&format!("{prefix}.location="));
    node.set(&format!("{prefix}.key={}", own.key.replace('\n', " ")));
    let chain = own.certificate.replace('\n', "");
    node.set(&format!("{prefix}.certificate.chain={chain}"));
    assert!(node.start().serves(&client));
}

#[test]
fn an_intermediate_is_sent_along_and_its_expiry_counts() {
    let root = Authority::new("root");
    let mut node = secured(&root);
    let mut middle = request("middle", &[]);
    middle.not_after = date_time_ymd(2100, 1, 1);
    let middle = root.delegate(middle);
    let own = middle.issue("node", &[&node.host.to_string()]);
    replace(&node, "own.pem", root.pem() + &middle.pem() + &own.bundle());
    assert!(node.start().serves(&root.client(None)));
    assert_eq!(
        node.metric("bobbin_tls_certificate_expiry"),
        4_102_444_800.0
    );
}

#[test]
fn a_store_that_cannot_work_stops_the_start_with_the_cause() {
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    let (own, other) = (authority.issue("a", &[]), authority.issue("b", &[]));
    let dated = |from, to| {
        let mut own = request("a", &[]);
        (own.not_before, own.not_after) = (date_time_ymd(from, 1, 1), date_time_ymd(to, 1, 1));
        authority.sign(&own).bundle().into_bytes()
    };
    let join = |parts: [&str; 2]| parts.concat().into_bytes();
    node.set("ssl.keystore.password=hunter2");
    for (content, words) in [
        (join([&own.key, &other.certificate]), "does not match"),
        (join([&own.key, ""]), "no certificate"),
        (join([&own.certificate, ""]), "no private key"),
        (join([&own.bundle(), &other.key]), "2 private keys"),
        (join([&own.certificate, &own.key[..99]]), "cut short"),
        (
            dated(2000, 2001),
            "\"CN=a\" expired on 2001-01-01T00:00:00Z",
        ),
        (dated(2998, 2999), "not valid before 2998"),
        (pkcs12(&own, "other"), "ssl.keystore.password does not open"),
        (b"junk".into(), "neither PEM nor"),
        (
            vec![0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2],
            "keytool -importkeystore -srckeystore 'own.pem'",
        ),
    ] {
        replace(&node, "own.pem", content);
        let refusal = node.refusal();
        assert!(refusal.contains(words), "{refusal}");
        assert!(refusal.contains("listener SSL: ssl.keystore.location: \"own.pem\""));
        assert!(!node.log().contains("hunter2"));
    }
    replace(&node, "own.pem", own.bundle());
    node.set("ssl.client.auth=required");
    for (setting, words) in [
        ("ssl.truststore.location=", "ssl.client.auth needs it"),
        ("ssl.truststore.location=.", "not a regular file"),
        ("ssl.keystore.location=missing", "No such file"),
        ("ssl.principal.mapping.rules=RULE:(/x/", "rule 1"),
        (
            "listener.name.sll.ssl.client.auth=required",
            "no TLS listener",
        ),
    ] {
        let refusal = node.set(setting).refusal();
        assert!(refusal.contains(words), "{refusal}");
    }
}
