//! DescribeUserScramCredentials, v0. It tells mechanisms and iterations, and nothing else.

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kafka_protocol::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::access::Refuse;
use super::cluster::{Cluster, Refusal};
use crate::metadata::{Credential, User};

pub async fn handle(
    cluster: &Cluster,
    request: DescribeUserScramCredentialsRequest,
    _version: i16,
) -> DescribeUserScramCredentialsResponse {
    let image = cluster.controller.image();
    let exists = |user: &User| !user.credentials.is_empty();
    let mut asked = IndexMap::<StrBytes, usize>::new();
    for user in request.users.unwrap_or_default() {
        *asked.entry(user.name).or_default() += 1;
    }
    if asked.is_empty() {
        let all = image.users().iter().filter(|(_, user)| exists(user));
        asked.extend(all.map(|(name, _)| (name.clone().into(), 1)));
    }
    let describe = |(name, times): (StrBytes, usize)| {
        let user = image.users().get(&name).filter(|user| exists(user));
        let result = DescribeUserScramCredentialsResult::default().with_user(name);
        let Refusal { code, message } = match user {
            _ if times > 1 => Refusal::new(
                ResponseError::DuplicateResource,
                "The request names this user more than once.",
            ),
            None => Refusal::new(ResponseError::ResourceNotFound, "No user has this name."),
            Some(user) => {
                return result.with_credential_infos(user.credentials.iter().map(info).collect());
            }
        };
        (result.with_error_code(code)).with_error_message(Some(message))
    };
    DescribeUserScramCredentialsResponse::default()
        .with_results(asked.into_iter().map(describe).collect())
}

impl Refuse for DescribeUserScramCredentialsRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> DescribeUserScramCredentialsResponse {
        // As in Kafka, there is one for each user, and without its name.
        let result = DescribeUserScramCredentialsResult::default().with_error_code(refusal.code);
        DescribeUserScramCredentialsResponse::default()
            .with_error_code(refusal.code)
            .with_error_message(Some(refusal.message))
            .with_results(vec![result; self.users.map_or(0, |users| users.len())])
    }
}

fn info((&mechanism, credential): (&i8, &Credential)) -> CredentialInfo {
    CredentialInfo::default()
        .with_mechanism(mechanism)
        .with_iterations(credential.iterations as i32)
}
