//! `bobbin users`, and logging in with what it has set.

use std::fs;

use serde_json::json;

use crate::node::Node;
use crate::shell::{Run, ended};

const SCRAM_PORT: u16 = 19_094;

fn started() -> Node {
    let mut node = Node::new(1);
    let (plain, host) = (node.address(), node.host);
    node.set(&format!(
        "listeners=PLAINTEXT://{plain},SASL_PLAINTEXT://{host}:{SCRAM_PORT}"
    ))
    .set("sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512")
    .start();
    node
}

fn log_in(node: &Node, bits: u16, password: &str) -> Run {
    let file = node.path("alice.properties");
    let properties = format!(
        "bootstrap.servers={}:{SCRAM_PORT}\r\n\
         security.protocol=sasl_plaintext\r\n\
         sasl.mechanism=SCRAM-SHA-{bits}\r\n\
         sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\r\n\
         \tusername=\"alice\" \\\r\n\
         \tpassword=\"{password}\";\r\n",
        node.host
    );
    fs::write(&file, properties).unwrap();
    crate::shell::bobbin("topics list --command-config").arg(file)
}

#[test]
fn a_password_logs_in_however_its_file_was_saved_and_replaces_the_last() {
    let node = started();
    let file = node.path("password.txt");
    ended(node.run("users set alice").fed(b"first\n"), 0);
    log_in(&node, 256, "first").ok();
    for (saved, password) in [("\u{feff}pä ss\r\n\r\n", "pä ss"), ("last", "last")] {
        fs::write(&file, saved).unwrap();
        node.run("users set alice")
            .arg("--password-file")
            .arg(&file)
            .ok();
        for bits in [256, 512] {
            log_in(&node, bits, password).ok();
            let (_, message) = log_in(&node, bits, "first").ends(1);
            assert!(!message.contains("first"), "{message}");
        }
    }

    for (input, cause) in [
        (&b""[..], "the password is empty"),
        (b"a \n", "ends with a space"),
        (b"a\nb\n", "more than one line"),
        (b"p\xe4ss", "not UTF-8"),
    ] {
        let (_, message) = ended(node.run("users set alice").fed(input), 1);
        assert!(message.contains(cause), "{message}");
    }
    log_in(&node, 512, "last").ok();
}

#[test]
fn passwords_are_listed_and_deleted_only_with_consent() {
    let node = started();
    ended(
        node.run("users set alice --iterations 5000").fed(b"secret"),
        0,
    );
    node.run("users delete alice").fails("add --yes");
    node.run("users delete bob --yes")
        .fails("\"bob\" has no SCRAM password");
    node.run("users delete alice --mechanism scram-sha-256 --yes")
        .ok();
    assert_eq!(
        node.run("users list").json("users"),
        json!([{"user": "alice", "mechanism": "SCRAM-SHA-512", "iterations": 5000}])
    );
    log_in(&node, 256, "secret").ends(1);
    node.run("users delete alice --yes").ok();
    assert_eq!(node.run("users list").rows(), ["user mechanism iterations"]);
}
