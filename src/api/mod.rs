//! One file per API. `table` lists them, for dispatch, ApiVersions and the metrics alike.

mod api_versions;
pub mod cluster;
mod context;
mod create_topics;
mod delete_topics;
mod describe_cluster;
mod errors;
mod fetch;
mod find_coordinator;
mod init_producer_id;
mod list_offsets;
mod metadata;
mod offset_for_leader_epoch;
mod produce;
mod table;

pub use context::{Context, Reply};
pub use fetch::Sessions;
pub use produce::{Appends, Produced};
pub use table::{Request, Route, names, route};
