"""Starts one broker, times its start, and clears up after a run."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.harness import Bobbin, Broker, BrokerError, Kafka

from .loads import STARTUP, Load
from .machine import age_seconds, resident_bytes
from .site import Site, cpu_list

Figures = dict[str, float]

# On one core, a new JVM gets faster for about half a minute, so its first load is warmed longer.
COLD_START_FACTOR = 3

# Lets a run's new connections and files settle before the clock starts.
RAMP_S = 0.5
_IDLE_S = 2
_DISCARD_S = 0.3
_DELETION_TIMEOUT_S = 120
_DELETION_POLL_S = 0.01

# As Kafka is shipped, a deleted topic's files stay for a minute.
PROMPT_DELETION = {"log.segment.delete.delay.ms": "100", "log.initial.task.delay.ms": "100"}


@dataclass(frozen=True, kw_only=True)
class Plan(Site):
    runs: int
    warm_up_runs: int
    seconds: float
    saturated_seconds: float


@contextmanager
def started(
    site: Site,
    name: str,
    settings: Mapping[str, str] | None = None,
    adjust: Callable[[Bobbin | Kafka], None] = lambda _: None,
) -> Iterator[Broker]:
    cpu, settings = cpu_list(site.broker_cpus), settings or {}
    with tempfile.TemporaryDirectory(prefix=f"{name}-", dir=site.data_dir) as directory:
        broker: Bobbin | Kafka
        if name == "kafka":
            broker = Kafka(Path(directory), cpus=cpu, settings={**PROMPT_DELETION, **settings})
        else:
            settings = {**settings, **site.bobbin_settings}
            broker = Bobbin(site.binary, Path(directory), cores=cpu, settings=settings)
            # Bobbin pins only its cores; this keeps its other threads there too, as Kafka's are.
            broker.wrapper = ["taskset", "-c", cpu]
        adjust(broker)
        with broker:
            yield broker


@contextmanager
def started_bobbin(site: Site, settings: Mapping[str, str] | None = None) -> Iterator[Bobbin]:
    with started(site, "bobbin", settings) as node:
        assert isinstance(node, Bobbin)
        yield node


def measure_start(plan: Plan, name: str) -> Iterator[tuple[Load, Figures]]:
    for run in range(plan.runs):
        with started(plan, name) as broker:
            # The process's age leaves out Kafka's separate step of formatting its directory.
            ready = age_seconds(broker.pid)
            time.sleep(_IDLE_S)
            figures = {"ready_s": ready, "idle_rss_mb": resident_bytes(broker.pid) / 1e6}
        log_run(name, STARTUP, f"run {run + 1}", figures)
        yield STARTUP, figures


def await_deletion(broker: Broker, topic: str) -> None:
    deadline = time.monotonic() + _DELETION_TIMEOUT_S
    while any(broker.data_dir.glob(f"{topic}-*")):
        if time.monotonic() > deadline:
            raise BrokerError(f"{topic} is still on disk {_DELETION_TIMEOUT_S} s after deletion")
        time.sleep(_DELETION_POLL_S)


def calm_disk() -> None:
    """Makes the file system free, and perhaps discard, deleted blocks now and not in a run."""
    os.sync()
    time.sleep(_DISCARD_S)


def log_run(name: str, load: Load, run: str, figures: Figures) -> None:
    values = "; ".join(f"{row.label} {figures[row.key]:,.2f}" for row in load.figures)
    print(f"{name} {load.name} {run}: {values}", file=sys.stderr)
