//! The stories, one file for each API.

mod api_versions;
mod create_topics;
mod delete_topics;
mod describe_cluster;
mod fetch;
mod fetch_sessions;
mod find_coordinator;
mod framing;
mod init_producer_id;
mod list_offsets;
mod metadata;
mod offset_for_leader_epoch;
mod produce;
mod produce_batches;
mod produce_idempotence;
