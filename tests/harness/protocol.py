"""Kafka's framing and field types, for raw requests over blocking sockets."""

import io
import socket
import struct
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self, TypeVar

T = TypeVar("T")

TIMEOUT_S = 120

NULL_STRING = struct.pack(">h", -1)
NULL_ARRAY = struct.pack(">i", -1)

# In flexible versions: a null string or array, and the end of a structure without tagged fields.
COMPACT_NULL = NO_TAGS = b"\0"


class RefusedError(Exception):
    """A reply carried an error code."""

    def __init__(self, code: int) -> None:
        super().__init__(f"the broker answered with error code {code}")
        self.code = code


@dataclass(frozen=True)
class Request:
    """`before_error` is the layout of the reply up to its first error code, for `Reply.skip`."""

    api: int
    version: int
    body: bytes
    before_error: str | None = None
    flexible: bool = False


class Reply(io.BytesIO):
    def skip(self, layout: str) -> None:
        """Takes `struct`'s letters for numbers; S is a string, C a compact one and V a varint."""
        readers = {"S": self.string, "C": self.compact_string, "V": self.varint}
        for letter in layout:
            if letter in readers:
                readers[letter]()
            else:
                self.number(letter)

    def number(self, letter: str) -> int:
        return int(struct.unpack(f">{letter}", self.read(struct.calcsize(f">{letter}")))[0])

    def varint(self) -> int:
        byte = self.number("B")
        return byte if byte < 0x80 else byte & 0x7F | self.varint() << 7

    def string(self) -> str:
        return self.read(max(self.number("h"), 0)).decode()

    def compact_string(self) -> str:
        return self.read(max(self.varint() - 1, 0)).decode()

    def sized(self) -> bytes:
        return self.read(max(self.number("i"), 0))

    def array(self, element: Callable[[], T]) -> list[T]:
        return [element() for _ in range(self.number("i"))]

    def compact_array(self, element: Callable[[], T]) -> list[T]:
        return [element() for _ in range(self.varint() - 1)]

    def numbers(self) -> tuple[int, ...]:
        """An array of 32-bit numbers."""
        count = max(self.number("i"), 0)
        return struct.unpack(f">{count}i", self.read(4 * count))

    def check_error(self) -> None:
        if code := self.number("h"):
            raise RefusedError(code)


class Connection:
    """Carries one request at a time."""

    def __init__(self, address: str, timeout_s: float = TIMEOUT_S) -> None:
        host, port = address.split(":")
        self._socket = socket.create_connection((host, int(port)), timeout_s)

    def call(self, request: Request) -> Reply:
        """Returns the reply from after its first error code, or from its start without one."""
        header = struct.pack(">hhi", request.api, request.version, 0) + string("harness")
        self._socket.sendall(sized(header + NO_TAGS * request.flexible + request.body))
        reply = Reply(read_frame(self._socket))
        reply.skip("iiV" if request.flexible else "ii")
        if request.before_error is not None:
            reply.skip(request.before_error)
            reply.check_error()
        return reply

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()


def call(address: str, request: Request) -> Reply:
    with Connection(address) as connection:
        return connection.call(request)


def wait_for(condition: Callable[[], T], what: str, interval_s: float = 0.02) -> T:
    """Returns the condition's first true value. A refusal counts as false."""
    deadline = time.monotonic() + TIMEOUT_S
    while True:
        refusal = None
        try:
            if value := condition():
                return value
        except RefusedError as error:
            refusal = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {TIMEOUT_S} s for {what}") from refusal
        time.sleep(interval_s)


def read_frame(connection: socket.socket) -> bytes:
    """Reads one frame, with its size. Raises ConnectionError at the end of the stream."""
    size = _read_exactly(connection, 4)
    return size + _read_exactly(connection, int.from_bytes(size))


def _read_exactly(connection: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (chunk := connection.recv(size - len(data))):
            raise ConnectionError("the peer closed the connection")
        data += chunk
    return bytes(data)


def int32(number: int) -> bytes:
    return struct.pack(">i", number)


def string(text: str) -> bytes:
    return len(text.encode()).to_bytes(2) + text.encode()


def sized(data: bytes) -> bytes:
    return int32(len(data)) + data


def array(elements: Iterable[bytes]) -> bytes:
    listed = list(elements)
    return int32(len(listed)) + b"".join(listed)


def compact_string(text: str) -> bytes:
    return varint(len(text.encode()) + 1) + text.encode()


def compact_array(elements: Iterable[bytes]) -> bytes:
    listed = list(elements)
    return varint(len(listed) + 1) + b"".join(listed)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)
