use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::metadata::Record;
use crate::security::Principal;
use Operation::*;

const AUTHORIZER: (&str, &str) = (
    "authorizer.class.name",
    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
);

fn config(settings: &[(&str, &str)]) -> Config {
    Config::from_pairs([&[AUTHORIZER], settings].concat()).unwrap()
}

fn user(name: &str, host: &str) -> Identity {
    Identity {
        principal: Principal::user(name),
        host: host.parse().unwrap(),
    }
}

/// A topic's, from `allow|deny USER HOST OPERATION NAME`. A name that ends in `+` is a prefix.
fn acl(line: &str) -> Acl {
    let [permission, user, host, operation, name] = line.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{line}");
    };
    let mut operations = Operation::VARIANTS.iter();
    Acl {
        resource_type: ResourceType::Topic,
        pattern_type: PatternType::VARIANTS[usize::from(name.ends_with('+'))],
        name: name.trim_end_matches('+').into(),
        principal: format!("User:{user}").into(),
        host: host.into(),
        operation: *operations.find(|o| format!("{o:?}") == operation).unwrap(),
        permission: Permission::VARIANTS[usize::from(permission == "allow")],
    }
}

fn image(acls: impl IntoIterator<Item = Acl>) -> Image {
    let mut image = Image::default();
    for acl in acls {
        image.apply(Record::AclCreated(acl.into())).unwrap();
    }
    image
}

/// What Ann may do with the topic `orders`.
fn permitted(config: &Config, lines: &[&str]) -> Vec<Operation> {
    let (image, ann) = (image(lines.iter().map(|l| acl(l))), user("ann", "10.1.2.3"));
    let is_allowed = |&o: &Operation| allows(config, &image, &ann, o, Resource::Topic("orders"));
    let operations = [Read, Write, Create, Describe, DescribeConfigs];
    operations.into_iter().filter(is_allowed).collect()
}

#[test]
fn an_allowance_implies_describing_and_a_denial_does_not() {
    let config = config(&[]);
    let cases: &[(&[&str], &[Operation])] = &[
        (&["allow ann * Read orders"], &[Read, Describe]),
        (&["allow ann * Create orders"], &[Create]),
        (&["allow ann * AlterConfigs orders"], &[DescribeConfigs]),
        (&["allow * * Read *", "deny ann * Read o+"], &[Describe]),
        (&["allow ann * Read orders", "deny * * Describe *"], &[Read]),
        (&["allow ann * All orders", "deny ann * All orders+"], &[]),
    ];
    for (lines, expected) in cases {
        assert_eq!(permitted(&config, lines), *expected, "{lines:?}");
    }
}

#[test]
fn a_resource_is_open_to_everyone_only_while_no_acl_takes_it_in() {
    let config = config(&[("allow.everyone.if.no.acl.found", "true")]);
    let others = ["deny ann * All order", "deny ann * All orders2+"];
    assert_eq!(permitted(&config, &others).len(), 5);
    for name in ["orders", "or+", "*"] {
        assert_eq!(permitted(&config, &[&format!("deny bo * Read {name}")]), []);
    }
}

#[test]
fn no_denial_holds_for_a_super_user_or_without_an_authorizer() {
    let off = Config::from_pairs([("node.id", "1")]).unwrap();
    for config in [config(&[("super.users", "User:bo ; User:ann;")]), off] {
        assert_eq!(permitted(&config, &["deny ann * All *"]).len(), 5);
    }
}

#[test]
fn a_host_is_an_address_in_any_spelling_or_a_range() {
    let cases = [
        ("10.1.2.3", "10.1.2.3", true),
        ("10.1.2.3", "::ffff:10.1.2.3", true),
        ("10.1.2.3", "10.1.2.30", false),
        ("0:0:0:0:0:0:0:1", "::1", true),
        ("10.1.2.0/23", "10.1.3.255", true),
        ("10.1.2.0/23", "10.1.4.0", false),
        ("10.1.2.3/32", "10.1.2.3", true),
        ("0.0.0.0/0", "200.0.0.1", true),
        ("0.0.0.0/0", "::1", false),
        ("2001:db8::/32", "2001:db8:ffff::1", true),
        ("2001:db8::/32", "2001:db9::", false),
    ];
    for (hosts, host, expected) in cases {
        let found = Hosts::parse(hosts).unwrap().contains(host.parse().unwrap());
        assert_eq!(found, expected, "{host} in {hosts}");
    }
    for text in ["localhost", "10.0.0.0/33", "10.0.0.0/", "::/129"] {
        assert!(Hosts::parse(text).is_none(), "{text}");
    }
}

#[test]
fn super_users_that_nobody_could_be_stop_the_start() {
    let cases = [
        ("admin", "like User:alice"),
        ("user:admin", "like User:alice"),
        ("User: admin", "space"),
        ("User:*", "nobody"),
        ("User:a, User:b", "semicolons"),
    ];
    for (users, cause) in cases {
        let error = Config::from_pairs([AUTHORIZER, ("super.users", users)]).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    config(&[("super.users", "User:CN=a b,OU=c")]);
}

#[test]
fn acls_outlast_a_snapshot_and_changed_ones_are_at_another_address() {
    let mut image = image(["allow ann * Read a", "deny bo ::1 All b+"].map(acl));
    let mut rebuilt = Image::default();
    let records = image.to_records().into_iter();
    records.for_each(|record| rebuilt.apply(record).unwrap());
    assert_eq!((&rebuilt, rebuilt.acls().count()), (&image, 2));

    let before = Arc::downgrade(image.acls());
    let deletion = Record::AclDeleted(acl("allow ann * Read a").into());
    image.apply(deletion).unwrap();
    assert_ne!(before.as_ptr(), Arc::as_ptr(image.acls()));
    assert_eq!(image.acls().of_principal("User:ann").count(), 0);
}

#[test]
fn a_record_with_a_nameless_acl_is_refused() {
    let record = Record::AclCreated(acl("allow ann * Read +").into());
    assert!(Image::default().apply(record).is_err());
}

fn any_acl() -> impl Strategy<Value = Acl> {
    let line = "(allow|allow|deny) (ann|bo|\\*) (\\*|10\\.1\\.2\\.[34]) (All|Write|Read) \
        ([aéè]{1,3}\\+?|[aéè]{2,3}\\+|[aéè]{3}|\\*\\+?)";
    let kinds = select(&[ResourceType::Topic, ResourceType::Group][..]);
    (line, kinds).prop_map(|(line, resource_type)| Acl {
        resource_type,
        ..acl(&line)
    })
}

/// Whether Ann may write, by a look at every ACL.
fn by_scan(acls: &[Acl], topic: &str) -> bool {
    let own = acls.iter().filter(|acl| {
        let covers = match acl.pattern_type {
            PatternType::Literal => [topic, "*"].contains(&&*acl.name),
            PatternType::Prefixed => topic.starts_with(&*acl.name),
        };
        covers
            && acl.resource_type == ResourceType::Topic
            && acl.operation != Read
            && *acl.principal != *"User:bo"
            && *acl.host != *"10.1.2.4"
    });
    own.map(|acl| acl.permission).min() == Some(Permission::Allow)
}

#[test]
fn lookups_agree_with_a_look_at_every_acl() {
    let (config, ann) = (config(&[]), user("ann", "10.1.2.3"));
    let settings = ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    proptest!(settings, |(acls in prop::collection::vec(any_acl(), 0..60))| {
        let image = image(acls.clone());
        let subject = Subject::new(&config, image.acls(), &ann).unwrap();
        let names = acls.iter().map(|acl| &acl.name);
        let names = names.flat_map(|name| ["", "a", "è", "z"].map(|end| format!("{name}{end}")));
        let mut some = false;
        for name in names {
            let expected = by_scan(&acls, &name);
            prop_assert_eq!(subject.rights(Resource::Topic(&name)).has(Write), expected, "{}", name);
            some |= expected;
        }
        prop_assert_eq!(subject.may_write_to_some_topic(), some || by_scan(&acls, "z"));
    });
}
