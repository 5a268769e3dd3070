//! `bobbin acls`, by a user who is bound by none.

use serde_json::json;

use crate::shell::node;

const AUTHORIZER: &str =
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";

#[test]
fn acls_are_added_found_by_what_they_cover_and_deleted_by_their_exact_name() {
    let node = node(&[AUTHORIZER, "super.users=User:ANONYMOUS"]);
    for terms in [
        "--principal alice --consumer --topic orders --group billing",
        "--principal user:bob --operation WRITE --topic or --prefixed --host 192.0.2.1",
        "--principal User:* --deny --operation alter_configs --topic *",
        "--principal carol --operation ClusterAction --cluster",
    ] {
        node.run(&format!("acls add {terms}")).ok();
    }
    assert_eq!(
        node.run("acls list --topic orders").rows()[1..],
        [
            "topic * literal User:* * alter-configs deny",
            "topic or prefixed User:bob 192.0.2.1 write allow",
            "topic orders literal User:alice * read allow",
            "topic orders literal User:alice * describe allow",
        ]
    );
    assert_eq!(
        node.run("acls list --principal carol").json("acls"),
        json!([{"resource_type": "cluster", "name": "kafka-cluster", "pattern": "literal",
            "principal": "User:carol", "host": "*", "operation": "cluster-action",
            "permission": "allow"}])
    );
    node.run("acls list").ends_quietly_on_a_closed_pipe();

    node.run("acls delete --topic orders")
        .fails("add --yes to delete 2 ACLs");
    node.run("acls delete --topic or --yes")
        .fails("no ACL fits");
    assert_eq!(node.run("acls list").rows().len(), 1 + 7);
    assert!(
        node.run("acls delete --topic orders --yes")
            .ok()
            .ends_with("Deleted 2 ACLs.\n")
    );
    node.run("acls delete --principal alice --operation read --yes")
        .ok();
    assert_eq!(node.run("acls list").rows().len(), 1 + 4);
}

#[test]
fn a_refusal_names_what_was_denied() {
    let node = node(&[AUTHORIZER, "allow.everyone.if.no.acl.found=true"]);
    node.run("topics create t").ok();
    node.run("acls add --principal ANONYMOUS --operation describe --topic t")
        .ok();
    let (_, warning) = node.run("topics describe t").ends(0);
    assert!(
        warning.contains("cannot read the settings of topic \"t\""),
        "{warning}"
    );
    let cause =
        "cannot add partitions to topic \"t\": the broker answered TopicAuthorizationFailed";
    node.run("topics alter t --partitions 9").fails(cause);
}
