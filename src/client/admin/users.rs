//! The SCRAM credentials that a cluster keeps.

use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest,
    alter_user_scram_credentials_request::{ScramCredentialDeletion, ScramCredentialUpsertion},
};
use serde::Serialize;

use super::{
    Admin,
    calls::{Calls, Fault, Whom, check, coded, only, since, wire},
};
use crate::{
    client::{Error, Pending},
    security::{
        Secret,
        sasl::scram::{self, Hash},
    },
};

coded! {
    /// A user has at most one password for each.
    Scram {
        Sha256 = 1 "SCRAM-SHA-256",
        Sha512 = 2 "SCRAM-SHA-512",
    }
}

/// What a cluster tells of a password.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Credential {
    pub user: String,
    pub mechanism: Scram,
    /// Rounds of hashing. Brokers take 4,096 to 16,384.
    pub iterations: u32,
}

impl Admin {
    /// The credentials of every user, sorted.
    pub fn list_users(&self) -> Pending<Vec<Credential>> {
        let request = DescribeUserScramCredentialsRequest::default().with_users(None);
        self.run(async move |calls| {
            let listed = calls.ask("list the users", Whom::Any, since(0, &request), |reply| {
                check(reply.error_code, &reply.error_message)?;
                let mut all = Vec::new();
                for user in &reply.results {
                    check(user.error_code, &user.error_message)?;
                    for info in &user.credential_infos {
                        all.push(Credential {
                            user: user.user.to_string(),
                            mechanism: Scram::from_code(info.mechanism)?,
                            iterations: (info.iterations.try_into()).or(Err(Fault::Mismatched))?,
                        });
                    }
                }
                all.sort();
                Ok(all)
            });
            listed.await
        })
    }

    /// Creates or replaces a credential. Only a salted hash of the password is sent, but that is
    /// enough to log in with, so the connection should have TLS.
    pub fn set_password(&self, credential: Credential, password: &str) -> Pending<()> {
        let password = Secret::new(password.to_owned());
        self.run(async move |calls| {
            let Credential {
                user,
                mechanism,
                iterations,
            } = credential;
            if !scram::ITERATIONS.contains(&iterations) {
                return Err(Error::Usage("a password takes 4,096 to 16,384 iterations"));
            }
            let hash = match mechanism {
                Scram::Sha256 => Hash::Sha256,
                Scram::Sha512 => Hash::Sha512,
            };
            let salt = scram::new_salt();
            let salted =
                scram::salted_password(hash, password.expose().as_bytes(), &salt, iterations);
            let change = ScramCredentialUpsertion::default()
                .with_name(wire(&user))
                .with_mechanism(mechanism as i8)
                .with_iterations(iterations as i32)
                .with_salt(salt.into())
                .with_salted_password(salted.into());
            let request = AlterUserScramCredentialsRequest::default().with_upsertions(vec![change]);
            (calls.alter_user(&format!("set the password of {user:?}"), &request)).await
        })
    }

    /// Connections that have logged in with it stay open.
    pub fn delete_password(&self, user: &str, mechanism: Scram) -> Pending<()> {
        let change = ScramCredentialDeletion::default()
            .with_name(wire(user))
            .with_mechanism(mechanism as i8);
        let request = AlterUserScramCredentialsRequest::default().with_deletions(vec![change]);
        let action = format!("delete the password of {user:?}");
        self.run(async move |calls| calls.alter_user(&action, &request).await)
    }
}

impl Calls {
    async fn alter_user(
        &self,
        action: &str,
        request: &AlterUserScramCredentialsRequest,
    ) -> Result<(), Error> {
        let altered = self.ask(action, Whom::Controller, since(0, request), |reply| {
            only(reply.results).and_then(|it| check(it.error_code, &it.error_message))
        });
        altered.await
    }
}
