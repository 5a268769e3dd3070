"""What a scrape costs, and whether the histograms agree with a client. For Bobbin alone."""

import re
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from tests.harness import Bobbin

from ..loads import STEADY, Figure
from ..machine import give_way
from ..measure import Figures, calm_disk
from .scenario import Bench, Scenario

_PARTITIONS = 10_000
_SCRAPE_INTERVAL_S = 0.25
_BUCKET = r'^bobbin_request_duration_seconds_bucket\{le="([^"]+)",api="Produce"\} (\d+)$'


def _buckets(node: Bobbin) -> dict[float, int]:
    found = re.findall(_BUCKET, node.metrics(), re.MULTILINE)
    return {float(bound): int(count) for bound, count in found}


def _p99_ms(before: dict[float, int], after: dict[float, int]) -> float:
    """As `histogram_quantile` reads it."""
    counts = [(0.0, 0), *((bound, after[bound] - before[bound]) for bound in after)]
    rank = 0.99 * counts[-1][1]
    place = next(place for place, (_, count) in enumerate(counts) if count >= rank)
    (low, below), (high, within) = counts[place - 1 : place + 1]
    return 1e3 * (low + (high - low) * (rank - below) / (within - below))


def _scrape_until(node: Bobbin, done: threading.Event) -> float:
    """Returns the median time in milliseconds."""
    times = []
    while not done.wait(_SCRAPE_INTERVAL_S):
        began = time.monotonic()
        node.metrics()
        times.append(1e3 * (time.monotonic() - began))
    return statistics.median(times)


def _run(bench: Bench, runs: int) -> Iterator[Figures]:
    if not isinstance(node := bench.broker, Bobbin):
        return
    load = f"produce {STEADY} --duration {bench.plan.seconds}"
    with bench.topic(_PARTITIONS) as wide, bench.topic(16) as topic:
        bench.client(wide, f"produce --records {2 * _PARTITIONS} --batch-size 0 --no-verify")
        # A restart settles those partitions now, and not in the middle of a run.
        bench.restart_bobbin()
        bench.wait_until_served(wide, _PARTITIONS)
        for _ in range(runs):
            calm_disk()
            before = _buckets(node)
            quiet = bench.client(topic, load).figures()["p99_ms"]
            own, done = _p99_ms(before, _buckets(node)), threading.Event()
            calm_disk()
            with ThreadPoolExecutor(1, initializer=give_way) as thread:
                scraping = thread.submit(_scrape_until, node, done)
                try:
                    scraped = bench.client(topic, load).figures()["p99_ms"]
                finally:
                    done.set()
            yield {
                "scrape_ms": scraping.result(),
                "quiet_p99_ms": quiet,
                "p99_ms": scraped,
                "own_p99_ms": own,
            }


SCRAPES = Scenario(
    "scrapes",
    "a node with 10,000 partitions, at 50 MB/s",
    (
        Figure("scrape_ms", "a scrape, ms", max_value=100),
        Figure("p99_ms", "produce p99 with four scrapes a second, ms"),
        Figure("quiet_p99_ms", "produce p99 without, ms"),
        Figure("own_p99_ms", "the latter by the node's histogram, ms"),
    ),
    run=_run,
    max_runs=5,
)
