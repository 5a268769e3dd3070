"""The command line that the Python client programs share."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from ..records import Record

Partition = tuple[str, int]


@dataclass(frozen=True)
class Membership:
    group: str
    topic: str
    style: str
    instance: str | None = None


def report(event: str, partitions: Iterable[Partition]) -> None:
    """Says that partitions are `assigned` or `revoked`."""
    for topic, partition in partitions:
        # One write, since a library may call this on a thread of its own.
        print(f"{event} {topic} {partition}\n", end="", flush=True)


class Library(Protocol):
    def __init__(self, address: str) -> None: ...

    def produce(self, records: Iterable[tuple[str, Record]]) -> list[int]:
        """Sends each record with its codec, and returns the acknowledged offsets."""

    def consume(self, partitions: list[Partition]) -> Iterator[Record]:
        """Reads from the earliest offsets, without end."""

    def offset_for_time(self, partition: Partition, timestamp: int) -> int:
        """Returns -1 if no record is that late."""

    def create_topic(self, topic: str, partitions: int) -> int:
        """Returns Kafka's error code."""

    def delete_topic(self, topic: str) -> int:
        """Returns Kafka's error code."""

    def member(self, membership: Membership, stay: Callable[[], bool]) -> Iterator[Record]:
        """Reads in a group, commits automatically, and calls `report` at each rebalance."""


def run(library_type: type[Library]) -> None:
    command, address = sys.argv[1:]
    library = library_type(address)
    lines = (line.split() for line in sys.stdin)
    if command == "produce":
        for offset in library.produce((line[0], Record.parse(line[1:])) for line in lines):
            print(offset)
    elif command == "consume":
        counts = {(topic, int(partition)): int(count) for topic, partition, count in lines}
        records = library.consume(list(counts))
        for _ in range(sum(counts.values())):
            print(next(records).line())
    elif command == "offsets":
        for topic, partition, timestamp in lines:
            print(library.offset_for_time((topic, int(partition)), int(timestamp)))
    elif command == "create":
        for topic, partitions in lines:
            print(library.create_topic(topic, int(partitions)))
    elif command == "delete":
        for (topic,) in lines:
            print(library.delete_topic(topic))
    elif command == "member":
        membership = Membership(*next(lines))
        more_input = threading.Thread(target=sys.stdin.read, daemon=True)
        more_input.start()
        for record in library.member(membership, more_input.is_alive):
            print(f"read {record.line()}\n", end="", flush=True)
    else:
        sys.exit(f"unknown command {command}")
