//! One file per API.

pub mod cluster;
pub mod create_topics;
pub mod delete_topics;
pub mod describe_cluster;
pub mod find_coordinator;
pub mod init_producer_id;
pub mod metadata;
