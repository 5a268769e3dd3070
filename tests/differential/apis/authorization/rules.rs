//! How ACLs combine, as the authorized operations and a pattern's assignment show it.

use std::net::Ipv4Addr;

use bobbin::model::acl::Operation::{All, Alter, Describe, Read, Write};
use bobbin::model::acl::ResourceType::{Group, Topic};
use kafka_protocol::messages::InitProducerIdRequest;

use super::{allow, compare_secured, denied, prefixed};
use crate::apis::groups::Member;
use crate::apis::metadata;
use crate::rig::text;

#[test]
#[ignore = "needs an authorizer"]
fn patterns_hosts_and_denials_combine() {
    compare_secured("acl-rules", |s| {
        let topic = s.create_topic("orders", 1, &[]);
        let (name, start) = (&*topic.name.0, &*s.name("or").0);
        let ann = |operation, name| allow("ann", operation, Topic, name);
        let from = |host| ann(Write, name).with_host(text(host));
        let longer = format!("{name}x");
        #[rustfmt::skip]
        let cases = [
            ("nothing", vec![]),
            ("a literal", vec![ann(Write, name)]),
            ("a literal that is a prefix", vec![ann(Write, start)]),
            ("a prefix", vec![prefixed(ann(Write, start))]),
            ("too long a prefix", vec![prefixed(ann(Write, &longer))]),
            ("the wildcard", vec![ann(All, "*")]),
            ("a star as a prefix", vec![prefixed(ann(All, "*"))]),
            ("another user", vec![allow("bob", All, Topic, name)]),
            ("every user", vec![allow("*", Alter, Topic, name)]),
            ("a group's", vec![allow("ann", All, Group, name)]),
            ("its host", vec![from("127.0.0.5")]),
            ("another host", vec![from("127.0.0.1")]),
            ("its range", vec![from("127.0.0.4/31")]),
            ("another range", vec![from("127.0.0.6/31")]),
            ("a denied range", vec![ann(All, name), denied(from("127.0.0.0/8"))]),
            ("a denied literal", vec![prefixed(ann(Write, name)), denied(ann(Write, name))]),
            ("a denied prefix", vec![ann(Write, name), denied(prefixed(ann(All, start)))]),
            ("a denied wildcard", vec![ann(All, name), denied(ann(Write, "*"))]),
            ("describing denied", vec![ann(Write, name), denied(ann(Describe, name))]),
            ("every user denied", vec![ann(All, name), denied(allow("*", Write, Topic, name))]),
        ];
        for (label, acls) in cases {
            s.grant(&acls);
            s.reconnect_from(Ipv4Addr::new(127, 0, 0, 5));
            s.log_in("ann");
            let request = metadata::look_up(&topic.name);
            s.step(
                label,
                12,
                &request.with_include_topic_authorized_operations(true),
            );
            let idempotent = InitProducerIdRequest::default().with_transactional_id(None);
            let code = s.call(4, &idempotent).error_code;
            s.note(&format!("idempotence with {label}"), code != 31);
            s.become_user("admin");
            s.revoke(&acls);
        }
    });
}

#[test]
#[ignore = "needs an authorizer"]
fn a_pattern_finds_only_the_topics_that_its_member_may_describe() {
    compare_secured("acl-pattern", |s| {
        let (seen, _) = (s.create_topic("a", 2, &[]), s.create_topic("b", 3, &[]));
        let group = s.group("g");
        s.grant(&[
            allow("bob", Describe, Topic, &seen.name),
            allow("bob", Read, Group, &group),
        ]);
        s.become_user("bob");
        let mut member = Member::new(&group, "m");
        let request = (member
            .full_beat(&seen, &[])
            .with_subscribed_topic_names(None))
        .with_subscribed_topic_regex(Some(s.name(".").0));
        let assignment = s.until_assigned(&mut member, request, 2).assignment;
        let found = assignment.unwrap().topic_partitions;
        s.note(
            "its topics",
            Vec::from_iter(found.iter().map(|t| t.topic_id == seen.id)),
        );
    });
}
