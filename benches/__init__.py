"""Compares Bobbin with Apache Kafka. Run `python3 -m benches` in the repository's root."""
