//! Record batches in Kafka's v2 format. No I/O.
