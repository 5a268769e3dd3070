//! Tests in virtual time. Replies are also compared with Kafka's, in `tests/differential/`.

mod classic;
mod consumer;
mod offsets;
mod player;
mod records;
mod rig;
mod simulation;
mod transactions;
