//! A client for any Kafka-protocol broker.
