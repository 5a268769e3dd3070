"""What a load is: the figures that are taken from it, and their targets."""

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
    name: str
    title: str
    figures: tuple[Figure, ...]


# Options of `bobbin bench produce`. 16 records of 1,000 B fill a batch of 16 KiB.
BATCHES = "--record-size 1000 --batch-size 16384 --partitions 16 --connections 4 --in-flight 5"
SMALL = "--record-size 100 --batch-size 0 --partitions 16 --connections 64 --in-flight 1"

# Reading a run back, and then freeing those pages, doubles the next run's p99 in a guest.
STEADY = f"{BATCHES} --rate 50000 --no-verify"

STARTUP = Load(
    "startup",
    "start on an empty directory",
    (
        Figure("ready_s", "ready after, s", max_value=1),
        Figure("idle_rss_mb", "idle RSS, MB", max_value=50),
    ),
)
