"""Drives kcat, which cannot keep the client programs' contract: it sets no timestamps, gives all
records the same headers, and takes its input as delimited text."""

import io
from dataclasses import replace

from .programs import in_log_order, run_program
from .records import Record

HEADERS = (("origin", b"kcat"), ("nothing", None))

# Sizes come first, so that keys and values may hold any byte. Headers have no size.
_HEADERS_END = b"<end of headers>"
_FORMAT = f"%p %o %T %K %S\\n%k%s%h{_HEADERS_END.decode()}"


def produce(address: str, codec: str, records: list[Record]) -> None:
    """Sends one partition's records, with HEADERS. Empty keys and values become null."""
    text = b"".join((each.key or b"") + b"\t" + (each.value or b"") + b"\n" for each in records)
    place = ["-t", records[0].topic, "-p", str(records[0].partition)]
    options = ["-Z", "-K", "\t", "-X", f"compression.codec={codec}"]
    for name, value in HEADERS:
        options += ["-H", name if value is None else f"{name}={value.decode()}"]
    run_program(["kcat", "-P", "-b", address, *place, *options], text)


def consume(address: str, topic: str) -> list[Record]:
    """Reads the topic to its end. Headers come as `with_printed_headers` leaves them."""
    options = ["-e", "-o", "beginning", "-X", "check.crcs=true", "-X", "fetch.wait.max.ms=10"]
    output = run_program(["kcat", "-C", "-b", address, "-t", topic, "-f", _FORMAT, *options])
    records = []
    for printed in map(io.BytesIO, output.split(_HEADERS_END)[:-1]):
        partition, offset, timestamp, *sizes = map(int, printed.readline().split())
        key, value = (None if size < 0 else printed.read(size) for size in sizes)
        headers = (("printed", printed.read()),)
        records.append(Record(topic, partition, offset, timestamp, key, value, headers))
    return in_log_order(records)


def with_printed_headers(record: Record) -> Record:
    """Joins the headers into one, in the form that kcat prints."""
    printed = b",".join(
        name.encode() + b"=" + (b"NULL" if value is None else value)
        for name, value in record.headers
    )
    return replace(record, headers=(("printed", printed),))
