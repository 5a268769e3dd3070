"""What idle connections cost."""

import resource
import time
from collections.abc import Iterator
from contextlib import ExitStack

from tests.harness.protocol import Connection, Request

from ..loads import Figure
from ..machine import process_seconds, resident_bytes
from ..measure import Figures
from .scenario import Bench, Scenario

_CONNECTIONS = 10_000
_API_VERSIONS = Request(18, 0, b"")


def _idle(bench: Bench, runs: int) -> Iterator[Figures]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for _ in range(runs):
        # Memory that earlier loads have freed would hide the cost.
        bench.restart_bobbin()
        pid = bench.broker.pid
        before = resident_bytes(pid)
        with ExitStack() as held:
            for _ in range(_CONNECTIONS):
                held.enter_context(Connection(bench.broker.address)).call(_API_VERSIONS)
            worked = process_seconds(pid)
            time.sleep(bench.plan.seconds)
            after = resident_bytes(pid)
            figures = {
                "kb_each": (after - before) / _CONNECTIONS / 1000,
                "rss_mib": after / (1 << 20),
                "cpu_percent": 100 * (process_seconds(pid) - worked) / bench.plan.seconds,
            }
        yield figures


IDLE_CONNECTIONS = Scenario(
    "idle-connections",
    f"{_CONNECTIONS:,} idle connections",
    (
        Figure("kb_each", "growth in RSS, KB each", max_value=8),
        Figure("rss_mib", "RSS, MiB"),
        Figure("cpu_percent", "CPU, %"),
    ),
    run=_idle,
    max_runs=1,
    warm_ups=0,
)
