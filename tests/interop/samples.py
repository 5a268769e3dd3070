"""Seeded records that cover what a record can hold, and the comparison of two lists of them."""

import itertools
import random
import time

from .records import Header, Record

# Recent, so that no retention applies to the samples.
_FIRST_TIMESTAMP = int(time.time() * 1000) - 3_600_000

# Several blocks of each codec's framing.
_LARGE_VALUE_BYTES = 150_000


def sample(topic: str, partition: int, offset: int, *, null_header_values: bool = True) -> Record:
    """The record for this place. Timestamps rise on the whole, but not from record to record.

    Every sample compresses well, because most clients send a batch uncompressed otherwise.
    """
    rng = random.Random(f"{topic} {partition} {offset}")
    timestamp = _FIRST_TIMESTAMP + offset * 100 + rng.randrange(500)
    key: bytes | None = rng.randbytes(12)
    value: bytes | None = rng.randbytes(rng.randrange(200)) + rng.randbytes(4) * 150
    headers: tuple[Header, ...] = ()
    match offset % 10:
        case 1:
            key = None
        case 2:
            key = b""
        case 3:
            key, value = value, None
        case 4:
            key, value = value, b""
        case 5:
            headers = (("twice", b"first"), ("empty", b""), ("twice", b"second"))
        case 6 if null_header_values:
            headers = (("nothing", None),)
        case 7 if offset % 100 == 7:
            value = rng.randbytes(_LARGE_VALUE_BYTES // 10) * 5 + bytes(_LARGE_VALUE_BYTES // 2)
    return Record(topic, partition, offset, timestamp, key, value, headers)


def assert_same(got: list[Record], expected: list[Record]) -> None:
    """Names the first difference, where pytest's own report would run to megabytes."""
    assert expected, "nothing to compare"
    for left, right in itertools.zip_longest(got, expected):
        if left != right:
            raise AssertionError(f"got      {left!r:.400}\nexpected {right!r:.400}")
