"""A record, and the line of text that stands for it between the tests and the client programs."""

from dataclasses import dataclass
from typing import Self

# In the order of their numbers in a batch's attributes.
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")

Header = tuple[str, bytes | None]


@dataclass(frozen=True)
class Record:
    """A record at the offset that it has, or is expected to get."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple[Header, ...] = ()

    def line(self) -> str:
        fields = [self.topic, self.partition, self.offset, self.timestamp]
        fields += [_field(self.key), _field(self.value)]
        for name, value in self.headers:
            fields += [name, _field(value)]
        return " ".join(map(str, fields))

    @classmethod
    def parse(cls, fields: list[str]) -> Self:
        topic, partition, offset, timestamp, key, value, *rest = fields
        headers = tuple(zip(rest[::2], map(_bytes, rest[1::2]), strict=True))
        place = (topic, int(partition), int(offset))
        return cls(*place, int(timestamp), _bytes(key), _bytes(value), headers)


def _field(data: bytes | None) -> str:
    return "-" if data is None else f"x{data.hex()}"


def _bytes(field: str) -> bytes | None:
    return None if field == "-" else bytes.fromhex(field[1:])
