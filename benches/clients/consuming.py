"""The loads and settings for consumers."""

import argparse
import functools
import itertools
import os
from dataclasses import dataclass

from tests.harness import Bobbin, requests
from tests.harness.protocol import call

from .drivers import Driver, Round, build_bobbin, run

_PARTITIONS = 16
_KEY_BYTES = 16

# A round is so much shorter than a producer's that the JVM needs more of them.
_JAVA_WARM_UP_FACTOR = 4

# A round's first fetch waits for the last one of the round before.
_FETCH_WAIT_MS = 10


@dataclass(frozen=True)
class Consume:
    size: int
    is_keyed: bool
    threads: int

    @property
    def name(self) -> str:
        return f"consume-{self.size}-{'keyed' if self.is_keyed else 'unkeyed'}-{self.threads}"

    def measure(
        self, client: str, driver: Driver, broker: Bobbin, options: argparse.Namespace
    ) -> list[Round]:
        """Returns the rounds after the warm-up."""
        records, key_size = options.megabytes * 10**6 // self.size, _KEY_BYTES * self.is_keyed
        topic = _filled(broker.address, records, self.size, key_size, options.batch_size)
        arguments = ["consume", topic, self.size, key_size, self.threads]
        settings = {"bootstrap.servers": broker.address, **client_settings(client)}
        warm_up = options.java_warm_up_rounds * _JAVA_WARM_UP_FACTOR if client == "java" else 1
        rounds = run(driver, arguments, settings, [records] * (warm_up + options.rounds))
        return list(rounds)[warm_up:]


LOADS = [Consume(*each) for each in itertools.product((100, 1000), (False, True), (1, 4))]


@functools.cache
def _filled(address: str, records: int, size: int, key_size: int, batch_size: int) -> str:
    """A topic that all clients read, so that they get the same batches."""
    topic = f"consumed-{size}-{key_size}"
    call(address, requests.create_topic(topic, _PARTITIONS))
    settings = {"bootstrap.servers": address, "batch.size": batch_size}
    list(run(build_bobbin(), ["produce", topic, size, key_size, 1], settings, [records]))
    os.sync()
    return topic


def client_settings(client: str) -> dict[str, object]:
    """Java's defaults, in each client's words."""
    shared: dict[str, object] = {
        "check.crcs": "true",
        "isolation.level": "read_uncommitted",
        "enable.auto.commit": "false",
    }
    if client != "librdkafka":
        # The kernel sizes the others' buffers. Java's fixed 64 KiB would cost it system calls.
        return shared | {"fetch.max.wait.ms": _FETCH_WAIT_MS, "receive.buffer.bytes": -1}
    return shared | {
        "fetch.wait.max.ms": _FETCH_WAIT_MS,
        "enable.auto.offset.store": "false",
        "group.id": "never-joined",
    }
