//! AlterUserScramCredentials, v0. The client has hashed the password, and only keys that are
//! derived from that hash leave this node.

use indexmap::{IndexMap, IndexSet};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::access::Refuse;
use super::cluster::{Cluster, Refusal};
use crate::controller::{UserChange, UserError};
use crate::security::sasl::scram::Hash;
use crate::security::sasl::server::{Unacceptable, check_name, credential};

pub async fn handle(
    cluster: &Cluster,
    request: AlterUserScramCredentialsRequest,
    _version: i16,
) -> AlterUserScramCredentialsResponse {
    let deletions = (request.deletions.iter()).map(|old| (&old.name, old.mechanism, None));
    let upsertions = (request.upsertions.iter()).map(|new| (&new.name, new.mechanism, Some(new)));
    let mut planned = IndexMap::<&StrBytes, Result<UserChange, Refusal>>::new();
    for (name, mechanism, upsertion) in deletions.chain(upsertions) {
        let plan = match planned.get(name) {
            None => plan(name, mechanism, upsertion),
            Some(Err(_)) => continue,
            Some(Ok(_)) => Err(Refusal::new(
                ResponseError::DuplicateResource,
                "A request may alter only one credential of a user.",
            )),
        };
        planned.insert(name, plan);
    }
    let changes = planned.values().flatten().cloned().collect();
    let mut decided = (cluster.controller.alter_users(changes).await).map(Vec::into_iter);
    let conclude = |(name, plan): (&StrBytes, Result<_, Refusal>)| {
        let outcome = plan.and_then(|_| {
            let outcomes = decided.as_mut().map_err(|unanswered| *unanswered)?;
            Ok(outcomes.next().expect("one for each change")?)
        });
        result(name, outcome)
    };
    AlterUserScramCredentialsResponse::default()
        .with_results(planned.into_iter().map(conclude).collect())
}

impl Refuse for AlterUserScramCredentialsRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> AlterUserScramCredentialsResponse {
        let deleted = self.deletions.iter().map(|old| &old.name);
        let names =
            IndexSet::<_>::from_iter(deleted.chain(self.upsertions.iter().map(|new| &new.name)));
        let results = (names.into_iter()).map(|name| result(name, Err(refusal.clone())));
        AlterUserScramCredentialsResponse::default().with_results(results.collect())
    }
}

fn result(name: &StrBytes, outcome: Result<(), Refusal>) -> AlterUserScramCredentialsResult {
    let (code, message) = Refusal::fields(outcome);
    AlterUserScramCredentialsResult::default()
        .with_user(name.clone())
        .with_error_code(code)
        .with_error_message(message)
}

fn plan(
    name: &str,
    mechanism: i8,
    upsertion: Option<&ScramCredentialUpsertion>,
) -> Result<UserChange, Refusal> {
    check_name(name)?;
    let hash = Hash::from_code(mechanism).ok_or_else(|| {
        let message = "The mechanisms are SCRAM-SHA-256 and SCRAM-SHA-512.";
        Refusal::new(ResponseError::UnsupportedSaslMechanism, message)
    })?;
    let derive = |new: &ScramCredentialUpsertion| {
        let iterations = new.iterations.try_into().unwrap_or(0);
        credential(hash, &new.salt, iterations, &new.salted_password)
    };
    Ok(UserChange {
        name: name.into(),
        mechanism,
        credential: upsertion.map(derive).transpose()?,
    })
}

impl From<Unacceptable> for Refusal {
    fn from(error: Unacceptable) -> Self {
        Self::new(ResponseError::UnacceptableCredential, error)
    }
}

impl From<UserError> for Refusal {
    fn from(error: UserError) -> Self {
        let code = match error {
            UserError::Unknown => ResponseError::ResourceNotFound,
            UserError::TooMany => ResponseError::PolicyViolation,
        };
        Self::new(code, error)
    }
}
