"""Compares the CPU time that Bobbin's client, librdkafka and the Java client spend on a record."""
