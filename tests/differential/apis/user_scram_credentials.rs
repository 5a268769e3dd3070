//! AlterUserScramCredentials and DescribeUserScramCredentials.

use bobbin::security::sasl::scram::{Hash, salted_password};
use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};

use crate::rig::{Aliases, Normalise, Session, compare, eventually, text};

impl Normalise for AlterUserScramCredentialsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.results.sort_by_key(|result| result.user.clone());
        (self.results.iter_mut()).for_each(|result| result.error_message = None);
    }
}

impl Normalise for DescribeUserScramCredentialsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.error_message = None;
        self.results.sort_by_key(|result| result.user.clone());
        for result in &mut self.results {
            result.error_message = None;
            result.credential_infos.sort_by_key(|info| info.mechanism);
        }
    }
}

/// The password is the name.
pub fn upsertion(name: &str, hash: Hash) -> ScramCredentialUpsertion {
    ScramCredentialUpsertion::default()
        .with_name(text(name))
        .with_mechanism(hash as i8)
        .with_iterations(4096)
        .with_salt("salt".into())
        .with_salted_password(salted_password(hash, name.as_bytes(), b"salt", 4096).into())
}

fn deletion(name: &str, mechanism: i8) -> ScramCredentialDeletion {
    (ScramCredentialDeletion::default().with_name(text(name))).with_mechanism(mechanism)
}

pub fn alter(
    deletions: Vec<ScramCredentialDeletion>,
    upsertions: Vec<ScramCredentialUpsertion>,
) -> AlterUserScramCredentialsRequest {
    AlterUserScramCredentialsRequest::default()
        .with_deletions(deletions)
        .with_upsertions(upsertions)
}

fn describe(names: &[&str]) -> DescribeUserScramCredentialsRequest {
    let user = |name: &&str| UserName::default().with_name(text(name));
    DescribeUserScramCredentialsRequest::default()
        .with_users(Some(names.iter().map(user).collect()))
}

fn await_credentials(s: &mut Session, name: &str, count: usize) {
    eventually("the change shows", || {
        let results = s.call(0, &describe(&[name])).results;
        (results[0].credential_infos.len() == count).then_some(())
    });
}

#[test]
fn a_user_gains_and_loses_credentials() {
    compare("scram-users", |s| {
        let (ann, nobody) = (&*s.name("ann").0, &*s.name("nobody").0);
        s.step("nothing", 0, &alter(vec![], vec![]));
        for hash in [Hash::Sha512, Hash::Sha256] {
            let new = upsertion(ann, hash).with_iterations(8192 * hash as i32);
            s.step("a new credential", 0, &alter(vec![], vec![new]));
        }
        await_credentials(s, ann, 2);
        s.step("two users", 0, &describe(&[ann, nobody]));
        s.step("one twice", 0, &describe(&[ann, ann]));
        for everybody in [describe(&[]), describe(&[]).with_users(None)] {
            let mut all = s.call(0, &everybody);
            all.results.retain(|result| *result.user == *ann);
            s.record("everybody", 0, Some(all));
        }
        for (mechanism, left) in [(1, 1), (1, 1), (2, 0)] {
            let deletions = vec![deletion(ann, mechanism), deletion(nobody, 1)];
            s.step("a deletion", 0, &alter(deletions, vec![]));
            await_credentials(s, ann, left);
            s.step("what is left", 0, &describe(&[ann]));
        }
    });
}

#[test]
fn a_bad_change_is_refused_and_the_others_are_made() {
    compare("scram-refusals", |s| {
        let names = ["good", "few", "many", "odd", "twice", "both"].map(|name| s.name(name).0);
        let [good, few, many, odd, twice, both] = names.each_ref().map(|name| &**name);
        let new = |name| upsertion(name, Hash::Sha256);
        s.call(0, &alter(vec![], vec![new(both)]));
        let upsertions = vec![
            new(good),
            new(""),
            new(few).with_iterations(4095),
            new(many).with_iterations(16_385),
            new(odd).with_mechanism(3),
            new(twice),
            upsertion(twice, Hash::Sha512),
            new(both),
        ];
        s.step("upsertions", 0, &alter(vec![deletion(both, 1)], upsertions));
        let deletions = vec![deletion("", 1), deletion(good, 0)];
        s.step("deletions", 0, &alter(deletions, vec![]));
        await_credentials(s, good, 1);
        s.step("afterwards", 0, &describe(&[few, many, odd, twice, both]));
        let short = new(odd).with_salted_password("short".into());
        let label = "a salted password that no login could match";
        s.step(label, 0, &alter(vec![], vec![short]));
    });
}
