"""Builds and reads uncompressed record batches."""

import struct
import time
from collections.abc import Iterator
from dataclasses import dataclass

from .protocol import Reply, sized, varint

_CASTAGNOLI = 0x82F63B78
_MAGIC = 2
_CODEC_MASK = 7
_TRANSACTIONAL = 0x10
_CONTROL = 0x20
_COMMIT_KEY = struct.pack(">hh", 0, 1)

# Base offset and length.
_PREFIX = struct.Struct(">qi")


@dataclass(frozen=True)
class Entry:
    """A record as a log has it. `is_control` ends a transaction, which `commits` or not.

    `transaction_of` is the producer id, if the record is part of a transaction.
    """

    offset: int
    leader_epoch: int
    value: bytes
    producer_epoch: int = -1
    is_control: bool = False
    transaction_of: int | None = None
    commits: bool = False


def batch(value: bytes) -> bytes:
    """One record without a key, from a producer that is not idempotent."""
    now, no_key = time.time_ns() // 10**6, b"\1"
    record = b"\0\0\0" + no_key + varint(len(value) << 1) + value + b"\0"
    checked = struct.pack(">hiqqqhii", 0, 0, now, now, -1, -1, -1, 1)
    checked += varint(len(record) << 1) + record
    return bytes(8) + sized(struct.pack(">ibI", -1, _MAGIC, _crc32c(checked)) + checked)


def entries(data: bytes) -> Iterator[Entry]:
    """The records in a segment or a fetch. A batch that is cut short ends them."""
    position = 0
    while position + _PREFIX.size <= len(data):
        base, length = _PREFIX.unpack_from(data, position)
        start, position = position + _PREFIX.size, position + _PREFIX.size + length
        if position > len(data):
            return
        yield from _records(base, Reply(data[start:position]))


def _records(base: int, body: Reply) -> Iterator[Entry]:
    def field(source: Reply) -> bytes:
        # In zigzag form. Null is 1, and so reads as empty.
        return source.read(source.varint() >> 1)

    epoch = body.number("i")
    body.skip("bI")
    attributes = body.number("h")
    if attributes & _CODEC_MASK:
        raise ValueError(f"the batch at {base} is compressed")
    body.skip("iqq")
    producer, producer_epoch = body.number("q"), body.number("h")
    transaction_of = producer if attributes & _TRANSACTIONAL else None
    is_control = bool(attributes & _CONTROL)
    body.skip("i")
    for record in body.array(lambda: Reply(field(body))):
        record.skip("bV")
        offset = base + (record.varint() >> 1)
        key, value = field(record), field(record)
        commits = is_control and key == _COMMIT_KEY
        yield Entry(offset, epoch, value, producer_epoch, is_control, transaction_of, commits)


def _crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ _CASTAGNOLI * (crc & 1)
    return crc ^ 0xFFFFFFFF
