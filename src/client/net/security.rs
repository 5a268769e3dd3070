//! Whether connections are encrypted, and what they log in with.

use std::sync::Arc;

use crate::{
    client::{Config, ConfigError},
    security::{sasl::Credentials, tls},
};

/// What fetches tokens from an endpoint in Java. This client has the same built in.
const TOKEN_HANDLER: &str =
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler";

#[derive(Debug)]
pub struct Security {
    pub tls: Option<Arc<rustls::ClientConfig>>,
    pub credentials: Option<Credentials>,
}

impl Security {
    pub(super) fn read(config: &Config) -> Result<Self, ConfigError> {
        let protocols = [
            ("PLAINTEXT", (false, false)),
            ("SSL", (true, false)),
            ("SASL_PLAINTEXT", (false, true)),
            ("SASL_SSL", (true, true)),
        ];
        let (has_tls, has_sasl) = config.choice("security.protocol", (false, false), &protocols)?;
        check_implied(config)?;
        let get = |key: &str| config.get(key).map(str::to_owned);
        let unusable = |cause: &dyn std::error::Error| ConfigError::Unusable(cause.to_string());
        let tls = has_tls.then(|| tls::client_config(&get).map_err(|cause| unusable(&cause)));
        let credentials = has_sasl.then(|| {
            const KEY: &str = "sasl.mechanism";
            let mechanism = config.get(KEY).ok_or(ConfigError::Missing(KEY))?;
            Credentials::from_properties(mechanism, &get).map_err(|cause| unusable(&cause))
        });
        Ok(Self {
            tls: tls.transpose()?,
            credentials: credentials.transpose()?,
        })
    }
}

/// Files for Java name these. They may only say what holds here anyway.
fn check_implied(config: &Config) -> Result<(), ConfigError> {
    for key in ["ssl.keystore.type", "ssl.truststore.type"] {
        config.choice(key, (), &[("PEM", ()), ("PKCS12", ())])?;
    }
    let handlers = [(TOKEN_HANDLER, ())];
    config.choice("sasl.login.callback.handler.class", (), &handlers)
}
