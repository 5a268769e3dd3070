//! Why TLS settings were not accepted.

/// It names the setting, the cause and where there is one the remedy, and never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct TlsError {
    pub key: &'static str,
    pub problem: String,
}

impl TlsError {
    pub(super) fn new(key: &'static str, problem: impl ToString) -> Self {
        let problem = problem.to_string();
        Self { key, problem }
    }
}
