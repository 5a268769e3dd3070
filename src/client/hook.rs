//! Calls into an application's own code.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::BoxError;

/// Tells whether `code` ended well. A failure or a panic is logged, and goes no further.
pub(super) fn survive(who: &str, code: impl FnOnce() -> Result<(), BoxError>) -> bool {
    let outcome = catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|_| Err("a panic".into()));
    let logged = outcome.inspect_err(|cause| tracing::warn!("{who} failed: {cause}"));
    logged.is_ok()
}
