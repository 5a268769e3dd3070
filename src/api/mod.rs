//! One file per API. `table` lists them, for dispatch, ApiVersions and the metrics alike.

mod alter_configs;
mod api_versions;
pub mod cluster;
mod context;
mod create_partitions;
mod create_topics;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_log_dirs;
mod describe_producers;
mod describe_topic_partitions;
mod errors;
mod fetch;
mod find_coordinator;
mod groups;
mod init_producer_id;
mod list_config_resources;
mod list_offsets;
mod metadata;
mod off_core;
mod offset_for_leader_epoch;
mod produce;
mod resource;
mod table;

pub use context::{Context, Reply};
pub use fetch::Sessions;
pub use off_core::OffCore;
pub use produce::{Appends, Produced};
pub use table::{Request, Route, names, route};
