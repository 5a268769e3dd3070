"""Steps that the tests of several modules take."""

from collections.abc import Mapping, Sequence

from tests.harness import Broker

from . import wire
from .programs import FRANZ_GO
from .records import Record
from .samples import sample


def fill(
    broker: Broker, topic: str, counts: Sequence[int], settings: Mapping[str, str] | None = None
) -> list[Record]:
    """Creates a topic with this many records in each partition, and returns them."""
    wire.create_topic(broker.address, topic, len(counts), settings)
    records = [
        sample(topic, partition, offset)
        for partition, count in enumerate(counts)
        for offset in range(count)
    ]
    FRANZ_GO.produce(broker.address, [("none", record) for record in records])
    return records


def kill_and_restart(broker: Broker, topic: str) -> None:
    """Returns once the topic is served again."""
    broker.kill()
    broker.start()
    wire.wait_until_served(broker.address, topic)
