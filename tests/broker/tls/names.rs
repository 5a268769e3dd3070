//! Whose certificate is accepted, and which principal it gives.

use std::net::TcpStream;
use std::sync::Arc;

use bobbin::security::tls::{Certificate, Rules};
use kafka_protocol::messages::DescribeAclsRequest;
use rcgen::{BasicConstraints, DnType, DnValue, IsCa, Issuer, KeyPair, date_time_ymd};
use rustls::pki_types::pem::PemObject;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection};

use super::{TLS_PORT, replace, secured};
use crate::certificates::{Authority, Credential, client_with, request};

#[test]
fn a_required_certificate_must_be_trusted_valid_and_mapped() {
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    let (key, mut own_issuer) = (KeyPair::generate().unwrap(), request("pinned", &[]));
    own_issuer.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let pinned = Credential {
        certificate: own_issuer.self_signed(&key).unwrap().pem(),
        key: key.serialize_pem(),
    };
    replace(&node, "trusted.pem", authority.pem() + &pinned.certificate);
    node.set("ssl.principal.mapping.rules=RULE:^CN=([a-z]+)$/$1/");
    node.set("listener.name.SSL.ssl.client.auth=required")
        .start();
    let serves = |own: &Credential| node.serves(&authority.client(Some(own)));
    assert!(serves(&authority.issue("alice", &[])));
    assert!(serves(&pinned));

    assert!(!node.serves(&authority.client(None)));
    node.await_log("ssl.client.auth is required");
    assert!(!serves(&Authority::new("other").issue("alice", &[])));
    node.await_log("The trust store here lacks an authority");
    assert!(!serves(&Authority::new("authority").issue("alice", &[])));
    assert!(!serves(&authority.issue("R2\nD2", &[])));
    node.await_log(r#"none of ssl.principal.mapping.rules applies to "CN=R2\nD2""#);
}

#[test]
fn a_certificate_counts_only_with_its_key_and_before_its_end() {
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    let (alice, mut old) = (authority.issue("alice", &[]), request("old", &[]));
    old.not_after = date_time_ymd(2001, 9, 9);
    let (expired, pinned) = (authority.sign(&old), Authority::new("other").sign(&old));
    replace(&node, "trusted.pem", authority.pem() + &pinned.certificate);
    node.set("ssl.client.auth=required").start();
    for protocol in ["TLSv1.2", "TLSv1.3"] {
        // The client library would refuse to show these.
        let serves = |shown: &Credential, signing: &Credential| {
            let mut settings = authority.settings(None);
            settings.push(("ssl.enabled.protocols", protocol.into()));
            let mut config = ClientConfig::clone(&client_with(&settings));
            let chain = vec![PemObject::from_pem_slice(shown.certificate.as_bytes()).unwrap()];
            let key = PemObject::from_pem_slice(signing.key.as_bytes()).unwrap();
            let key = config.crypto_provider().key_provider.load_private_key(key);
            let own = SingleCertAndKey::from(CertifiedKey::new(chain, key.unwrap()));
            config.client_auth_cert_resolver = Arc::new(own);
            node.serves(&Arc::new(config))
        };
        assert!(serves(&alice, &alice));
        assert!(!serves(&alice, &expired));
        assert!(!serves(&expired, &expired) && !serves(&pinned, &pinned));
    }
}

#[test]
fn a_trusted_certificate_that_is_no_authority_vouches_for_nobody_else() {
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    let (key, own) = (KeyPair::generate().unwrap(), request("pinned", &[]));
    let pinned = Credential {
        certificate: own.self_signed(&key).unwrap().pem(),
        key: key.serialize_pem(),
    };
    let forged = request("admin", &[]).signed_by(&key, &Issuer::from_params(&own, &key));
    let forged = Credential {
        certificate: forged.unwrap().pem(),
        key: key.serialize_pem(),
    };
    replace(&node, "trusted.pem", &pinned.certificate);
    node.set("ssl.client.auth=required").start();
    assert!(node.serves(&authority.client(Some(&pinned))));
    assert!(!node.serves(&authority.client(Some(&forged))));
}

#[test]
fn acls_see_the_mapped_name_and_a_client_without_a_certificate_is_anonymous() {
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    node.set("authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer");
    node.set("ssl.principal.mapping.rules=RULE:^CN=(.*)@example$/$1/L, DEFAULT");
    node.set("super.users=User:alice;User:CN=carol");
    node.set("ssl.client.auth=requested").start();
    let is_super = |name: Option<&str>| {
        let own = name.map(|name| authority.issue(name, &[]));
        let any = DescribeAclsRequest::default()
            .with_resource_type_filter(1)
            .with_pattern_type_filter(1)
            .with_operation(1)
            .with_permission_type(1);
        let mut client = node.tls_client(&authority.client(own.as_ref()));
        client.call(&any, 3).error_code == 0
    };
    assert!(is_super(Some("ALICE@example")) && is_super(Some("carol")));
    assert!(!is_super(Some("alice")) && !is_super(Some("bob@example")) && !is_super(None));
    let stranger = Authority::new("other").issue("alice@example", &[]);
    assert!(!node.serves(&authority.client(Some(&stranger))));
}

#[test]
fn a_server_must_have_the_name_that_was_dialled_unless_that_is_turned_off() {
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    replace(
        &node,
        "own.pem",
        authority.issue("node", &["elsewhere"]).bundle(),
    );
    node.start();
    assert!(!node.serves(&authority.client(None)));
    for (trusted, is_served) in [(&authority, true), (&Authority::new("authority"), false)] {
        let mut settings = trusted.settings(None);
        settings.push(("ssl.endpoint.identification.algorithm", String::new()));
        assert_eq!(node.serves(&client_with(&settings)), is_served);
    }
}

#[test]
fn the_common_name_is_the_hosts_only_without_a_dns_name() {
    let authority = Authority::new("authority");
    let mut node = secured(&authority);
    for (name, hosts, is_served) in [
        ("*.Example.test", &[][..], true),
        ("node.example.test", &["10.0.0.1"], true),
        ("*.test", &[], false),
        ("node.example.test", &["elsewhere"], false),
    ] {
        replace(&node, "own.pem", authority.issue(name, hosts).bundle());
        let mut socket = TcpStream::connect((node.start().host, TLS_PORT)).unwrap();
        let dialled = "node.example.test".try_into().unwrap();
        let mut session = ClientConnection::new(authority.client(None), dialled).unwrap();
        assert_eq!(
            session.complete_io(&mut socket).is_ok(),
            is_served,
            "{name}"
        );
        node.kill();
    }
}

#[test]
fn a_subject_is_printed_as_java_prints_it() {
    let mut own = request(" Doe, J+R = #1; \"x\" <é>\\ ", &[]);
    let name = &mut own.distinguished_name;
    let email = DnValue::Ia5String("a@b".try_into().unwrap());
    name.push(DnType::from_oid(&[1, 2, 840, 113549, 1, 9, 1]), email);
    name.push(DnType::StateOrProvinceName, "Loom");
    name.push(DnType::from_oid(&[0, 9, 2342, 19200300, 100, 1, 25]), "org");
    own.not_after = date_time_ymd(2001, 9, 9);
    let der = own.self_signed(&KeyPair::generate().unwrap()).unwrap();
    let certificate = Certificate::parse(der.der()).unwrap();
    let expected = r#"DC=org,ST=Loom,1.2.840.113549.1.9.1=#1603614062,CN=\ Doe\, J\+R \= \#1\; \"x\" \<é\>\\\ "#;
    assert_eq!(certificate.subject(), expected);
    assert_eq!(certificate.expiry(), 999_993_600);
}

#[test]
fn the_first_rule_that_matches_the_whole_subject_gives_the_name() {
    let subject = "CN=Ada/L,OU=Looms,O=Mill";
    for (rules, expected) in [
        ("DEFAULT", Some(subject)),
        (r"RULE:^CN=(.*?),OU=(.*?),.*$/$1@$2/U", Some("ADA/L@LOOMS")),
        (
            r"RULE:CN=(\w+)/$1/, RULE:CN=(\w+)\/L,.*/$1\/x/L",
            Some("ada/x"),
        ),
        (
            r"RULE:.*OU=(?<unit>\w{1,9}),.*/${unit}$10$2/",
            Some("LoomsLooms0$2"),
        ),
        (r"RULE:(.*)/$1!/", Some("CN=Ada/L,OU=Looms,O=Mill!!")),
        (r"RULE:^O=(.*)$/$1/,", None),
    ] {
        let name = Rules::parse(rules).unwrap().name(subject);
        assert_eq!(name.as_deref(), expected, "{rules}");
    }
    for bad in [
        "default",
        "RULE:a/b",
        "RULE:a/b/X",
        "RULE:(?=a)/b/",
        "RULE:a/${b}/",
    ] {
        let error = Rules::parse(&format!("DEFAULT,{bad}")).unwrap_err();
        assert!(error.to_string().contains("rule 2"), "{error}");
    }
}
