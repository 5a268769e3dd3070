//! Kafka's wire format. No I/O.
