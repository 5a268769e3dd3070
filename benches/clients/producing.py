"""The loads and settings for producers."""

import argparse
import itertools
from dataclasses import dataclass

from tests.harness import Bobbin, requests
from tests.harness.protocol import call

from .drivers import Driver, Round, run

_PARTITIONS = 16
_BUFFER_BYTES = 32 << 20
_KEY_BYTES = 16

_TOPICS = (f"produced-{number}" for number in itertools.count())


@dataclass(frozen=True)
class Produce:
    size: int
    is_keyed: bool
    threads: int

    @property
    def name(self) -> str:
        return f"produce-{self.size}-{'keyed' if self.is_keyed else 'unkeyed'}-{self.threads}"

    def measure(
        self, client: str, driver: Driver, broker: Bobbin, options: argparse.Namespace
    ) -> list[Round]:
        """Returns the rounds after the warm-up."""
        topic = next(_TOPICS)
        call(broker.address, requests.create_topic(topic, _PARTITIONS))
        arguments = ["produce", topic, self.size, _KEY_BYTES * self.is_keyed, self.threads]
        settings = {
            "bootstrap.servers": broker.address,
            **client_settings(client, options.batch_size),
        }
        records = options.megabytes * 10**6 // self.size // self.threads * self.threads
        warm_up = options.java_warm_up_rounds if client == "java" else 1
        rounds = list(run(driver, arguments, settings, [records] * (warm_up + options.rounds)))
        call(broker.address, requests.delete_topic(topic))
        return rounds[warm_up:]


LOADS = [Produce(*each) for each in itertools.product((100, 1000), (False, True), (1, 4))]


def client_settings(client: str, batch_size: int, idempotent: bool = True) -> dict[str, object]:
    """Java's defaults, in each client's words."""
    shared: dict[str, object] = {
        "acks": "all",
        "enable.idempotence": str(idempotent).lower(),
        "linger.ms": 5,
        "batch.size": batch_size,
        "max.in.flight.requests.per.connection": 5,
    }
    if client != "librdkafka":
        return shared | {"buffer.memory": _BUFFER_BYTES}
    return shared | {
        "queue.buffering.max.kbytes": _BUFFER_BYTES >> 10,
        "queue.buffering.max.messages": 10**7,
        "partitioner": "murmur2_random",
    }
