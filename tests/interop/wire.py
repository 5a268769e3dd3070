"""Sets up topics, and sees batches and offsets as stored, without any client library."""

import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from tests.harness import batches, requests, topology
from tests.harness.protocol import RefusedError, Request, call, wait_for

from .records import CODECS

_FETCH_BYTES = 8 << 20
_LEADER_NOT_AVAILABLE = 5

# Base offset, length, attributes, last offset delta, producer id, record count.
_BATCH_HEADER = struct.Struct(">qi9xhi16xq6xi")
_BYTES_BEFORE_LENGTH_ENDS = 12
_CODEC_MASK = 7


@dataclass(frozen=True)
class Batch:
    offsets: range
    size: int
    codec: str
    idempotent: bool
    records: int


def create_topic(
    address: str, topic: str, partitions: int, settings: Mapping[str, str] | None = None
) -> None:
    """Returns once every partition is served."""
    call(address, requests.create_topic(topic, partitions, settings))
    wait_until_served(address, topic)


def wait_until_served(address: str, topic: str) -> None:
    """Kafka announces a partition, and reports itself started, before it serves the partition."""
    wait_for(lambda: start_offsets(address, topic), f"the partitions of {topic}")


def leaders(address: str) -> dict[str, dict[int, str]]:
    """The leader's address for each partition of each topic."""
    view = topology.describe(address)
    for partitions in view.topics.values():
        if any(each.leader not in view.addresses for each in partitions.values()):
            raise RefusedError(_LEADER_NOT_AVAILABLE)
    return {
        topic: {index: view.addresses[each.leader] for index, each in partitions.items()}
        for topic, partitions in view.topics.items()
    }


def stored_batches(address: str, topic: str) -> dict[int, list[Batch]]:
    """Every batch in each of the topic's partitions."""
    places = leaders(address)[topic]
    return {index: list(_batches(leader, topic, index)) for index, leader in places.items()}


def stored_entries(address: str, topic: str) -> dict[int, list[batches.Entry]]:
    """Every record in each of the topic's partitions, once all that is written is committed."""

    def read(leader: str, partition: int) -> list[batches.Entry]:
        log: list[batches.Entry] = []
        while data := _fetch(leader, topic, partition, log[-1].offset + 1 if log else 0)[1]:
            log += batches.entries(data)
        return log

    def read_all() -> dict[int, list[batches.Entry]]:
        # A new leader refuses this until its high watermark is at least the old one's.
        end_offsets(address, topic)
        return {index: read(leader, index) for index, leader in leaders(address)[topic].items()}

    return wait_for(read_all, f"the records of {topic}")


def start_offsets(address: str, topic: str) -> dict[int, int]:
    """The log start offset of each of the topic's partitions."""
    return _offsets(
        address, topic, lambda at: requests.list_offsets(topic, [at], requests.EARLIEST)
    )


def end_offsets(address: str, topic: str) -> dict[int, int]:
    """The high watermark of each of the topic's partitions."""
    return _offsets(address, topic, lambda at: requests.list_offsets(topic, [at], requests.LATEST))


def stable_offsets(address: str, topic: str) -> dict[int, int]:
    """The last stable offset of each of the topic's partitions."""
    return _offsets(address, topic, lambda at: requests.last_stable_offset(topic, at))


def committed_offsets(address: str, group: str, topic: str) -> dict[int, int]:
    """The group's offset in each of the topic's partitions, or -1."""
    coordinator = requests.coordinator(address, group)

    def committed(partition: int) -> int:
        request = requests.offset_fetch(group, topic, [partition])
        reply = wait_for(lambda: call(coordinator, request), f"the offsets of {group}")
        reply.seek(0)
        reply.skip("ii" + "iSii")
        return reply.number("q")

    return {partition: committed(partition) for partition in leaders(address)[topic]}


def _offsets(address: str, topic: str, request: Callable[[int], Request]) -> dict[int, int]:
    offsets = {}
    for partition, leader in leaders(address).get(topic, {}).items():
        reply = call(leader, request(partition))
        reply.skip("q")
        offsets[partition] = reply.number("q")
    return offsets


def _batches(leader: str, topic: str, partition: int) -> Iterator[Batch]:
    offset = 0
    while True:
        end, data = _fetch(leader, topic, partition, offset)
        if offset == end:
            return
        if not data:
            raise ValueError(f"{topic}-{partition} has no batch at {offset}, below its end {end}")
        position = 0
        while position + _BATCH_HEADER.size <= len(data):
            header = _BATCH_HEADER.unpack_from(data, position)
            base, length, attributes, delta, producer, records = header
            size = _BYTES_BEFORE_LENGTH_ENDS + length
            position += size
            if position <= len(data):
                offset = base + delta + 1
                codec = CODECS[attributes & _CODEC_MASK]
                yield Batch(range(base, offset), size, codec, producer >= 0, records)


def _fetch(leader: str, topic: str, partition: int, offset: int) -> tuple[int, bytes]:
    reply = call(leader, requests.fetch(topic, partition, offset, _FETCH_BYTES))
    high_watermark = reply.number("q")
    reply.skip("q")
    reply.array(lambda: reply.skip("qq"))
    return high_watermark, reply.sized()
