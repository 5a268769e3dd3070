"""Bobbin against Apache Kafka and against the hardware, over a matrix of loads."""
