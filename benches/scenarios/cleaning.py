"""What compaction costs, and what it and retention do to the latency of producers."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.harness import BrokerError, requests
from tests.harness.protocol import wait_for

from ..loads import STEADY, Figure
from ..machine import busy_seconds, give_way, resident_bytes
from ..measure import RAMP_S, Figures, calm_disk
from .scenario import Bench, Scenario

_KEYS = 1_000_000
_RECORDS = 2 * _KEYS
_KEYED = "produce --key-size 16 --record-size 984 --connections 1 --no-verify"

# The default of log.cleaner.dedupe.buffer.size.
_CLEANER_MEMORY_BYTES = 128 << 20

# The surviving records keep the headers of their batches, so the log does not quite halve.
_COMPACTED_SHARE = 0.51

_EXPIRING_RECORDS = 500_000
_EXPIRING_SEGMENT_BYTES = 16 << 20

_POLL_S = 0.1

# Even at idle priority, a poll can delay a request, and p99 rests on only about 60 of those.
_RARE_POLL_S = 0.5


@contextmanager
def _dirty_topic(bench: Bench) -> Iterator[str]:
    """One partition whose closed segments have each key twice on average, and not yet compacted."""
    with bench.topic(1) as topic:
        bench.client(topic, f"{_KEYED} --keys {_KEYS} --records {_RECORDS}")
        bench.call(requests.alter_configs(topic, {"segment.ms": "1"}))
        time.sleep(RAMP_S)
        bench.client(topic, f"{_KEYED} --records 1 --batch-size 0")
        yield topic
        left = bench.client(topic, "consume").report["consume"]["whole_run"]["records"]
        if left != _KEYS + 1:
            raise BrokerError(f"compaction left {left} records of {_KEYS + 1} keys")


def _size(bench: Bench, topic: str) -> int:
    reply = bench.call(requests.describe_log_dirs(topic, [0]))
    reply.skip("SiSii")
    return reply.number("q")


def _compact(bench: Bench, topic: str, poll_s: float = _POLL_S) -> int:
    """Returns the most memory that the broker had meanwhile."""
    target = _size(bench, topic) * _COMPACTED_SHARE
    resident = []

    def done() -> bool:
        resident.append(resident_bytes(bench.broker.pid))
        return _size(bench, topic) <= target

    bench.call(requests.alter_configs(topic, {"cleanup.policy": "compact"}))
    wait_for(done, "compaction", poll_s)
    return max(resident)


def _compaction(bench: Bench, runs: int) -> Iterator[Figures]:
    for _ in range(runs):
        with _dirty_topic(bench) as topic:
            # Memory that it has touched before would hide the cleaner's.
            bench.restart_bobbin()
            os.sync()
            size, resident = _size(bench, topic), resident_bytes(bench.broker.pid)
            began, cpu = time.monotonic(), time.process_time() - busy_seconds()
            peak = _compact(bench, topic)
            seconds = time.monotonic() - began
            os.sync()
            cpu += busy_seconds() - time.process_time()
        yield {
            "mb_per_cpu_s": size / 1e6 / cpu,
            "seconds": seconds,
            "rss_growth_mb": (peak - resident) / 1e6,
        }


def _latency(bench: Bench, runs: int) -> Iterator[Figures]:
    load = f"produce {STEADY} --duration {bench.plan.seconds} --warm-up {RAMP_S}"
    small_segments = {"segment.bytes": str(_EXPIRING_SEGMENT_BYTES)}
    for _ in range(runs):
        with (
            bench.topic(16) as topic,
            _dirty_topic(bench) as dirty,
            bench.topic(1, small_segments) as expiring,
            ThreadPoolExecutor(1, initializer=give_way) as thread,
        ):
            bench.client(expiring, f"produce --records {_EXPIRING_RECORDS} --no-verify")
            calm_disk()
            quiet = bench.client(topic, load).figures()["p99_ms"]
            cleaning = thread.submit(_clean_soon, bench, dirty, expiring)
            run = bench.client(topic, load)
            began, ended = cleaning.result()
        window, busy = run.report["window"], run.figures()["p99_ms"]
        overlap = min(ended, window["end_unix_seconds"]) - max(began, window["start_unix_seconds"])
        yield {
            "quiet_p99_ms": quiet,
            "p99_ms": busy,
            "over_quiet": busy / quiet,
            "overlap_percent": 100 * overlap / window["seconds"],
        }


def _clean_soon(bench: Bench, dirty: str, expiring: str) -> tuple[float, float]:
    """Starts both with the measured time. Returns when they began, and their earliest end."""
    time.sleep(RAMP_S)
    began = time.time()
    bench.call(requests.incremental_alter_configs(expiring, {"retention.ms": "1"}))
    _compact(bench, dirty, _RARE_POLL_S)
    wait_for(lambda: _size(bench, expiring) == 0, "retention", _RARE_POLL_S)
    return began, time.time() - _RARE_POLL_S


COMPACTION = Scenario(
    "compaction",
    "compaction of 2 GB with 1 million keys",
    (
        Figure("mb_per_cpu_s", "MB per CPU second", min_ratio=2),
        Figure("seconds", "time, s"),
        Figure("rss_growth_mb", "growth of RSS, MB", max_value=_CLEANER_MEMORY_BYTES // 10**6),
    ),
    run=_compaction,
    max_runs=2,
)

CLEANING_LATENCY = Scenario(
    "cleaning",
    "produce at 50 MB/s during retention and compaction",
    (
        Figure("quiet_p99_ms", "quiet p99, ms"),
        Figure("p99_ms", "p99, ms"),
        Figure("over_quiet", "p99 / quiet p99", max_value=1.5),
        Figure("overlap_percent", "time with cleaning, %"),
    ),
    run=_latency,
    warm_ups=0,
)
