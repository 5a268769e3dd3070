//! New certificates without a restart.

use kafka_protocol::messages::DescribeConfigsRequest;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use rcgen::date_time_ymd;

use super::{replace, secured};
use crate::certificates::{Authority, request};
use crate::eventually;

const EXPIRY: &str = r#"bobbin_tls_certificate_expiry_timestamp_seconds{listener="SSL"}"#;
const NODE: (i8, &str) = (4, "1");

#[test]
fn a_changed_file_is_taken_up_and_a_bad_one_leaves_the_old_certificate() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let mut node = secured(&old);
    let host = node.start().host.to_string();
    let mut established = node.tls_client(&old.client(None));
    assert!(established.is_answered());

    let mut renewal = request("node", &[&host]);
    renewal.not_after = date_time_ymd(2100, 1, 1);
    let mut own = new.sign(&renewal);
    let key = std::mem::replace(&mut own.key, new.issue("other", &[]).key);
    replace(&node, "own.pem", own.bundle());
    node.await_log("Listener SSL keeps its old certificate");
    assert!(node.log().contains("does not match") && node.serves(&old.client(None)));
    assert_eq!(node.metric("bobbin_tls_reload_failing"), 1.0);

    own.key = key;
    replace(&node, "own.pem", own.bundle());
    eventually("it is reloaded", || node.metric(EXPIRY) == 4_102_444_800.0);
    assert!(node.serves(&new.client(None)) && !node.serves(&old.client(None)));
    assert_eq!(node.metric("bobbin_tls_reload_failing"), 0.0);
    assert!(established.is_answered());
}

#[test]
fn a_store_that_an_operator_sets_is_tried_first_and_its_secrets_stay_hidden() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let mut node = secured(&old);
    let host = node.start().host.to_string();
    let mut admin = node.client(0);
    let location = "listener.name.ssl.ssl.keystore.location";
    for (own, words) in [
        (new.issue("other", &[&host]), "ssl.allow.dn.changes"),
        (new.issue("node", &["other"]), "ssl.allow.san.changes"),
    ] {
        replace(&node, "next.pem", own.bundle());
        let refusal = admin.alter(NODE, location, Some("next.pem")).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
    let refusal = admin
        .alter((4, ""), location, Some("next.pem"))
        .unwrap_err();
    assert!(refusal.contains("one node at a time"), "{refusal}");
    let misspelt = "listener.name.sll.ssl.keystore.location";
    let refusal = admin.alter(NODE, misspelt, Some("next.pem")).unwrap_err();
    assert!(refusal.contains("no TLS listener SLL"), "{refusal}");
    assert!(node.serves(&old.client(None)));

    admin.set((8, "1"), "root", "TRACE");
    let password = "listener.name.ssl.ssl.key.password";
    admin.set(NODE, password, "hunter2");
    replace(
        &node,
        "next.pem",
        new.issue("node", &[&host, "more"]).bundle(),
    );
    admin.set(NODE, location, "next.pem");
    eventually("it is reloaded", || node.serves(&new.client(None)));

    let resource = DescribeConfigsResource::default()
        .with_resource_type(NODE.0)
        .with_resource_name(NODE.1.into())
        .with_configuration_keys(None);
    let all = DescribeConfigsRequest::default()
        .with_resources(vec![resource])
        .with_include_synonyms(true);
    let described = admin.call(&all, 4).results.remove(0).configs;
    let secret = described.iter().find(|c| &*c.name == password).unwrap();
    assert!(secret.is_sensitive && secret.value.is_none() && secret.config_source == 2);
    assert!(!format!("{described:?}").contains("hunter2") && !node.log().contains("hunter2"));

    node.kill().start();
    eventually("it outlasts a restart", || node.serves(&new.client(None)));
}
