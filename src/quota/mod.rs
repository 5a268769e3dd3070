//! Holding clients to their quotas.
//!
//! A node keeps an account for each client with a quota, in `ledger`. Its cores lease from those
//! accounts, in `lease`, and each connection draws on its core's leases through a [`Tab`].

mod bucket;
mod lease;
mod ledger;
mod tab;
#[cfg(test)]
mod tests;

pub use bucket::Bucket;
pub use lease::Leases;
pub use ledger::Ledger;
pub use tab::Tab;
