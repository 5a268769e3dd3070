//! Where an identity provider's keys and tokens come from: a file, or a URL. Every call blocks.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::Uri;
use ureq::tls::{Certificate, TlsConfig};

/// A longer answer is an error.
const MAX_BYTES: u64 = 1 << 20;

/// A request that takes longer fails.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot use {endpoint}: {cause}")]
pub struct EndpointError {
    endpoint: String,
    cause: String,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Endpoint {
    File(PathBuf),
    Web(Uri),
}

impl Endpoint {
    pub const EXPECTED: &str = "it must be a URL that begins with https://, http:// or file:/";

    pub fn parse(url: &str) -> Option<Self> {
        if let Some(path) = url.strip_prefix("file:") {
            let path = path.strip_prefix("//").unwrap_or(path);
            return Some(Self::File(path.replace("%20", " ").into()));
        }
        let uri: Uri = url.parse().ok()?;
        matches!(uri.scheme_str()?, "http" | "https").then_some(Self::Web(uri))
    }

    /// Without the parts of a URL that may hold a secret.
    pub fn error(&self, cause: impl ToString) -> EndpointError {
        let endpoint = match self {
            Self::File(path) => format!("{path:?}"),
            Self::Web(uri) => {
                let place = uri.authority().map_or("", |place| place.as_str());
                let place = place.rsplit_once('@').map_or(place, |(_, place)| place);
                format!("{place}{}", uri.path())
            }
        };
        let cause = cause.to_string();
        EndpointError { endpoint, cause }
    }

    /// With a `form`, a URL gets a POST with that `Authorization` and those fields.
    pub fn read(&self, form: Option<(&str, &[(&str, &str)])>) -> Result<String, EndpointError> {
        let text = match self {
            Self::File(path) => File::open(path).and_then(read_text),
            Self::Web(uri) => {
                let reply = match form {
                    None => agent(uri).get(uri).call(),
                    Some((authorization, fields)) => (agent(uri).post(uri))
                        .header("Authorization", authorization)
                        .send_form(fields.iter().copied()),
                };
                let reply = reply.map_err(|cause| self.error(cause))?;
                read_text(reply.into_body().into_reader())
            }
        };
        text.map_err(|cause| self.error(cause))
    }
}

fn read_text(source: impl Read) -> io::Result<String> {
    let mut text = String::new();
    if source.take(MAX_BYTES + 1).read_to_string(&mut text)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it has over {MAX_BYTES} bytes")));
    }
    Ok(text.trim_start_matches('\u{feff}').trim().into())
}

/// It trusts the system's certificate authorities, and like Java it ignores proxy variables.
fn agent(uri: &Uri) -> ureq::Agent {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots = roots
        .iter()
        .map(|root| Certificate::from_der(root).to_owned());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(roots.into());
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .https_only(uri.scheme_str() == Some("https"))
        .proxy(None)
        .timeout_global(Some(PATIENCE))
        .build()
        .new_agent()
}
