//! Sends the same requests to Apache Kafka and to Bobbin, and compares the replies.
//!
//! ```text
//! KAFKA_ADDR=127.0.0.1:19092 BOBBIN_ADDR=127.0.0.1:29092 cargo test --test differential
//! ```
//!
//! Both are single nodes with the same `node.id` and Kafka's shipped settings, and Bobbin has one
//! core. `SASL_KAFKA_ADDR` and `SASL_BOBBIN_ADDR` are the listeners that `apis/sasl.rs` describes.
//! The tests leave their topics behind.
//!
//! A test is a story that runs once against each broker. Each labelled step adds the decoded reply
//! to a transcript, and the two transcripts must be equal but for the steps in `differences.rs`.
//! They are kept in `target/tmp/differential/`.
//!
//! To cover another API, add a file to `apis/` with its stories and a `Normalise` for its reply.

mod apis;
mod differences;
mod rig;
