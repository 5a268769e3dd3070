"""Starts real brokers, Bobbin and Apache Kafka, for the interop suite and the benchmarks.

Standard library only. Import it as `tests.harness` from the repository's root.
"""

from .bobbin import Bobbin
from .broker import Broker, BrokerError
from .cluster import BobbinCluster, Cluster, KafkaCluster
from .kafka import SHIPPED_JVM_FLAGS, Kafka, shipped_settings
from .maven import kafka_classpath, kafka_version
from .network import Network
from .paths import REPOSITORY, TARGET
from .ports import HOST, free_port
from .tools import java_command, run_tool

__all__ = [
    "HOST",
    "REPOSITORY",
    "SHIPPED_JVM_FLAGS",
    "TARGET",
    "Bobbin",
    "BobbinCluster",
    "Broker",
    "BrokerError",
    "Cluster",
    "Kafka",
    "KafkaCluster",
    "Network",
    "free_port",
    "java_command",
    "kafka_classpath",
    "kafka_version",
    "run_tool",
    "shipped_settings",
]
