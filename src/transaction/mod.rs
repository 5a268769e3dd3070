//! The transaction coordinator. No I/O: `shard::transactions` carries the effects out.
//!
//! A [`Coordinator`] is the state of one partition of `__transaction_state`. Each call changes the
//! state at once and leaves records in the spool. No reply and no marker may be sent before all
//! records up to then are committed, and a coordinator whose records cannot be appended must be
//! dropped.
//!
//! `CONCURRENT_TRANSACTIONS` means that the same call can succeed once markers have been
//! delivered, or a producer id has been supplied.

mod admin;
mod coordinator;
mod record;
mod requests;
mod state;
#[cfg(test)]
mod tests;

pub use admin::Filter;
pub use coordinator::{Coordinator, Ending, Memory};
pub use state::{Member, Protocol};

pub const STATE_TOPIC: &str = "__transaction_state";
