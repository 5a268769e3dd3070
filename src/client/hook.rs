//! Calls into an application's own code.

use std::{
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
};

use super::BoxError;

/// Tells whether `code` ended well. A failure or a panic is logged, and goes no further.
#[inline]
pub(super) fn survive(who: &str, code: impl FnOnce() -> Result<(), BoxError>) -> bool {
    match catch_unwind(AssertUnwindSafe(code)) {
        Ok(Ok(())) => return true,
        Ok(Err(cause)) => log(who, &cause),
        Err(_) => log(who, &"it panicked"),
    }
    false
}

#[cold]
fn log(who: &str, cause: &dyn Display) {
    tracing::warn!("{who} failed: {cause}");
}
