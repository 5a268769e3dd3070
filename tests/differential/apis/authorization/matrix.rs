//! Every API, as a user with no rights, with each single right, and with those that count only
//! together. Each API goes at its oldest and its newest version, or with `ALL_VERSIONS=1` at all.
//!
//! The rights are on the names that begin with `own`. Where a request can name several resources,
//! it also names another.

use std::collections::BTreeSet;

use bobbin::model::acl::Operation::{self, *};
use bobbin::model::acl::ResourceType::{self, Cluster, Group, TransactionalId};
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse, GroupId};
use kafka_protocol::protocol::Request;

use super::{admin, allow, clients, compare_secured, prefixed};
use crate::apis::groups::{Member, commit};
use crate::apis::{api_versions, offset_fetch, produce};
use crate::rig::{Normalise, Session, Topic, Writer, versions};

const TOPIC: ResourceType = ResourceType::Topic;

/// They come before any user is known.
const UNGUARDED: [&str; 3] = ["ApiVersions", "SaslHandshake", "SaslAuthenticate"];

fn users() -> Vec<Vec<(ResourceType, Operation)>> {
    #[rustfmt::skip]
    let singles: [(_, &[_]); 4] = [
        (TOPIC, &[All, Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]),
        (Group, &[All, Read, Delete, Describe, DescribeConfigs, AlterConfigs]),
        (TransactionalId, &[All, Write, Describe, TwoPhaseCommit]),
        (Cluster, &[
            All, Create, Delete, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs,
            IdempotentWrite,
        ]),
    ];
    let singles = singles.map(|(kind, all)| all.iter().map(move |&one| vec![(kind, one)]));
    let together = [
        vec![(TOPIC, Describe), (TOPIC, Create)],
        vec![(TOPIC, Describe), (Cluster, Create)],
        vec![(TOPIC, DescribeConfigs), (TOPIC, Create)],
        vec![(Group, Read), (TOPIC, Read)],
        vec![(Group, Read), (TOPIC, Describe)],
        vec![(Group, Delete), (TOPIC, Read)],
        vec![(Group, Delete), (TOPIC, Describe)],
        vec![(TransactionalId, Write), (TOPIC, Write)],
        vec![(TransactionalId, Write), (TOPIC, Describe)],
        vec![(TransactionalId, Describe), (TOPIC, Write)],
        vec![(TransactionalId, Write), (Group, Describe)],
        vec![(TransactionalId, Write), (Group, Read)],
        vec![(TransactionalId, Write), (Group, Read), (TOPIC, Read)],
    ];
    let none = std::iter::once(Vec::new());
    (none.chain(singles.into_iter().flatten()).chain(together)).collect()
}

/// What the requests are about. Of each pair, the rights are on the first.
pub struct Scene {
    pub topics: [Topic; 2],
    /// Without members, and with offsets for both topics.
    pub groups: [GroupId; 2],
    /// Of a consumer group, with the first topic.
    pub member: Member,
    /// Each with an open transaction that has both topics.
    pub writers: [Writer; 2],
}

impl Scene {
    fn new(s: &mut Session) -> Self {
        let topics = ["own-topic", "other-topic"].map(|name| s.create_topic(name, 2, &[]));
        let groups = ["own-group", "other-group"].map(|name| s.group(name));
        for topic in &topics {
            s.append(topic, 1, produce::batch(&[1]));
            for group in &groups {
                s.call(8, &commit(group, topic, &[(0, 1)]));
            }
        }
        let writers = ["own-writer", "other-writer"].map(|name| {
            let writer = s.open_writer(name, &topics[0]);
            s.call(3, &writer.add(3, &topics[1].name, &[0]));
            writer
        });
        let member = s.sole_consumer("own-consumers", &topics[0], 2);
        Self {
            topics,
            groups,
            member,
            writers,
        }
    }
}

/// One user's requests.
pub struct Turn<'a> {
    pub s: &'a mut Session,
    pub number: usize,
    pub user: String,
    rights: String,
    served: &'a ApiVersionsResponse,
    asked: BTreeSet<String>,
}

impl Turn<'_> {
    pub fn versions<R: Request>(&self) -> Vec<i16> {
        let served = self
            .served
            .api_keys
            .iter()
            .find(|api| api.api_key == R::KEY);
        let (known, served) = (versions::<R>(), served.expect("the API is served"));
        // Kafka also offers the two-phase commit of InitProducerId v6.
        let last = match ApiKey::try_from(R::KEY) {
            Ok(ApiKey::InitProducerId) => 5,
            _ => served.max_version.min(*known.end()),
        };
        let first = served.min_version.max(*known.start());
        let all = std::env::var_os("ALL_VERSIONS").is_some();
        Vec::from_iter((first..=last).filter(|&v| all || v == first || v == last))
    }

    pub fn ask<R: Request<Response: Normalise>>(&mut self, what: &str, make: impl Fn(i16) -> R) {
        self.ask_and_trim(what, make, |_| {});
    }

    /// `trim` takes out of the reply what other stories or the time of the request may decide.
    pub fn ask_and_trim<R: Request<Response: Normalise>>(
        &mut self,
        what: &str,
        make: impl Fn(i16) -> R,
        trim: impl Fn(&mut R::Response),
    ) {
        for version in self.versions::<R>() {
            self.ask_at(what, version, &make(version), &trim);
        }
    }

    pub fn ask_at<R: Request<Response: Normalise>>(
        &mut self,
        what: &str,
        version: i16,
        request: &R,
        trim: impl Fn(&mut R::Response),
    ) {
        let api = format!("{:?}", ApiKey::try_from(R::KEY).unwrap());
        let mut reply = self.s.call(version, request);
        trim(&mut reply);
        reply.normalise(&mut self.s.aliases);
        let reply = unordered(&mut format!("{reply:#?}").lines());
        let label = format!("{api} v{version} {what} {}", self.rights);
        self.s.note(&label, format_args!("{reply}"));
        self.asked.insert(api);
    }
}

/// Sorts each level of a value's pretty `Debug`, and leaves out the messages. Kafka lists what it
/// denies apart from the rest.
fn unordered(lines: &mut std::str::Lines) -> String {
    let mut items = Vec::new();
    while let Some(line) = lines.next().map(str::trim) {
        if line.starts_with([')', ']', '}']) {
            break;
        }
        let inside = line.ends_with(['(', '[', '{']).then(|| unordered(lines));
        if !line.starts_with("error_message") {
            items.push(format!("{line}\n{}", inside.unwrap_or_default()));
        }
    }
    items.sort();
    items.concat()
}

#[test]
#[ignore = "needs an authorizer"]
fn every_api_asks_for_the_same_rights() {
    compare_secured("rights", |s| {
        let (users, own) = (users(), s.name("own"));
        let acls = users.iter().enumerate().flat_map(|(number, rights)| {
            let (user, own) = (format!("u{number}"), &own);
            rights.iter().map(move |&(kind, operation)| match kind {
                Cluster => allow(&user, operation, kind, "kafka-cluster"),
                _ => prefixed(allow(&user, operation, kind, own)),
            })
        });
        s.grant(&Vec::from_iter(acls));
        let (scene, served) = (Scene::new(s), s.call(3, &api_versions::request()));
        for (number, rights) in users.iter().enumerate() {
            let mut turn = Turn {
                s,
                number,
                user: format!("u{number}"),
                rights: format!("with {rights:?}"),
                served: &served,
                asked: UNGUARDED.map(String::from).into(),
            };
            admin::delete_topics(&mut turn);
            admin::ask_all(&mut turn, &scene);
            clients::ask_all(&mut turn, &scene);

            turn.s.become_user("admin");
            let stored = offset_fetch::fetch(7, &scene.groups[0], None);
            turn.ask_at("after the turn", 7, &stored, |_| {});
            assert_eq!(turn.s.call(1, &scene.member.beat()).error_code, 0);
            for api in bobbin::api::names() {
                assert!(
                    turn.asked.contains(api),
                    "no request tests who may use {api}"
                );
            }
        }
    });
}
