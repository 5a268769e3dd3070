"""Starts one broker and takes it through the loads."""

import itertools
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.harness import Bobbin, Broker, BrokerError, Kafka

from .client import run_bench
from .loads import STARTUP, Load
from .machine import age_seconds, resident_bytes
from .site import Site, cpu_list

Figures = dict[str, float]

_FETCHED_BYTES = 2 * 10**9

# A batch of one record has a header and framing of about this size.
_MAX_OVERHEAD_BYTES = 90

# On one core, a new JVM gets faster for about half a minute, so the first load is warmed longer.
COLD_START_FACTOR = 3

# Lets a run's new connections and files settle before the clock starts.
RAMP_S = 0.5
_IDLE_S = 2
_DISCARD_S = 0.3
_DELETION_TIMEOUT_S = 120
_DELETION_POLL_S = 0.01

# As Kafka is shipped, a deleted topic's files stay for a minute.
PROMPT_DELETION = {"log.segment.delete.delay.ms": "100", "log.initial.task.delay.ms": "100"}

_topic_numbers = itertools.count()


@dataclass(frozen=True, kw_only=True)
class Plan(Site):
    runs: int
    warm_up_runs: int
    seconds: float
    saturated_seconds: float
    # A run ends early when it has written this much, and its topic is deleted before the next.
    max_run_bytes: int


def measure(plan: Plan, name: str, loads: Sequence[Load]) -> Iterator[tuple[Load, Figures]]:
    """Yields the figures of each measured run on the broker called `name`."""
    if STARTUP in loads:
        for run in range(plan.runs):
            figures = _start_up(plan, name)
            log_run(name, STARTUP, f"run {run + 1}", figures)
            yield STARTUP, figures

    served = [load for load in loads if load is not STARTUP]
    if not served:
        return
    with started(plan, name) as broker:
        for load in served:
            warm_ups = plan.warm_up_runs * (COLD_START_FACTOR if load is served[0] else 1)
            for run in range(-warm_ups, plan.runs):
                figures = run_load(plan, broker, load)
                log_run(name, load, "warm-up" if run < 0 else f"run {run + 1}", figures)
                if run >= 0:
                    yield load, figures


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


def _start_up(plan: Plan, name: str) -> Figures:
    with started(plan, name) as broker:
        # The process's age leaves out Kafka's separate step of formatting its directory.
        ready = age_seconds(broker.pid)
        time.sleep(_IDLE_S)
        return {"ready_s": ready, "idle_rss_mb": resident_bytes(broker.pid) / 1e6}


def run_load(plan: Plan, broker: Broker, load: Load) -> Figures:
    topic = f"run{next(_topic_numbers)}"
    bench = partial(run_bench, plan, broker, topic)
    produce = f"produce --record-size {load.record_size} {load.produce}"
    timed = f"--duration {plan.seconds} --warm-up {RAMP_S}"
    if load.is_fetch:
        # Verifying would read the data before the first pass does.
        bench(f"{produce} --records {_FETCHED_BYTES // load.record_size} --no-verify")
        first = bench("consume").figures()
        figures = bench(f"consume --repeat {timed}").figures()
        figures |= {f"first_{key}": value for key, value in first.items()}
        # Deleting takes a run of its own, so that its cost is in none of the figures.
        bench("consume --duration 0.001 --delete-topic")
    else:
        records = plan.max_run_bytes // (load.record_size + _MAX_OVERHEAD_BYTES)
        figures = bench(f"{produce} {timed} --records {records} --delete-topic").figures()
    await_deletion(broker, topic)
    calm_disk()
    return figures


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
