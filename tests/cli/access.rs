//! What all commands share: finding the cluster, their output and their status.

use std::fs;

use crate::node::Node;
use crate::shell::{bobbin, node};

#[test]
fn a_properties_file_works_as_people_save_it() {
    let node = node(&[]);
    node.run("topics create t").ok();
    let (path, address) = (node.path("client.properties"), node.address());
    let with_file = |words: &str| bobbin(words).arg("--command-config").arg(&path);
    let clean = format!("bootstrap.servers={address}\nclient.id=me\n");
    let utf16 = "\u{feff}".encode_utf16().chain(clean.encode_utf16());
    for bytes in [
        clean.clone().into_bytes(),
        format!("\u{feff}{}", clean.replace('\n', " \r\n\r\n")).into_bytes(),
        format!("# C:\\users\n  Bootstrap.Servers : \\\n    {address}").into_bytes(),
        utf16.flat_map(u16::to_le_bytes).collect(),
    ] {
        fs::write(&path, bytes).unwrap();
        assert_eq!(with_file("topics list").json("topics")[0]["name"], "t");
    }

    fs::write(&path, format!("{clean}schema.registry.url=hunter2\n")).unwrap();
    let (_, warning) = with_file("topics list").ends(0);
    assert!(
        warning.contains("line 3: \"schema.registry.url\""),
        "{warning}"
    );
    assert!(!warning.contains("hunter2"), "{warning}");

    fs::write(&path, format!("{clean}request.timeout=5\n")).unwrap();
    with_file("topics list").fails("did you mean request.timeout.ms?");

    let elsewhere = Node::new(1).address();
    fs::write(&path, format!("bootstrap.servers={elsewhere}")).unwrap();
    with_file("topics list").fails(&format!(
        "cannot connect to {elsewhere}: Connection refused"
    ));
    with_file(&format!(
        "topics --bootstrap-server {elsewhere},{address} list"
    ))
    .ok();

    fs::remove_file(&path).unwrap();
    with_file("topics list").fails("client.properties\": No such file");
}

#[test]
fn a_closed_pipe_ends_every_listing_quietly() {
    let node = node(&[]);
    node.run("topics create t").ok();
    node.run("groups reset-offsets g --topic t --to-latest --yes")
        .ok();
    for listing in [
        "topics list",
        "topics describe --json",
        "groups list",
        "groups describe",
        "configs describe --topic t --all",
        "cluster status",
    ] {
        node.run(listing).ends_quietly_on_a_closed_pipe();
    }
    bobbin("completions bash").ends_quietly_on_a_closed_pipe();
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let mut run = bobbin("completions bash");
    run.0.stdout(fs::File::create("/dev/full").unwrap());
    run.fails("cannot print: No space left");
}

#[test]
fn completions_know_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish"] {
        let script = bobbin("completions").arg(shell).ok();
        assert!(script.contains("reset-offsets") && script.contains("command-config"));
    }
}

#[test]
fn wrong_arguments_have_status_2_and_name_the_mistake() {
    let unstarted = Node::new(1);
    for (words, cause) in [
        ("topics create t --partitions 0", "0 is not in 1.."),
        (
            "topics create t --config retention.ms",
            "expected KEY=VALUE",
        ),
        ("topics alter t", "--partitions"),
        ("groups reset-offsets g --topic t", "--to-earliest"),
        ("groups reset-offsets g --to-latest", "--all-topics"),
        (
            "groups reset-offsets g --topic t:x --to-latest",
            "orders:0,3",
        ),
        (
            "groups reset-offsets g --topic t --to-datetime 2026-03-01T12:00:00",
            "in UTC",
        ),
        ("configs describe", "--topic"),
        ("configs set --topic t --user u a=b", "cannot be used with"),
        (
            "configs set --topic t --broker 1 a=b",
            "cannot be used with",
        ),
        ("acls add --topic t --operation read", "--principal"),
        ("acls add --principal a --operation read", "--topic"),
        ("acls add --principal a --topic t", "--operation"),
        (
            "acls add --principal a --topic t --operation raed",
            "one of all, read",
        ),
        ("acls delete --yes", "--principal"),
        ("users set u --mechanism md5", "SCRAM-SHA-256"),
    ] {
        let (_, message) = unstarted.run(words).ends(2);
        assert!(message.contains(cause), "{words}: {message}");
    }
}
