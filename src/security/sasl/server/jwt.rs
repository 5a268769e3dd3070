//! Whether a bearer token is a JWT of the expected provider, for this cluster, and in force.

use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::Validation;
use jsonwebtoken::errors::ErrorKind;
use serde_json::Value;

use super::jwks::KeySet;
use crate::model::Timestamp;

/// A token that claims a longer life gets this one.
const MAX_LIFE_SECONDS: f64 = u32::MAX as f64;

/// None holds text from the token.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum BadToken {
    #[error("the token is not a JWT that is signed with RSA, ES256, ES384 or Ed25519")]
    Form,
    #[error("the token's key is not in the JWKS")]
    UnknownKey,
    #[error("the token's signature is wrong")]
    Signature,
    #[error("the token's issuer is not sasl.oauthbearer.expected.issuer")]
    Issuer,
    #[error("the token's audience is not in sasl.oauthbearer.expected.audience")]
    Audience,
    #[error("the token has expired")]
    Expired,
    #[error("the token is not valid yet")]
    Early,
    #[error("the token lacks the claim {0}")]
    Lacks(String),
}

pub(super) struct Tokens {
    pub keys: Arc<KeySet>,
    /// `None` accepts any.
    pub issuer: Option<String>,
    /// Empty accepts any.
    pub audiences: Vec<String>,
    pub clock_skew: Duration,
    pub subject_claim: String,
}

impl Tokens {
    /// The user's name, and how long the token lasts.
    pub fn check(&self, token: &str, now: Timestamp) -> Result<(String, Duration), BadToken> {
        let claims = self.verify(token)?;
        if (self.issuer.as_deref()).is_some_and(|issuer| claims["iss"] != issuer) {
            return Err(BadToken::Issuer);
        }
        let one = std::slice::from_ref(&claims["aud"]);
        let named = claims["aud"].as_array().map_or(one, Vec::as_slice);
        let is_ours = |audience: &Value| self.audiences.iter().any(|ours| audience == ours);
        if !self.audiences.is_empty() && !named.iter().any(is_ours) {
            return Err(BadToken::Audience);
        }
        let (now, skew) = (now.0 as f64 / 1000.0, self.clock_skew.as_secs_f64());
        let start = claims.get("nbf").map_or(Some(now), Value::as_f64);
        if start.is_none_or(|start| start > now + skew) {
            return Err(BadToken::Early);
        }
        let end = claims["exp"].as_f64();
        let left = end.ok_or_else(|| BadToken::Lacks("exp".into()))? - now;
        let left = if left > 0.0 { left } else { left + skew };
        if left <= 0.0 {
            return Err(BadToken::Expired);
        }
        let left = Duration::from_secs_f64(left.min(MAX_LIFE_SECONDS));
        Ok((self.subject(&claims)?, left))
    }

    pub fn subject(&self, claims: &Value) -> Result<String, BadToken> {
        let name = claims[&self.subject_claim].as_str().map(str::trim);
        (name.filter(|name| !name.is_empty()).map(String::from))
            .ok_or_else(|| BadToken::Lacks(self.subject_claim.clone()))
    }

    /// The library has no algorithm `none`, and the set has no key for HMAC.
    fn verify(&self, token: &str) -> Result<Value, BadToken> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| BadToken::Form)?;
        let key = self.keys.find(header.kid.as_deref(), header.alg);
        // Its checks of the claims would read the machine's clock.
        let mut only_signature = Validation::new(header.alg);
        only_signature.required_spec_claims.clear();
        only_signature.validate_exp = false;
        only_signature.validate_aud = false;
        match jsonwebtoken::decode(token, &key.ok_or(BadToken::UnknownKey)?, &only_signature) {
            Ok(verified) => Ok(verified.claims),
            Err(error) if matches!(error.kind(), ErrorKind::InvalidSignature) => {
                Err(BadToken::Signature)
            }
            Err(_) => Err(BadToken::Form),
        }
    }
}
