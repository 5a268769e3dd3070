"""The rows of the matrix: a base load, each axis varied alone, and random combinations."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

_KB = 1000
_LARGE = 1_000_000
_KEY_BYTES = 16

# A keyed producer's request has a small batch for each of many partitions.
_MAX_BATCHES_PER_REQUEST = 50

# With this many, a short run would end before a broker has written each partition.
_MANY_PARTITIONS = 1000


@dataclass(frozen=True)
class Load:
    """The defaults are the base load. A producer has a connection to each leader.

    `batch_bytes` of 0 is one record. `groups` read at the tail while the top rate is taken.
    With `reads`, that rate is of fetches from a filled topic: repeated, or the first ones.
    """

    record_bytes: int = _KB
    batch_bytes: int = 16 << 10
    codec: str = "none"
    producers: int = 4
    in_flight: int = 5
    keyed: bool = False
    idempotent: bool = False
    acks: str = "all"
    partitions: int = 16
    skew: float = 0
    groups: int = 0
    reads: Literal["", "again", "first"] = ""
    fetch_bytes: int = 1 << 20
    background: Literal["", "backlog", "retention", "compaction", "catch-up"] = ""
    tls: bool = False
    replicas: int = 1
    file_system: Literal["", "ext4", "xfs"] = ""
    client: Literal["", "java", "librdkafka"] = ""
    has_client_defaults: bool = False

    @property
    def is_slow_to_settle(self) -> bool:
        return bool(self.background) or self.partitions >= _MANY_PARTITIONS

    def producing(self, least_led: int) -> str:
        """Options of `bobbin bench`, where each leader has at least so many partitions."""
        options = f"--record-size {self.record_bytes} --batch-size {self.batch_bytes}"
        options += f" --codec {self.codec} --acks {self.acks}"
        options += f" --connections {self.producers} --in-flight {self.in_flight}"
        if self.keyed:
            batches = max(1, min(_MAX_BATCHES_PER_REQUEST, least_led // self.producers))
            options += f" --key-size {_KEY_BYTES} --batches-per-request {batches}"
        return (
            options + " --idempotent" * self.idempotent + f" --skew {self.skew}" * (self.skew > 0)
        )

    def fetching(self) -> str:
        options = f"--fetch-max-bytes {self.fetch_bytes} --partition-max-bytes {self.fetch_bytes}"
        return options + f" --groups {self.groups}" * (self.groups > 1)


@dataclass(frozen=True)
class Row:
    """`aim` is a ratio to Kafka above the usual one, and `goal` a rate in records per second.

    `goal_p99_ms` holds at half that rate: for produce or, if the load reads, end to end.
    """

    axis: str
    name: str
    title: str
    load: Load
    aim: float = 0
    goal: int = 0
    goal_p99_ms: float = 0


BASE = Load()
SMALL = Load(record_bytes=100, batch_bytes=0, producers=64, in_flight=1)
KEYED = Load(keyed=True, batch_bytes=4 << 10)
CODECS = ("gzip", "snappy", "lz4", "zstd")

_LARGE_FETCHES = Load(batch_bytes=_LARGE, reads="again")
_MILLION = Load(batch_bytes=256 << 10)


def _axis(axis: str, *rows: tuple[str, str, Load]) -> list[Row]:
    return [Row(axis, *row) for row in rows]


ROWS = [
    Row("named", "base", "Base: 1 KB records in 16 KB batches", BASE, aim=4),
    Row("named", "small", "One 100 B record per request, 64 producers", SMALL, aim=3),
    Row(
        "named",
        "keyed-1000",
        "Keyed, 1,000 partitions",
        Load(keyed=True, batch_bytes=0, partitions=1000),
        aim=6,
    ),
    Row("named", "million-written", "256 KB batches", _MILLION, goal=10**6, goal_p99_ms=5),
    Row(
        "named",
        "million-read",
        "256 KB batches, read",
        replace(_MILLION, reads="again"),
        goal=10**6,
        goal_p99_ms=10,
    ),
    *_axis(
        "records",
        ("records-100", "100 B records", Load(record_bytes=100)),
        ("records-100k", "100 KB records", Load(record_bytes=100 * _KB)),
        ("unbatched", "One 1 KB record per request", Load(batch_bytes=0)),
        ("batches-1m", "1 MB batches", Load(batch_bytes=_LARGE)),
        *((codec, codec, Load(codec=codec)) for codec in CODECS),
    ),
    *_axis(
        "producers",
        ("producers-1", "1 producer", Load(producers=1)),
        *((f"producers-{n}", f"{n} producers", Load(producers=n)) for n in (50, 400)),
        ("keyed", "Keyed", KEYED),
        ("idempotent", "Idempotent", Load(idempotent=True)),
        *((f"acks-{acks}", f"`acks={acks}`", Load(acks=acks)) for acks in "01"),
    ),
    *_axis(
        "partitions",
        ("partitions-1", "1 partition", Load(partitions=1)),
        *((f"partitions-{n}", f"{n:,} partitions", Load(partitions=n)) for n in (1000, 10_000)),
        ("skewed", "Skewed partitions", Load(skew=1.2)),
    ),
    *_axis(
        "consumers",
        ("tail-1", "1 group at the tail", Load(groups=1)),
        *((f"tail-{n}", f"{n} groups at the tail", Load(groups=n)) for n in (3, 10)),
        ("fetch-16k", "16 KB fetches", Load(reads="again", fetch_bytes=16 << 10)),
        ("fetch-1m", "1 MB fetches", _LARGE_FETCHES),
        ("fetch-first", "1 MB fetches, first pass", replace(_LARGE_FETCHES, reads="first")),
        ("backlog", "A cold backlog is drained", Load(background="backlog")),
    ),
    *_axis(
        "background",
        ("retention", "Retention deletes", Load(background="retention")),
        ("compaction", "Compaction runs", Load(background="compaction")),
        ("catch-up", "3 replicas, and one catches up", Load(background="catch-up", replicas=3)),
    ),
    *_axis(
        "transport",
        ("tls", "TLS", Load(tls=True)),
        ("tls-fetch", "TLS, 1 MB fetches", replace(_LARGE_FETCHES, tls=True)),
        ("replicas-3", "3 replicas", Load(replicas=3)),
        ("ext4", "ext4 on a device of its own", Load(file_system="ext4")),
        ("xfs", "XFS on a device of its own", Load(file_system="xfs")),
        ("ext4-256k", "That ext4, 256 KB batches", replace(_MILLION, file_system="ext4")),
        ("xfs-256k", "That XFS, 256 KB batches", replace(_MILLION, file_system="xfs")),
    ),
    *_axis(
        "clients",
        ("java-producer", "kafka-producer-perf-test", Load(client="java")),
        ("java-consumer", "kafka-consumer-perf-test", Load(client="java", reads="again")),
        ("librdkafka-producer", "librdkafka producer, 16 KB batches", Load(client="librdkafka")),
        (
            "librdkafka-defaults",
            "librdkafka producer, its defaults",
            Load(client="librdkafka", has_client_defaults=True),
        ),
        ("librdkafka-consumer", "librdkafka consumer", Load(client="librdkafka", reads="again")),
    ),
]

# Each value with its words in a title. 10,000 partitions would take Kafka a minute to set up.
_CHOICES: dict[str, dict[Any, str]] = {
    "record_bytes": {100: "100 B", _KB: "1 KB", 100 * _KB: "100 KB"},
    "batch_bytes": {0: "unbatched", 16 << 10: "16 KB batches", _LARGE: "1 MB batches"},
    "producers": {1: "1 producer", **{n: f"{n} producers" for n in (4, 50, 400)}},
    "partitions": {1: "1 partition", 16: "16 partitions", 1000: "1,000 partitions"},
}

# These keep the base load's value two times in three.
_RARE_CHOICES: dict[str, dict[Any, str]] = {
    "codec": {codec: codec for codec in CODECS},
    "keyed": {True: "keyed"},
    "idempotent": {True: "idempotent"},
    "acks": {acks: f"`acks={acks}`" for acks in "01"},
    "skew": {1.2: "skewed"},
    "groups": {1: "1 group", 3: "3 groups", 10: "10 groups"},
    "background": {each: each for each in ("backlog", "retention", "compaction")},
    "tls": {True: "TLS"},
    "replicas": {3: "3 replicas"},
}
_RARE_SHARE = 1 / 3

# More than this in flight at once, and a run would show only how long a queue takes to drain.
_MAX_IN_FLIGHT_BYTES = 64 << 20


def random_rows(seed: int) -> Iterator[Row]:
    """The same endless sequence for the same seed."""
    rng, number = random.Random(seed), 0
    while True:
        rare = {key: each for key, each in _RARE_CHOICES.items() if rng.random() < _RARE_SHARE}
        choices = _CHOICES | rare
        chosen = {key: rng.choice(list(values)) for key, values in choices.items()}
        if _is_valid(load := Load(**chosen)):
            number += 1
            title = ", ".join(choices[key][value] for key, value in chosen.items())
            yield Row("random", f"random-{seed}-{number}", f"Random: {title}", load)


def _is_valid(load: Load) -> bool:
    batches = max(1, min(_MAX_BATCHES_PER_REQUEST, load.partitions // load.producers))
    request_bytes = max(load.record_bytes, load.batch_bytes) * (batches if load.keyed else 1)
    return not (
        request_bytes * load.producers * load.in_flight > _MAX_IN_FLIGHT_BYTES
        or (load.idempotent and load.acks != "all")
        or (load.skew and (load.keyed or load.partitions == 1))
        or (load.keyed and load.batch_bytes == _LARGE)
        # The cluster has no listener for TLS.
        or (load.replicas > 1 and (load.tls or load.partitions >= _MANY_PARTITIONS))
        # Segments must fill up within a run, but not overtake a reader at the tail.
        or (load.background in ("retention", "compaction") and not _fills_segments(load))
    )


def _fills_segments(load: Load) -> bool:
    is_wide = load.batch_bytes > 0 or load.record_bytes > _KB
    return is_wide and load.partitions == BASE.partitions and load.replicas == 1 and not load.skew
