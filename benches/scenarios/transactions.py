"""Transactions: their rate and latency, reading past aborts, and very many producer ids."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from tests.harness import Bobbin

from ..client import Run
from ..loads import Figure
from ..machine import peak_resident_bytes
from ..measure import RAMP_S, Figures
from .scenario import Bench, Scenario

_PARTITIONS = 4
_PRODUCERS = 16

# 200 MB, and 2,000 aborts in each partition.
_ABORTING = "transact --connections 64 --record-size 1000 --abort-percent 10 --transactions 20000"

_IDS = 1_000_000
_SHORT_LIVED = "transact --short-lived --connections 256 --transaction-records 1"

# Less than it would take to remember all those producers.
_MEMORY_BYTES = 256 << 20

# Kafka has no memory.bytes to keep to, and would take minutes for all the ids.
_KAFKA_IDS_S = 5

_CLIENT = Figure("client_cpu_percent", "client's CPU, %")


def _figures(run: Run) -> Figures:
    transact = run.report["transact"]
    whole = transact["transaction_ms"]
    return run.figures() | {
        "whole_p50_ms": whole["p50"],
        "whole_p99_ms": whole["p99"],
        "retries_per_commit": transact["retries"] / transact["whole_run"]["requests"],
        "ids": transact["producer_ids"],
    }


def _transact(producers: int, bench: Bench, runs: int) -> Iterator[Figures]:
    load = f"transact --connections {producers} --duration {bench.plan.seconds} --warm-up {RAMP_S}"
    with bench.topic(_PARTITIONS) as topic:
        for _ in range(runs):
            yield _figures(bench.client(topic, load))


def _read(bench: Bench, runs: int) -> Iterator[Figures]:
    def speed(level: str) -> Figures:
        load = f"consume --repeat --duration {bench.plan.seconds / 3} --isolation-level {level}"
        return bench.client(topic, load).figures()

    with bench.topic(_PARTITIONS) as topic:
        bench.client(topic, _ABORTING)
        for _ in range(runs):
            uncommitted, committed = speed("read_uncommitted"), speed("read_committed")
            yield committed | {
                "uncommitted_mb_per_s": uncommitted["mb_per_s"],
                "over_uncommitted": committed["mb_per_s"] / uncommitted["mb_per_s"],
            }


@contextmanager
def _little_memory(bench: Bench, broker: Bobbin) -> Iterator[None]:
    """The restart also keeps earlier loads out of the peak."""
    usual = broker.settings
    broker.settings = usual | {"memory.bytes": str(_MEMORY_BYTES)}
    bench.restart_bobbin()
    yield
    broker.settings = usual
    bench.restart_bobbin()


def _come_and_go(kind: str, bench: Bench, runs: int) -> Iterator[Figures]:
    def measure(limit: str) -> Figures:
        with bench.topic(_PARTITIONS) as topic:
            figures = _figures(bench.client(topic, f"{_SHORT_LIVED} {kind} {limit}"))
            return figures | {"peak_rss_mib": peak_resident_bytes(bench.broker.pid) / (1 << 20)}

    for _ in range(runs):
        if isinstance(bench.broker, Bobbin):
            with _little_memory(bench, bench.broker):
                figures = measure(f"--transactions {_IDS}")
        else:
            figures = measure(f"--duration {_KAFKA_IDS_S}")
        yield figures


def _short_lived(kind: str, option: str) -> Scenario:
    return Scenario(
        f"{kind}-ids",
        f"short-lived {kind} producers",
        (
            Figure("ids", "producer ids"),
            Figure("requests_per_s", "ids/s"),
            Figure("peak_rss_mib", "peak RSS, MiB", max_value=_MEMORY_BYTES >> 20),
        ),
        run=partial(_come_and_go, option),
        max_runs=1,
        warm_ups=0,
    )


TRANSACTION_SCENARIOS = (
    Scenario(
        "transactions",
        f"{_PRODUCERS} producers, transactions of 10 records over {_PARTITIONS} partitions",
        (
            Figure("requests_per_s", "commits/s", min_ratio=2),
            Figure("p99_ms", "commit p99, ms"),
            Figure("whole_p99_ms", "transaction p99, ms"),
            Figure("retries_per_commit", "client's retries/commit"),
            Figure("cpu_us_per_request", "CPU µs/commit"),
            _CLIENT,
        ),
        run=partial(_transact, _PRODUCERS),
        # Kafka's JVM meets this code cold.
        warm_ups=30,
    ),
    Scenario(
        "transaction-latency",
        "one producer, the same transactions",
        (
            Figure("p50_ms", "commit p50, ms"),
            Figure("p99_ms", "commit p99, ms", max_ratio=1),
            Figure("whole_p50_ms", "transaction p50, ms"),
            Figure("whole_p99_ms", "transaction p99, ms"),
        ),
        run=partial(_transact, 1),
        max_runs=2,
    ),
    Scenario(
        "read-committed",
        "fetch from a log with 10% aborts",
        (
            Figure("uncommitted_mb_per_s", "read_uncommitted, MB/s"),
            Figure("mb_per_s", "read_committed, MB/s"),
            Figure("over_uncommitted", "read_committed / read_uncommitted", min_value=0.9),
            _CLIENT,
        ),
        run=_read,
    ),
    _short_lived("idempotent", "--idempotent"),
    _short_lived("transactional", ""),
)
