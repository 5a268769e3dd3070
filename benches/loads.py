"""The loads, the figures that are taken from each, and their targets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One row of the table. A target bounds Bobbin's median, or its ratio to Kafka's."""

    key: str
    label: str
    min_ratio: float | None = None
    max_ratio: float | None = None
    min_value: float | None = None
    max_value: float | None = None


@dataclass(frozen=True)
class Load:
    """`produce` has the options of `bobbin bench produce`, but for the record size."""

    name: str
    title: str
    figures: tuple[Figure, ...]
    produce: str = ""
    record_size: int = 1000
    is_fetch: bool = False


_CPU = Figure("cpu_s_per_gb", "CPU s/GB")
_CLIENT = Figure("client_cpu_percent", "client's CPU, %")

# 16 records of 1,000 B fill a batch of 16 KiB.
_BATCHES = "--batch-size 16384 --partitions 16 --connections 4 --in-flight 5"

BATCHES = Load(
    "batches",
    "1 KB records in 16 KB batches",
    (
        Figure("mb_per_s", "MB/s", min_ratio=3),
        Figure("cpu_s_per_gb", "CPU s/GB", max_ratio=1 / 3),
        _CLIENT,
    ),
    _BATCHES,
)

SMALL = Load(
    "small",
    "one 100 B record per request",
    (
        Figure("requests_per_s", "requests/s", min_ratio=2.5),
        Figure("cpu_us_per_request", "CPU µs/request"),
        _CLIENT,
    ),
    "--batch-size 0 --partitions 16 --connections 64 --in-flight 1",
    record_size=100,
)

KEYED = Load(
    "keyed",
    "keyed 1 KB records, 1,000 partitions",
    (Figure("mb_per_s", "MB/s", min_ratio=4), _CPU, _CLIENT),
    "--key-size 16 --batch-size 0 --batches-per-request 50 --partitions 1000"
    " --connections 4 --in-flight 5",
)

LATENCY = Load(
    "latency",
    "produce at a steady 50 MB/s",
    (
        Figure("p50_ms", "p50, ms"),
        Figure("p99_ms", "p99, ms", max_ratio=1),
        Figure("mb_per_s", "MB/s"),
    ),
    # Reading a run back, and then freeing those pages, doubles the next run's p99 in a guest.
    f"{_BATCHES} --rate 50000 --no-verify",
)

FETCH = Load(
    "fetch",
    "1 MB fetches",
    (
        Figure("first_mb_per_s", "first pass, MB/s", min_ratio=0.95),
        Figure("first_cpu_s_per_gb", "first pass, CPU s/GB"),
        Figure("mb_per_s", "warmed, MB/s", min_ratio=0.95),
        Figure("cpu_s_per_gb", "warmed, CPU s/GB"),
        Figure("client_cpu_percent", "warmed, client's CPU, %"),
    ),
    "--batch-size 1000000 --partitions 16 --connections 4 --in-flight 5",
    is_fetch=True,
)

STARTUP = Load(
    "startup",
    "start on an empty directory",
    (
        Figure("ready_s", "ready after, s", max_value=1),
        Figure("idle_rss_mb", "idle RSS, MB", max_value=50),
    ),
)

LOADS = {load.name: load for load in (BATCHES, SMALL, KEYED, LATENCY, FETCH, STARTUP)}
