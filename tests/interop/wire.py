"""A minimal Kafka client of the suite's own, to set up topics and to see batches as stored."""

import io
import socket
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from .records import CODECS

T = TypeVar("T")

PRODUCE = 0
_FETCH = 1
_METADATA = 3
_CREATE_TOPICS = 19

_TIMEOUT_S = 60
_FETCH_BYTES = 8 << 20

# Base offset, length, attributes, last offset delta, producer id.
_BATCH_HEADER = struct.Struct(">qi9xhi16xq")
_BYTES_BEFORE_LENGTH_ENDS = 12
_CODEC_MASK = 7


class RefusedError(Exception):
    """A reply carried an error code."""


@dataclass(frozen=True)
class Batch:
    offsets: range
    size: int
    codec: str
    idempotent: bool


def read_frame(connection: socket.socket) -> bytes:
    """Reads one frame, with its size. Raises ConnectionError at the end of the stream."""
    size = _read_exactly(connection, 4)
    return size + _read_exactly(connection, int.from_bytes(size))


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + _TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {_TIMEOUT_S} s for {what}")
        time.sleep(0.02)


def create_topic(
    address: str, topic: str, partitions: int, settings: Mapping[str, str] | None = None
) -> None:
    """Returns once every partition is served."""
    configs = [_string(key) + _string(value) for key, value in (settings or {}).items()]
    entry = _string(topic) + struct.pack(">ih", partitions, 1) + _array([]) + _array(configs)
    body = _array([entry]) + struct.pack(">i?", _TIMEOUT_S * 1000, False)
    reply = _call(address, _CREATE_TOPICS, 2, body)
    reply.skip("ii")
    reply.string()
    reply.check_error()
    wait_until_served(address, topic)


def wait_until_served(address: str, topic: str) -> None:
    """Kafka announces a partition, and reports itself started, before it serves the partition."""

    def served() -> bool:
        try:
            places = leaders(address).get(topic, {})
            for partition, leader in places.items():
                _fetch(leader, topic, partition, 0, max_bytes=1)
        except RefusedError:
            return False
        return bool(places)

    wait_for(served, f"the partitions of {topic}")


def leaders(address: str) -> dict[str, dict[int, str]]:
    """The leader's address for each partition of each topic."""
    reply = _call(address, _METADATA, 1, struct.pack(">i", -1))

    def broker() -> tuple[int, str]:
        node, host, port = reply.number("i"), reply.string(), reply.number("i")
        reply.string()
        return node, f"{host}:{port}"

    def partition() -> tuple[int, str]:
        reply.check_error()
        index, leader = reply.number("i"), reply.number("i")
        for _replicas_then_in_sync in range(2):
            reply.array(lambda: reply.number("i"))
        return index, brokers[leader]

    def topic() -> tuple[str, dict[int, str]]:
        reply.check_error()
        name = reply.string()
        reply.skip("?")
        return name, dict(reply.array(partition))

    brokers = dict(reply.array(broker))
    reply.skip("i")
    return dict(reply.array(topic))


def stored_batches(address: str, topic: str) -> dict[int, list[Batch]]:
    """Every batch in each of the topic's partitions."""
    places = leaders(address)[topic]
    return {index: list(_batches(leader, topic, index)) for index, leader in places.items()}


def end_offsets(address: str, topic: str) -> dict[int, int]:
    """The high watermark of each of the topic's partitions."""
    places = leaders(address)[topic]
    return {index: _fetch(leader, topic, index, 0, 1)[0] for index, leader in places.items()}


def _batches(leader: str, topic: str, partition: int) -> Iterator[Batch]:
    offset = 0
    while True:
        end, data = _fetch(leader, topic, partition, offset, _FETCH_BYTES)
        if offset == end:
            return
        if not data:
            raise RefusedError(f"{topic}-{partition} has no batch at {offset}, below its end {end}")
        position = 0
        while position + _BATCH_HEADER.size <= len(data):
            base, length, attributes, delta, producer = _BATCH_HEADER.unpack_from(data, position)
            size = _BYTES_BEFORE_LENGTH_ENDS + length
            position += size
            if position <= len(data):
                offset = base + delta + 1
                codec = CODECS[attributes & _CODEC_MASK]
                yield Batch(range(base, offset), size, codec, producer >= 0)


def _fetch(
    leader: str, topic: str, partition: int, offset: int, max_bytes: int
) -> tuple[int, bytes]:
    wanted = _string(topic) + _array([struct.pack(">iqi", partition, offset, max_bytes)])
    reply = _call(
        leader, _FETCH, 4, struct.pack(">iiiib", -1, 0, 0, max_bytes, 0) + _array([wanted])
    )
    reply.skip("ii")
    reply.string()
    reply.skip("ii")
    reply.check_error()
    high_watermark = reply.number("q")
    reply.skip("q")
    reply.array(lambda: reply.skip("qq"))
    return high_watermark, reply.read(reply.number("i"))


class _Reply(io.BytesIO):
    def skip(self, layout: str) -> None:
        self.read(struct.calcsize(f">{layout}"))

    def number(self, layout: str) -> int:
        return int.from_bytes(self.read(struct.calcsize(f">{layout}")), signed=True)

    def string(self) -> str:
        return self.read(max(self.number("h"), 0)).decode()

    def array(self, element: Callable[[], T]) -> list[T]:
        return [element() for _ in range(self.number("i"))]

    def check_error(self) -> None:
        if code := self.number("h"):
            raise RefusedError(f"error code {code}")


def _call(address: str, api: int, version: int, body: bytes) -> _Reply:
    host, port = address.split(":")
    request = struct.pack(">hhi", api, version, 0) + _string("interop") + body
    with socket.create_connection((host, int(port)), _TIMEOUT_S) as connection:
        connection.sendall(len(request).to_bytes(4) + request)
        reply = _Reply(read_frame(connection))
    reply.skip("ii")
    return reply


def _read_exactly(connection: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (chunk := connection.recv(size - len(data))):
            raise ConnectionError("the peer closed the connection")
        data += chunk
    return bytes(data)


def _string(text: str) -> bytes:
    return len(text.encode()).to_bytes(2) + text.encode()


def _array(elements: list[bytes]) -> bytes:
    return len(elements).to_bytes(4) + b"".join(elements)
